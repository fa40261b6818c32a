#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/budget_index.h"
#include "framework/profile/node_class.h"
#include "framework/profile/trial.h"

// What evicting pods costs, and which to take. Whoever evicts uses this, so all agree on the price.
namespace berth {

// Pods that would be evicted together. The pointers are good until the cluster changes.
struct PricedVictims {
  std::vector<const Pod*> pods;  // The chosen ones, and then their dependants.
  std::size_t chosen = 0;
  Harm harm;  // Of them all.

  [[nodiscard]] std::span<const Pod* const> dependants() const { return std::span(pods).subspan(chosen); }
};

// Higher priority first, then earlier start.
bool is_more_important(const Pod* a, const Pod* b);
// Orders pods as they are to be spared: those whose eviction breaks a PodDisruptionBudget first, and each part by
// importance. Returns the size of the first part.
std::size_t order_for_reprieve(BudgetIndex& budgets, std::vector<const Pod*>& pods);

// Where room is wanted for a trial's subject, and where the pods that may be evicted for it are.
struct Clearing {
  NodeId node = kNoNode;
  bool spans_nodes = false;  // The pods are wherever the Cluster has them. Otherwise all are on `node`.
};

// The pods must be off their nodes in the trial, and its subject must fit. Puts back, in order, each pod beside which
// the subject still fits, and returns the others.
std::vector<const Pod*> reprieve(const Cluster& cluster, Trial& trial, Clearing where, std::vector<const Pod*> pods);

// Prices victims together with their dependants, for one evictor. It is good until the cluster changes.
class VictimPricer {
 public:
  // Whether the evictor may take a pod: one of lower priority, say, or one of a queue that is over its share.
  using Reach = std::function<bool(const Pod&)>;

  // `profile` has the VictimPlugins. `preemptor` is the pod that the room is for, and may be null. Without a `reach`,
  // every pod is within it. All must outlive the pricer.
  VictimPricer(Cluster& cluster, const Profile& profile, const Pod* preemptor, Reach reach = nullptr);

  // See VictimPlugin::group_of.
  [[nodiscard]] std::string group_of(const Pod& pod) const;
  // Whether the pod is within reach, and not of the preemptor's own group.
  [[nodiscard]] bool may_take(const Pod& pod) const;
  // Nothing if a dependant is out of reach.
  [[nodiscard]] std::optional<PricedVictims> price(std::vector<const Pod*> chosen) const;
  // The cheapest victims among `pods` that let the subject of `emptied` fit. The arguments are as for reprieve(), with
  // the pods in order of reprieve. Each try breaks another set of groups; after `most_tries` the best so far is taken.
  [[nodiscard]] std::optional<PricedVictims> cheapest(const Trial& emptied, Clearing where,
                                                      std::span<const Pod* const> pods, int most_tries) const;
  // Whether the subject of `trial`, from which the chosen victims are gone, still fits without their dependants. It
  // may have an affinity to them.
  [[nodiscard]] bool fits_without_dependants(Trial trial, NodeId node, const PricedVictims& victims) const;

 private:
  class Search;

  [[nodiscard]] Harm harm_of(std::span<const Pod* const> pods) const;

  const Cluster& cluster_;
  BudgetIndex& budgets_;
  const Profile& profile_;
  const Pod& preemptor_;
  Reach reach_;
  std::string own_group_;
};

}  // namespace berth
