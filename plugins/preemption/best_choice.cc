#include "plugins/preemption/best_choice.h"

#include <utility>

#include "framework/plugin/rank.h"

namespace berth {

VictimPricer::Reach reach_below(const Cluster& cluster, std::int32_t priority) {
  return [&cluster, priority](const Pod& pod) {
    return pod.priority() < priority && (!pod.node_name.empty() || cluster.find_placed(pod.uid) != nullptr);
  };
}

bool BestChoice::is_beaten_by(const Tier& tier, const Harm& harm, const NodeInfo& node) const {
  if (empty()) return true;
  if (tier != tier_) return tier > tier_;
  return harm != victims_.harm ? harm < victims_.harm : wins_tie(node, *node_);
}

void BestChoice::consider(const Tier& tier, const NodeInfo& node, PricedVictims victims) {
  if (!is_beaten_by(tier, victims.harm, node)) return;
  tier_ = tier;
  node_ = &node;
  victims_ = std::move(victims);
}

PostFilterResult BestChoice::result(const Cluster& cluster) const {
  PostFilterResult result{Status::success(), node_->name()};
  for (std::size_t i = 0; i < victims_.chosen; ++i)
    result.victims.push_back(cluster.find_placed(victims_.pods[i]->uid)->pod);
  return result;
}

}  // namespace berth
