#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/support/recent_cache.h"
#include "plugins/devices/inventory.h"
#include "plugins/devices/need.h"

namespace berth::devices {

// Finds the few nodes that can meet a need which asks for a device by an attribute, such as its UUID. Each such claim
// is a need of its own, so looking at every node for each would take quadratic time. All profiles share it.
class PinIndex final : public ClusterIndex {
 public:
  explicit PinIndex(Cluster& cluster) : inventory_(cluster.index<Inventory>()) {}

  // In order. On every other node the need's search ends with no match for its first request, and with no error.
  // Nothing if that is not known, or if the nodes are many. It reads only the selectors that have been compiled.
  std::optional<std::vector<NodeId>> nodes_for(const Need& need);

 private:
  using Slices = absl::InlinedVector<std::uint64_t, 1>;  // Serials. Some of those versions may have gone.
  // The values of one attribute, among the devices that some selectors accept.
  struct Values {
    std::vector<std::shared_ptr<Selector>> selectors;
    std::size_t questions = 0;
    std::uint64_t last_slice = 0;
    std::size_t slices_read = 0;
    absl::flat_hash_map<std::string, Slices> by_value;
    Slices irregular;  // They have a device that lacks the attribute, or on which a selector fails or is costly.
  };

  std::optional<std::vector<NodeId>> nodes_for(std::span<const std::shared_ptr<Selector>> earlier, const Pin& pin);
  bool bring_up_to_date(Values& values, const std::string& attribute);

  Inventory& inventory_;
  RecentCache<std::string, Values> values_{16};
};

}  // namespace berth::devices
