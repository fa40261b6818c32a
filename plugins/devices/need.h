#pragma once

#include <functional>
#include <memory>
#include <optional>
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

    // The selectors' joint result as far as it is known without an evaluation: the first that is not kYes.
    [[nodiscard]] Match recall(const Description& description) const {
      for (const std::shared_ptr<Selector>& each : selectors) {
        if (const Match match = each->recall(description); match != Match::kYes) return match;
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

  // The most devices that a solution can have. Nothing if a request may take all.
  [[nodiscard]] std::optional<std::size_t> most_devices() const;

  std::vector<Ptr<ClaimSpec>> claims;
  std::vector<Step> steps;
  std::vector<Choice> choices;
  std::vector<const Constraint*> constraints;
};

}  // namespace berth::devices
