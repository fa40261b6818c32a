#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plugins/volumes/migration.h"
#include "plugins/volumes/node_volumes.h"
#include "plugins/volumes/volume_supply.h"

namespace berth {

// Where a bound volume can be used.
class BoundVolume {
 public:
  // `volume` is null if it is missing.
  explicit BoundVolume(const PersistentVolume* volume);

  [[nodiscard]] bool is_missing() const { return is_missing_; }
  // Whether the answer depends on the node's CSINode too.
  [[nodiscard]] bool is_migrated() const { return migration_ != nullptr; }
  [[nodiscard]] const Reach& reach() const { return reach_; }
  [[nodiscard]] bool is_usable_on(const NodeInfo& node, const NodeVolumes& node_volumes) const;
  [[nodiscard]] std::string key() const;

 private:
  bool is_missing_ = true;
  Reach reach_;
  const Migration* migration_ = nullptr;
  Reach migrated_reach_;
};

// Finds volumes for one pod's claims, on any node. It reads the claims and their classes once, and the supply of
// storage anew for each question. The indexes must outlive it.
class VolumeMatcher {
 public:
  enum Problem : std::uint8_t { kAffinity = 1, kNoVolume = 2, kNoSpace = 4, kVolumeMissing = 8 };
  // What an unbound claim would get. The pointers are good until the cluster or the supply changes.
  struct Choice {
    const Ptr<PersistentVolumeClaim>* claim = nullptr;
    const Ptr<PersistentVolume>* volume = nullptr;  // Null: one is to be provisioned.
    const CsiStorageCapacity* capacity = nullptr;   // Where it would be provisioned, if the driver reports that.
  };
  struct Outcome {
    unsigned problems = 0;  // Problem bits.
    absl::InlinedVector<Choice, 4> choices;
  };

  // Each claim is bound, or waits for its first consumer in a class that exists.
  VolumeMatcher(const Cluster& cluster, const VolumeSupply& supply, const NodeVolumes& node_volumes,
                const std::vector<Ptr<PersistentVolumeClaim>>& claims);

  [[nodiscard]] Outcome on(const NodeInfo& node) const;

  [[nodiscard]] const std::vector<BoundVolume>& bound() const { return bound_; }
  [[nodiscard]] std::size_t unbound_count() const { return unbound_.size(); }
  // Matchers with equal keys find the same problems, and volumes of the same sizes, on every node.
  [[nodiscard]] std::string key() const;
  // Rises when the supply changes for many nodes at once.
  [[nodiscard]] std::uint64_t revision() const;

 private:
  using BinRef = const VolumePool::Bins::value_type*;
  struct SuitableBins {
    std::uint64_t version = 0;
    absl::InlinedVector<BinRef, 2> bins;
  };
  struct Unbound {
    Ptr<PersistentVolumeClaim> claim;
    Ptr<StorageClass> storage_class;
    const std::uint64_t* revision = nullptr;
    bool needs_capacity = false;
    std::string selected_node;
    Ptr<PersistentVolume> prebound;
    Reach prebound_reach;
    // A pool of many different volumes is searched once, not once for each node that reaches it.
    mutable absl::flat_hash_map<const VolumePool*, SuitableBins> searched_pools;
  };

  [[nodiscard]] Unbound describe(const Cluster& cluster, const Ptr<PersistentVolumeClaim>& claim) const;
  [[nodiscard]] SuitableBins suitable_bins(const Unbound& unbound, const VolumePool& pool) const;
  [[nodiscard]] const Ptr<PersistentVolume>* find_volume(const Unbound& unbound, const NodeInfo& node,
                                                         const Outcome& so_far) const;
  [[nodiscard]] unsigned find_capacity(const Unbound& unbound, const NodeInfo& node, Choice& choice) const;

  const VolumeSupply& supply_;
  const NodeVolumes& node_volumes_;
  std::vector<BoundVolume> bound_;
  std::vector<Unbound> unbound_;  // Those with a selected node, then smallest first.
};

}  // namespace berth
