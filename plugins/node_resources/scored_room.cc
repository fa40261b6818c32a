#include "plugins/node_resources/scored_room.h"

#include <algorithm>

#include "framework/model/cache_key.h"

namespace berth {

ScoredRoom::ScoredRoom(Handle& handle, const std::vector<ScoredResource>& resources)
    : cluster_(handle.cluster()),
      room_(handle.cluster().index<Room>()),
      counts_requests_(handle.release().at_least(35)) {
  for (const ScoredResource& each : resources) {
    if (each.name.find('/') != std::string::npos) names_.push_back(each.name);
  }
}

Resources ScoredRoom::sourced(const Pod& pod) const {
  Resources amounts;
  for (const std::string& name : names_) {
    if (room_.counts(name) && (counts_requests_ || pod.requests().get(name) == 0))
      amounts.set(name, std::max(room_.needed_by(pod).get(name), pod.requests().get(name)));
  }
  return amounts;
}

bool ScoredRoom::plan(const Pod& pod, Planner& planner, const Score& score) const {
  if (names_.empty()) return false;
  planner.depends_on({&room_.revision()});
  if (pod.shape->has_resource_claims) planner.plan_each_pod();
  const Resources amounts = sourced(pod);
  if (amounts == Resources()) return false;
  const PaddedRequests& padded = pod.shape->demand.padded_when_incoming;
  planner.score_by(CacheKey::of(pod.requests(), padded.cpu_millis, padded.memory_bytes, amounts), [&] {
    const auto value = [score, amounts, like = Pod{pod.shape}](const NodeInfo& node) {
      return static_cast<std::int32_t>(score(like, amounts, node));
    };
    const auto revision = [&room = room_, amounts] {
      std::uint64_t sum = 0;
      for (const auto& each : amounts.scalars) sum += room.stock_revision(each.first);
      return sum;
    };
    return Column{value, &cluster_.change_journal(), revision};
  });
  return true;
}

}  // namespace berth
