#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "framework/profile/diagnosis.h"
#include "plugins/preemption/victims.h"

namespace berth {

// Finds the victims that would let a pod onto a node, as kube-scheduler does, over all nodes. The shards offer the
// nodes with the least conceivable harm, and a Trial with all of the pod's filters settles each offer that could still
// win.
class VictimSearch {
 public:
  struct Found {
    BestChoice best;
    std::vector<Victims> choices;
    ReasonCounts reasons;  // Why preemption fails on each node. Complete only if nothing was found.
    Status error;          // The first, if a filter failed on a node without its victims.
    Diagnosis::AfterEvictions after_evictions;
  };

  VictimSearch(Cluster& cluster, const Profile& profile)
      : cluster_(cluster), profile_(profile), budgets_(cluster.index<BudgetIndex>()) {}

  // Fills `best`.
  Found find_best(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis);
  // Fills `choices`, with one for each node on which preemption works.
  Found find_all(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis);
  // Adds the pods that cannot run without these victims, such as the rest of their gang. find_best does so itself.
  [[nodiscard]] Victims with_dependants(const Pod& preemptor, Victims victims) const;

 private:
  class Run;

  const Cluster& cluster_;
  const Profile& profile_;
  BudgetIndex& budgets_;
  std::vector<std::pair<std::uint64_t, Harm>> least_harms_;  // By node, with the node's version.
  const Verdict no_victims_{Status::unresolvable("No preemption victims found for incoming pod")};
  const Status unhelpful_ = Status::unresolvable("Preemption is not helpful for scheduling");
};

}  // namespace berth
