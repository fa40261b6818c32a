#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"

namespace berth {

// Volumes and nodes that reservations have promised to claims, and who waits for storage objects to change.
class VolumePromises final : public ClusterIndex {
 public:
  explicit VolumePromises(const Cluster& /*cluster*/) {}

  void object_changed(const Object* before, const Object* after) override;

  // By the UID of the reserved pod.
  struct Promise {
    Ptr<PersistentVolumeClaim> claim;
    Ptr<PersistentVolume> volume;  // Null: to be provisioned on the node.
    std::string node;
  };
  std::map<std::string, std::vector<Promise>> by_pod;
  std::map<std::string, std::function<void()>> watchers;  // They must not change this map.
};

// Finds volumes for one pod's claims, on any node.
class VolumeMatcher {
 public:
  enum Problem : std::uint8_t { kAffinity = 1, kNoVolume = 2, kNoSpace = 4, kVolumeMissing = 8 };
  struct Outcome {
    unsigned problems = 0;
    std::vector<VolumePromises::Promise> promises;
  };

  VolumeMatcher(const Cluster& cluster, const VolumePromises& promises,
                const std::vector<Ptr<PersistentVolumeClaim>>& claims);

  [[nodiscard]] Outcome on(const NodeInfo& node) const;

 private:
  struct Unbound {
    Ptr<PersistentVolumeClaim> claim;
    Ptr<StorageClass> storage_class;
    std::string selected_node;
    bool is_prebound = false;
    std::vector<Ptr<PersistentVolume>> volumes;                // Suitable ones, smallest first.
    std::optional<std::vector<Ptr<CsiStorageCapacity>>> room;  // Absent if the driver reports none.
  };

  static void find_volumes(const Cluster& cluster, const VolumePromises& promises, Unbound& unbound);
  static void find_room(const Cluster& cluster, Unbound& unbound);
  static unsigned provisioning_problem(const Unbound& unbound, const NodeInfo& node);

  std::vector<Ptr<PersistentVolume>> bound_;  // Null for a volume that is missing.
  std::vector<Unbound> unbound_;              // Those with a selected node, then smallest first.
};

// Only labels count in a volume's node affinity.
bool is_reachable(const PersistentVolume& volume, const Node& node);

}  // namespace berth
