#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/volumes/node_areas.h"

namespace berth {

// The storage of one class that one set of nodes can reach.
struct VolumePool {
  // Free volumes that no claim can tell apart, by name. Never empty.
  using Bin = std::map<std::string, Ptr<PersistentVolume>>;
  // The volumes' capacity, and all else that a claim can ask about, encoded.
  using BinKey = std::pair<std::int64_t, std::string>;
  using Bins = std::map<BinKey, Bin>;

  std::string storage_class;
  Reach reach;
  Bins bins;
  std::uint64_t bins_version = 0;  // Changes when a bin comes or goes. No two pools share one but 0.
  // Where new volumes can be made, by the size of the largest one and then by the object's key.
  std::map<std::pair<std::int64_t, std::string>, Ptr<CsiStorageCapacity>> capacities;
};

// What a reservation has set aside for one claim, until the cluster shows the claim bound.
struct VolumePromise {
  Ptr<PersistentVolumeClaim> claim;
  Ptr<PersistentVolume> volume;  // Null: one is to be provisioned for the node.
  std::string node;
};

// What unbound claims can be given: free volumes and storage capacity, found by node, less what has been promised.
//
// A change to storage that few nodes reach is made as a change to those nodes, and any other raises the class's
// revision. A column over this index must therefore follow the cluster's change journal and revision_of().
class VolumeSupply final : public ClusterIndex {
 public:
  // A column may stand for at most this many claims. A bin with that many volumes satisfies them all, so a volume that
  // comes to it or leaves it changes no column.
  static constexpr std::size_t kMaxClaimsPerColumn = 32;

  explicit VolumeSupply(Cluster& cluster) : cluster_(cluster), areas_(cluster) {}

  void node_changed(const NodeInfo& info, const Node* before) override;
  void object_changed(const Object* before, const Object* after) override;

  // A pool may be visited twice.
  template <class Visit>
  void for_each_pool(const NodeInfo& node, const std::string& storage_class, Visit&& visit) const {
    areas_.for_each_pool_near(node.id, [&](const VolumePool& pool) {
      if (pool.storage_class == storage_class && reaches(pool.reach, node.labels())) visit(pool);
    });
  }
  [[nodiscard]] const std::uint64_t& revision_of(const std::string& storage_class) const;
  std::optional<std::vector<NodeId>> few_nodes_in(const Reach& reach) { return areas_.few_nodes_in(reach); }
  // The volumes that are meant for this claim, by their claimRef or by a promise, in order of name.
  [[nodiscard]] std::vector<Ptr<PersistentVolume>> volumes_meant_for(const PersistentVolumeClaim& claim) const;
  // The node for which a reservation has promised to provision the claim. Empty if there is none.
  [[nodiscard]] std::string node_promised_to(const PersistentVolumeClaim& claim) const;

  // Promises are kept by the UID of the reserved pod. Neither call may be made while a node is changing.
  void promise(const std::string& pod_uid, std::vector<VolumePromise> promises);
  void release(const std::string& pod_uid);
  // Null if the pod holds none. Good until the next promise or release.
  [[nodiscard]] const std::vector<VolumePromise>* promises_of(const std::string& pod_uid) const;

 private:
  void refresh_volume(const std::string& name);
  void set_free(const Ptr<PersistentVolume>& volume, bool is_free);
  void set_capacity(const Ptr<CsiStorageCapacity>& capacity, bool exists);
  template <class Edit>
  void edit_pool(const std::string& storage_class, const Reach& reach, const VolumePool::BinKey* bin, Edit&& edit);

  Cluster& cluster_;
  NodeAreas areas_;
  absl::node_hash_map<std::string, VolumePool> pools_;            // By class and reach, encoded.
  absl::flat_hash_map<std::string, Ptr<PersistentVolume>> free_;  // The versions that are in the pools, by name.
  // The names of the volumes whose claimRef names a claim, by the claim's key.
  absl::flat_hash_map<std::string, absl::InlinedVector<std::string, 1>> referring_volumes_;
  absl::flat_hash_map<std::string, std::vector<VolumePromise>> promises_by_pod_;
  absl::flat_hash_map<std::string, std::vector<std::string>> promising_pods_;  // Their UIDs, by the claim's key.
  absl::flat_hash_map<std::string, std::int32_t> promises_by_volume_;          // How many, by the volume's name.
  std::array<std::uint64_t, 64> revisions_{};  // By a hash of the class's name. A collision only costs time.
  std::uint64_t last_bins_version_ = 0;
};

}  // namespace berth
