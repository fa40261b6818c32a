#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "simulation/controllers/pod_creator.h"

namespace berth::simulation {

// The controllers of Deployments, ReplicaSets, ReplicationControllers, StatefulSets, DaemonSets and Jobs. They act on
// the store's present state, and remember only which workloads to look at. A bound pod is ready at once, unless its
// node is down.
class WorkloadControllers final : public StoreListener {
 public:
  struct Options {
    // The cluster is to be looked at as it is, so the pods that are lacking are created and none is removed.
    bool only_creates = false;
    std::int64_t max_pods = 0;  // That all workloads may ask for together.
    bool stateful_sets_have_max_unavailable = false;
  };

  WorkloadControllers(ApiServer& api, Options options) : api_(api), options_(options) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  // Call it after workloads have been read or applied. It gives pods to the controllers that would adopt them, and
  // makes up the ReplicaSets that the input leaves out. Throws InputError if the workloads ask for too many pods.
  void take_stock();
  // Looks at the workloads that changes have touched, until none is left. Throws InputError.
  void reconcile();
  // For after a rollback to a settled state.
  void forget_work();
  // Changes `replicas`, as `kubectl scale` does.
  void scale(ObjectId id, std::int64_t replicas);
  // While false, new pods have the preemption policy Never.
  void allow_preemption(bool is_allowed) { may_preempt_ = is_allowed; }

 private:
  using PodsOnNode = absl::InlinedVector<ObjectId, 2>;
  using PodsByNode = absl::flat_hash_map<std::string, PodsOnNode>;

  [[nodiscard]] Ptr<Workload> workload_at(ObjectId id) const;
  void pod_changed(ObjectId id, const Record& before, const Record& after);
  void update(ObjectId id, Workload workload);
  void sync(ObjectId id);

  // stock.cc
  void check_limits() const;
  void adopt_orphans();
  void make_up_replica_sets();
  void note_larger_pods(ObjectId id);

  // replica_sets.cc
  void sync_replicas(ObjectId id);
  void delete_surplus(ObjectId id, std::int64_t surplus);

  // deployments.cc
  void sync_deployment(ObjectId id);
  ObjectId add_replica_set(ObjectId deployment, const std::string& name, const PodTemplate& pod_template,
                           const std::string* hash, std::int64_t replicas);
  bool scale_replica_set(ObjectId id, std::int64_t replicas, const Workload& deployment);
  void share_out_replicas(const Workload& deployment, const std::vector<ObjectId>& sets, ObjectId newest);
  bool roll_deployment(const Workload& deployment, ObjectId current, const std::vector<ObjectId>& old);

  // stateful_sets.cc
  void sync_stateful_set(ObjectId id);
  void roll_stateful_set(ObjectId id, const std::vector<ObjectId>& pods);

  // daemon_sets.cc
  PodsByNode& daemons_of(ObjectId id);
  void daemon_changed(ObjectId id, const Record& pod, bool is_added);
  void sync_daemon_set(ObjectId id);
  void sync_daemon_on(ObjectId id, const std::string& node_name, PodCreator& creator);
  void create_daemon(ObjectId id, const std::string& node_name, PodCreator& creator);
  void roll_daemon_set(ObjectId id, PodCreator& creator);

  ApiServer& api_;
  Options options_;
  bool may_preempt_ = true;
  ObjectIds due_;
  ObjectIds edited_;  // Workloads whose own spec has changed since they were last looked at.
  ObjectIds daemon_sets_;
  // The nodes that each DaemonSet has to look at. One that has been edited looks at all.
  absl::flat_hash_map<ObjectId, std::vector<std::string>> due_nodes_;
  absl::flat_hash_map<ObjectId, PodsByNode> daemons_;  // Made when first needed.
};

}  // namespace berth::simulation
