#include "simulation/api/history.h"

#include <algorithm>
#include <string_view>

namespace berth::simulation {

void History::Remarks::add(std::string object, std::string text) {
  const auto [remark, is_new] = known_.emplace(std::move(object), std::move(text));
  if (is_new) ordered_.push_back(*remark);
}

void History::Remarks::truncate(std::size_t size) {
  for (; ordered_.size() > size; ordered_.pop_back()) known_.erase(ordered_.back());
}

History::Checkpoint History::checkpoint() const {
  return {placements.size(), removals.size(),         losses.size(),        outages.size(), delays.size(),
          blocked.size(),    unmodelled.all().size(), notices.all().size(), refusals,       rollouts};
}

void History::roll_back(Checkpoint checkpoint) {
  placements.resize(checkpoint.placements);
  removals.resize(checkpoint.removals);
  losses.resize(checkpoint.losses);
  outages.resize(checkpoint.outages);
  delays.resize(checkpoint.delays);
  blocked.resize(checkpoint.blocked);
  unmodelled.truncate(checkpoint.unmodelled);
  notices.truncate(checkpoint.notices);
  refusals = std::move(checkpoint.refusals);
  rollouts = std::move(checkpoint.rollouts);
}

std::int64_t newly_refused(const std::map<ObjectId, History::Refusal>& before,
                           const std::map<ObjectId, History::Refusal>& after) {
  // By name, since a Deployment's refusals move from one ReplicaSet to the next.
  std::map<std::string_view, std::int64_t> growth;
  for (const auto& [id, refusal] : after) growth[refusal.workload] += refusal.pods;
  for (const auto& [id, refusal] : before) growth[refusal.workload] -= refusal.pods;
  std::int64_t pods = 0;
  for (const auto& [workload, more] : growth) pods += std::max<std::int64_t>(more, 0);
  return pods;
}

}  // namespace berth::simulation
