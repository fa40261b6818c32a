#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "framework/plugin/explain.h"
#include "framework/scheduler/cycle.h"

// What a cycle says about its choice besides the node, for SchedulerOptions::describe_choices.
namespace berth {

void Cycle::describe_choices() {
  describes_choices_ = true;
  if (scanner_ != nullptr) scanner_->list_runners_up();
}

void Cycle::rank_candidates(const Attempt& attempt, const NodeInfo& best) {
  std::vector<std::pair<const NodeInfo*, std::int64_t>> ranked;
  for (std::size_t i = 0; i < candidates_.size(); ++i) ranked.emplace_back(candidates_[i].node, totals_[i]);
  const auto keep_best = [&] {
    const auto end = ranked.begin() + std::min<std::ptrdiff_t>(std::ssize(ranked), 1 + Shortlist::kRunnersUp);
    std::ranges::partial_sort(ranked, end, [&](const auto& a, const auto& b) {
      return std::tuple(a.first != &best, -a.second, a.first->id) <
             std::tuple(b.first != &best, -b.second, b.first->id);
    });
    ranked.erase(end, ranked.end());
  };
  keep_best();
  // Each of the shards' candidates stands for a group, whose other nodes differ from it only in their planned scores.
  const std::size_t leaders = attempt.used_shards ? ranked.size() : 0;
  for (std::size_t i = 0; i < leaders; ++i) {
    for (const RunnerUp& each : scanner_->runners_up()) {
      if (each.leader == ranked[i].first->id)
        ranked.emplace_back(&cluster_.node(each.node), ranked[i].second - each.gap);
    }
  }
  keep_best();
  ranked_pod_ = attempt.pod;
  ranking_.clear();
  for (const auto& [node, total] : ranked) ranking_.emplace_back(node->name(), total);
}

Decision Cycle::decision_for(const Profile& profile, const PodPtr& pod, const CycleState& state, const NodeInfo& node) {
  Decision decision{pod, Decision::Result::kScheduled, node.name()};
  if (!describes_choices_) return decision;
  for (const auto& plugin : profile.points().explain) plugin->describe_choice(state, *pod, node, decision.facts);
  // The node may have been chosen elsewhere, as by another replica.
  if (std::exchange(ranked_pod_, nullptr) == pod && ranking_.front().first == node.name())
    decision.ranking = std::exchange(ranking_, {});
  return decision;
}

}  // namespace berth
