#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "framework/plugin/extender.h"
#include "framework/profile/diagnosis.h"
#include "plugins/preemption/best_choice.h"

namespace berth {

// Finds the victims that would let a pod onto a node, as kube-scheduler does, over all nodes. The shards offer the
// nodes with the least conceivable harm, and a Trial with all of the pod's filters settles each offer that could still
// win. Where kube-scheduler's victims would take a group with them, the node's cheapest victims are sought instead.
class VictimSearch {
 public:
  struct Found {
    BestChoice best;
    std::vector<Victims> choices;
    ReasonCounts reasons;  // Why preemption fails on each node. Complete only if nothing was found.
    Status error;          // The first, if a filter failed on a node without its victims.
    Diagnosis::AfterEvictions after_evictions;
    bool spared_a_group = false;  // Some node would have done, but for a group that cannot be broken.
  };

  VictimSearch(Cluster& cluster, const Profile& profile)
      : cluster_(cluster), profile_(profile), budgets_(cluster.index<BudgetIndex>()) {}

  // Fills `best`.
  Found find_best(const VictimPricer& pricer, const CycleState& state, const Pod& pod, const Diagnosis& diagnosis);
  // Fills `choices`, with one for each node on which preemption works.
  Found find_all(const VictimPricer& pricer, const CycleState& state, const Pod& pod, const Diagnosis& diagnosis);

 private:
  class Run;

  const Cluster& cluster_;
  const Profile& profile_;
  BudgetIndex& budgets_;
  std::vector<std::pair<std::uint64_t, Harm>> least_harms_;  // By node, with the node's version.
  const Verdict no_victims_{Status::unresolvable("No preemption victims found for incoming pod")};
  const Verdict unbreakable_{Status::unresolvable("node(s) had only victims whose group cannot be evicted whole")};
  const Status unhelpful_ = Status::unresolvable("Preemption is not helpful for scheduling");
};

}  // namespace berth
