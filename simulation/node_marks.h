#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "simulation/world.h"

namespace berth::simulation {

// Tells which nodes must stay even if their pods fit elsewhere: those of the control plane, those that are marked for
// an autoscaler or hold a pod that is, and those with data on their own disks.
class NodeMarks {
 public:
  // `world` must outlive it, and must gain no local volumes meanwhile.
  explicit NodeMarks(World& world);

  // Empty if nothing does.
  [[nodiscard]] std::string what_keeps(ObjectId node) const;

 private:
  World& world_;
  absl::flat_hash_map<std::string, std::string> local_volumes_;  // A claimed PersistentVolume, by hostname.
};

}  // namespace berth::simulation
