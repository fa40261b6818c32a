#include "framework/scheduler/outcome.h"

#include <absl/container/flat_hash_map.h>

namespace berth {

std::vector<Decision> refusals_of(const Outcome& outcome, const EvictionPlan& evictions) {
  std::vector<Decision> decisions(outcome.refused.size(), outcome.refusal);
  absl::flat_hash_map<std::string_view, Decision*> by_uid;
  for (std::size_t i = 0; i < decisions.size(); ++i) {
    decisions[i].pod = outcome.refused[i];
    by_uid[decisions[i].pod->uid] = &decisions[i];
  }
  for (const auto& [pod, node, waits_for_room] : outcome.proposal.nominations) {
    if (const auto found = by_uid.find(pod->uid); found != by_uid.end() && !waits_for_room) found->second->node = node;
  }
  for (const PlannedEviction& eviction : evictions) {
    const auto found = eviction.preemptor ? by_uid.find(eviction.preemptor->uid) : by_uid.end();
    if (found == by_uid.end()) continue;
    found->second->tried_preemption = true;
    found->second->victims.push_back(eviction.victim);
  }
  return decisions;
}

}  // namespace berth
