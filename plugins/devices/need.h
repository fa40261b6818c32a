#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plugins/devices/catalog.h"
#include "plugins/devices/model.h"

namespace berth::devices {

// The requests of a pod's unallocated claims in the order of the search, with their classes and selectors.
// It holds no claim's name, so pods that ask for the same share one. It keeps all that it points to alive.
struct Need {
  struct Choice {
    const Option* option = nullptr;
    Ptr<DeviceClass> device_class;
    std::vector<std::shared_ptr<Selector>> selectors;  // The class's, and then the option's own.
    std::vector<std::size_t> constraints;              // Places in Need::constraints.

    // The selectors' joint result as far as they have been evaluated: the first that is not kYes.
    [[nodiscard]] Match known(const Description& description) const {
      for (const std::shared_ptr<Selector>& each : selectors) {
        if (const Match match = each->known(description); match != Match::kYes) return match;
      }
      return Match::kYes;
    }
  };
  struct Step {
    const Request* request = nullptr;
    std::size_t claim = 0;
    // Its options are choices[first_choice] up to, but not including, choices[end_choice].
    std::size_t first_choice = 0;
    std::size_t end_choice = 0;
  };
  using FindClass = std::function<Ptr<DeviceClass>(const std::string& name)>;

  // `find_class` must find every class that the claims name.
  Need(std::vector<Ptr<ClaimSpec>> specs, const FindClass& find_class, Catalog& catalog);

  // False only if the selectors are already known to reject the description for every option.
  [[nodiscard]] bool may_select(const Description& description) const;

  std::vector<Ptr<ClaimSpec>> claims;
  std::vector<Step> steps;
  std::vector<Choice> choices;
  std::vector<const Constraint*> constraints;
};

}  // namespace berth::devices
