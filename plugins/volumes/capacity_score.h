#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "framework/config/settings.h"
#include "plugins/volumes/volume_matcher.h"

namespace berth {

// The StorageCapacityScoring feature: scores a node by how much of its storage a pod's unbound claims would use.
class CapacityScore {
 public:
  // From VolumeBinding's `shape`. Without one, the node with the most room left wins. Throws InputError.
  explicit CapacityScore(const Settings& shape);

  // The mean over the storage classes. If some claims get existing volumes, only those count.
  [[nodiscard]] std::int32_t of(std::span<const VolumeMatcher::Choice> choices) const;

 private:
  std::vector<std::int32_t> by_percent_used_;
};

}  // namespace berth
