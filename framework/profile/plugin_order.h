#pragma once

#include <functional>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/registry.h"

namespace berth {

// Works out from a profile's enabled and disabled lists which plugins run at each point, and in what order.
class PluginOrder {
 public:
  struct Choice {
    const Registry::Entry* entry = nullptr;
    std::int32_t weight = 1;
    Settings source;  // Absent for a default.
  };

  // Throws InputError for an enabled name that is unknown or repeated.
  PluginOrder(const Registry& registry, const ProfileConfig& config);

  // The plugins of multiPoint, then those named at single points. A plugin may appear several times.
  [[nodiscard]] std::vector<Choice> all() const;
  [[nodiscard]] const std::vector<Choice>& named_at(Point point) const;
  // Includes multiPoint plugins that do not serve the point.
  [[nodiscard]] std::vector<Choice> at(Point point) const;

 private:
  struct Lists {
    std::vector<Choice> enabled;
    std::vector<Choice> disabled;
    bool all_disabled = false;
  };

  static Lists resolve(const Registry& registry, const PluginSet& set);

  std::vector<Choice> multi_point_;
  std::vector<Lists> points_;
};

// Throws InputError if the registry has no plugin of that name.
const Registry::Entry& entry_for(const Registry& registry, const PluginRef& plugin);

}  // namespace berth
