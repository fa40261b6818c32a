// The StatefulSet controller.
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>

#include "simulation/controllers/workload_controllers.h"

namespace berth::simulation {
namespace {

std::optional<std::int64_t> ordinal_of(const Workload& set, const Pod& pod) {
  const std::size_t dash = pod.name.rfind('-');
  std::int32_t ordinal = 0;
  const bool is_named = dash == set.name.size() && pod.name.starts_with(set.name) &&
                        absl::SimpleAtoi(pod.name.c_str() + dash + 1, &ordinal);
  return is_named ? std::optional(ordinal) : std::nullopt;
}

void create_ordinal(ApiServer& api, const Workload& set, std::int64_t ordinal, PodCreator& creator) {
  const std::string name = fmt::format("{}-{}", set.name, ordinal);
  const ObjectId id = api.store.find("Pod", set.ns, name);
  if (const Pod* holder = api.store[id].pod()) {
    // A terminating pod calls the controller again when it has gone.
    if (!holder->finished) return;
    api.delete_pod(id);
  }
  for (const ClaimTemplate& pattern : set.claim_templates) {
    const std::string refusal = api.create_claim(pattern, set.ns, pattern.name + '-' + name, nullptr);
    if (!refusal.empty()) return creator.refuse(1, refusal);
  }
  creator.create(name, [&](PodShape& shape) {
    shape.labels.set("statefulset.kubernetes.io/pod-name", name);
    shape.labels.set("apps.kubernetes.io/pod-index", std::to_string(ordinal));
    for (const ClaimTemplate& pattern : set.claim_templates)
      shape.volumes.push_back({PodVolume::Type::kClaim, pattern.name + '-' + name});
  });
}

}  // namespace

// All pods that are lacking are created at once, so that the result shows every one that would not fit.
void WorkloadControllers::sync_stateful_set(ObjectId id) {
  const Ptr<Workload> set = workload_at(id);
  std::vector<ObjectId> pods(set->replicas, kNoObject);  // By ordinal, from the first.
  std::vector<ObjectId> surplus;
  for (const ObjectId each : api_.index.owned_by(id).pods) {
    const std::optional<std::int64_t> ordinal = ordinal_of(*set, *api_.store[each].pod());
    if (!ordinal) continue;
    const std::int64_t place = *ordinal - set->first_ordinal;
    (place >= 0 && place < set->replicas ? pods[place] : surplus.emplace_back()) = each;
  }
  for (const ObjectId each : surplus) {
    if (!options_.only_creates) api_.remove_pod(each, RemovalCause::kController);
  }
  PodCreator below_partition(api_, id, set->input_template(), may_preempt_);
  PodCreator creator(api_, id, *set->pod_template, may_preempt_);
  for (std::int64_t place = 0; place < set->replicas; ++place) {
    if (pods[place] != kNoObject) continue;
    create_ordinal(api_, *set, set->first_ordinal + place, place < set->strategy.partition ? below_partition : creator);
    pods[place] = api_.store.find("Pod", set->ns, fmt::format("{}-{}", set->name, set->first_ordinal + place));
  }
  if ((edited_.erase(id) != 0 || api_.history.rollouts.contains(id)) && !options_.only_creates)
    roll_stateful_set(id, pods);
}

// Replaces pods from the highest ordinal down, and waits for them to be ready.
void WorkloadControllers::roll_stateful_set(ObjectId id, const std::vector<ObjectId>& pods) {
  const Ptr<Workload> set = workload_at(id);
  const std::int64_t first = std::min(set->strategy.partition, set->replicas);
  const bool has_limit = options_.stateful_sets_have_max_unavailable;
  std::vector<ObjectId> outdated;
  std::int64_t unavailable = 0;
  std::int64_t updated = 0;
  for (std::int64_t place = set->replicas - 1; place >= 0; --place) {
    const Pod* pod = api_.store[pods[place]].pod();
    const bool is_outdated = place >= first && is_active(pod) && !is_up_to_date(api_, *set, *pod);
    if (is_outdated) outdated.push_back(pods[place]);
    // Without maxUnavailable, a parallel set waits only for the pods above the next.
    unavailable += !is_ready(pod) && (set->is_ordered || has_limit || outdated.empty()) ? 1 : 0;
    updated += place >= first && !is_outdated && is_ready(pod) ? 1 : 0;
  }
  if (set->strategy.type == RolloutStrategy::Type::kOnDelete) {
    if (!outdated.empty())
      api_.history.notices.add(set->title(), "its strategy is OnDelete, so only new pods get the changed template");
    return;
  }
  if (updated == set->replicas - first || (outdated.empty() && !api_.history.rollouts.contains(id))) {
    api_.history.rollouts.erase(id);
    return;
  }
  api_.history.rollouts[id] = {set->title(), updated, set->replicas - first};
  if (set->is_ordered && unavailable != 0) return;
  const std::int64_t limit =
      has_limit ? std::max<std::int64_t>(set->strategy.max_unavailable.rounded_up(set->replicas), 1) : 1;
  for (const ObjectId pod : outdated) {
    if (unavailable++ < limit) api_.remove_pod(pod, RemovalCause::kController);
  }
}

}  // namespace berth::simulation
