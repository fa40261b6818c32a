#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "simulation/input/rules.h"

namespace berth::simulation {

using ObjectIds = absl::btree_set<ObjectId>;

// A pod that its controller counts: it has not finished, and is not being deleted. Accepts null.
inline bool is_active(const Pod* pod) { return pod != nullptr && !pod->finished && !pod->terminating; }
inline bool is_ready(const Pod* pod) { return is_active(pod) && pod->ready; }
// A pod that has no node, or one on which it never starts.
inline bool is_pending(const Record& record) {
  return is_active(record.pod()) && (record.pod()->node_name.empty() || record.is_stranded);
}

// Finds the objects of a store by their relations. What it returns is valid until the store changes.
class StoreIndex final : public StoreListener {
 public:
  // What one controller owns.
  struct Owned {
    ObjectIds pods;  // Only active ones.
    std::int64_t ready = 0;
    std::int64_t terminating = 0;
    ObjectIds replica_sets;
  };

  explicit StoreIndex(const Store& store) : store_(store) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  [[nodiscard]] const Owned& owned_by(ObjectId owner) const;
  // With those of its ReplicaSets.
  [[nodiscard]] std::int64_t ready_pods_of(ObjectId workload) const;
  [[nodiscard]] const ObjectIds& pending_pods() const { return pending_; }
  [[nodiscard]] const ObjectIds& nodes() const { return nodes_; }
  [[nodiscard]] const ObjectIds& down_nodes() const { return down_nodes_; }
  [[nodiscard]] const ObjectIds& workloads() const { return workloads_; }
  [[nodiscard]] bool is_down(const std::string& node_name) const {
    return !down_nodes_.empty() && down_nodes_.contains(store_.find("Node", "", node_name));
  }
  // Those that have not finished, in the store's order. The first call goes over the whole store.
  [[nodiscard]] std::vector<ObjectId> pods_on(const std::string& node_name);

 private:
  void pod_changed(ObjectId id, const Record& before, const Record& after);

  const Store& store_;
  Owned nothing_;
  absl::flat_hash_map<ObjectId, Owned> owned_;
  ObjectIds pending_;
  ObjectIds nodes_;
  ObjectIds down_nodes_;
  ObjectIds workloads_;
  bool knows_nodes_of_pods_ = false;
  absl::flat_hash_map<std::string, std::vector<ObjectId>> pods_by_node_;
};

// The workload that a user thinks of as the owner: the Deployment, for a ReplicaSet that has one.
ObjectId top_workload(const Store& store, ObjectId workload);
// KIND/NAMESPACE/NAME of a pod's top workload. A pod without a controller is its own.
std::string workload_title(const Store& store, const Pod& pod);
// The kind of a controller, as the store knows it.
std::string kind_of(const ControllerRef& controller);

}  // namespace berth::simulation
