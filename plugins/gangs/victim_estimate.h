#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framework/cluster/room.h"
#include "framework/profile/victims.h"

namespace berth::gangs {

// Guesses what it costs to make room for like pods on some nodes. It chooses victims by resources alone, which is quick
// enough to do for every domain, and gives them the common price. It is good until the cluster changes.
class VictimEstimator {
 public:
  // `needs` are the pod's. All must outlive the estimator.
  VictimEstimator(Cluster& cluster, const Profile& profile, const Pod& pod, const Resources& needs);

  // For so many more pods than fit now. Nothing if no victims are found for them.
  [[nodiscard]] std::optional<Harm> harm_of_room_for(std::int64_t pods, std::span<const NodeId> nodes) const;

 private:
  // Victims that make room for more pods on their node, after those of the node's earlier options.
  struct Option {
    PricedVictims victims;
    std::int64_t gain = 0;
  };

  void add_options(const NodeInfo& node, std::int64_t most_pods, std::vector<Option>& options) const;

  const Cluster& cluster_;
  const Room& room_;
  BudgetIndex& budgets_;
  const Resources& needs_;
  VictimPricer pricer_;
};

}  // namespace berth::gangs
