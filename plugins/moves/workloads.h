#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/volumes/storage.h"

// What pods belong to: their controllers and their volumes.
namespace berth {

// Names a pod's controller, as "ReplicaSet/web-5d9f".
std::string workload_of(const PodShape& shape);
// The same, but all revisions of a Deployment have one name, as "Deployment/web".
std::string whole_workload_of(const PodShape& shape);
// The replicas that the pod's controller wants. Nothing if it is not a ReplicaSet, StatefulSet or
// ReplicationController, or is not in the view.
std::optional<std::int64_t> desired_replicas(const Cluster& cluster, const PodShape& shape);
// Whether the controller's template has a nodeName.
bool is_replaced_on_its_node(const Cluster& cluster, const PodShape& shape);
// Whether the pod's StatefulSet would replace it with one of another revision.
bool is_outdated_in_stateful_set(const Cluster& cluster, const PodShape& shape);
std::vector<Ptr<PersistentVolume>> bound_volumes_of(const Cluster& cluster, const Pod& pod);

// The ReplicaSets of each Deployment. Deployments are not watched: their sets are named after them, followed by a hash,
// and carry their size and a revision number.
class Revisions {
 public:
  struct Set {
    std::string name;
    std::int64_t number = 0;
    std::int64_t replicas = 0;
    std::int64_t whole_replicas = 0;  // The Deployment's.
  };
  struct Rollout {
    std::int64_t replicas = 0;  // The revision's, once the rollout is over.
    std::span<const Set> sets;  // All of the Deployment's.
  };

  // Either may be null. True if a set may just have been superseded.
  bool set_changed(const ReplicaSet* before, const ReplicaSet* after);
  // All sets of the Deployment that a set of this name would belong to, the newest last.
  [[nodiscard]] std::span<const Set> beside(const std::string& ns, const std::string& set_name) const;

  // For a new pod. Nothing unless it is of its Deployment's newest revision.
  [[nodiscard]] std::optional<Rollout> rollout_of(const PodShape& shape) const;
  // Whether the pod's Deployment has a newer revision.
  [[nodiscard]] bool is_outgoing(const PodShape& shape) const;
  // Whether the pod's set has yet to get all of its Deployment's replicas, or to lose them.
  [[nodiscard]] bool is_rolling_out(const PodShape& shape) const;

 private:
  [[nodiscard]] std::span<const Set> sets_of(const PodShape& shape) const;

  absl::flat_hash_map<std::string, std::vector<Set>> sets_;  // By NAMESPACE/DEPLOYMENT, the newest last.
};

}  // namespace berth
