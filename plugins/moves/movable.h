#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>

#include "framework/plugin/handle.h"
#include "plugins/moves/move_plan.h"

// The rules by which a move does no harm, for every goal. A reason follows the words "pod NAME ".
namespace berth {

// Whether the pod's owner has marked it as safe to evict.
bool is_marked_safe_to_evict(const Pod& pod);

// Why the pod's owner would not have it moved: an annotation of the owner's own, or data on its node. Empty if neither.
std::string what_pins(const Cluster& cluster, const Pod& pod);
// Why a placed pod must stay: what pins it, its gang, a rollout, or nobody to replace it. Empty if it need not.
std::string reason_to_stay(Handle& handle, const Pod& pod);
// The name of a disruption budget that covers the pod, or nothing.
std::string budget_of(const Cluster& cluster, const Pod& pod);
// Why the pod's disruption budgets forbid its eviction now, as far as the view knows, or nothing. The Eviction API has
// the last word.
std::string budget_objection(const Cluster& cluster, const Pod& pod);

// Counts each workload's ready pods, and its placed ones. It is made only once something may be moved.
class ReadyPods final : public ClusterIndex {
 public:
  explicit ReadyPods(const Cluster& cluster) : cluster_(cluster) {}

  [[nodiscard]] std::int64_t of(const std::string& ns, const std::string& workload) const {
    return counts_of(ns, workload).ready;
  }
  [[nodiscard]] Move move_of(const Pod& pod, const std::string& to_node) const;
  // Whether the workload has as many ready pods as before the move, or as it wants now.
  [[nodiscard]] bool is_whole(const Move& move) const;
  // Whether the pod's workload has more pods than it wants, pending ones included. Then one is about to go, or the view
  // has yet to show that the workload has grown, and the ready ones do not tell whether it is whole.
  [[nodiscard]] bool has_surplus(const Pod& pod, const Handle& handle) const;

  void pod_added(const Pod& pod, const NodeInfo& /*node*/) override { count(pod, 1); }
  void pod_removed(const Pod& pod, const NodeInfo& /*node*/) override { count(pod, -1); }
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& /*node*/) override;

 private:
  struct Counts {
    std::int64_t placed = 0;
    std::int64_t ready = 0;
  };

  [[nodiscard]] Counts counts_of(const std::string& ns, const std::string& workload) const;
  void count(const Pod& pod, int change);

  const Cluster& cluster_;
  absl::flat_hash_map<std::string, Counts> counts_;  // By NAMESPACE/KIND/NAME.
};

}  // namespace berth
