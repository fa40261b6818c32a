#include "tests/unit/simulation/world.h"

#include <algorithm>
#include <variant>

#include "tests/support/objects.h"

namespace berth {

void World::run_for(Duration duration) {
  const Time end = now + duration;
  while (violation.empty() && !events_.empty() && events_.begin()->first <= end) {
    const auto event = events_.extract(events_.begin());
    now = event.key();
    event.mapped()();
  }
  now = end;
}

Duration World::latency() {
  return std::chrono::milliseconds(1 + random.below(fault(4) ? 20'000 : fault(10) ? 1500 : 30));
}

void World::store(const PodPtr& pod, bool deleted) {
  const PodPtr stored = pods[pod->uid] =
      edited(pod, [&](Pod& each) { each.resource_version = std::to_string(++version_); });
  if (deleted) pods.erase(stored->uid);
  history.push_back({stored, deleted});
}

bool World::has_room(const Pod& pod, const Node& node) const {
  const std::string& pool = *node.labels.find("pool");
  const bool capped = policy->spec.pod_selector.matches(pod.labels());
  std::int64_t cpu = pod.requests().cpu_millis;
  std::int64_t in_unit = 1;
  for (const auto& [uid, other] : pods) {
    if (other->node_name.empty()) continue;
    cpu += other->node_name == node.name ? other->requests().cpu_millis : 0;
    in_unit +=
        policy->spec.pod_selector.matches(other->labels()) && *nodes.at(other->node_name)->labels.find("pool") == pool
            ? 1
            : 0;
  }
  return cpu <= node.allocatable.cpu_millis &&
         (!capped || in_unit <= std::ranges::find(policy->spec.units, pool, &PolicyUnit::name)->max_count);
}

absl::Status World::change_pod(const Pod& seen, const std::function<void(Pod&)>& edit) {
  const auto found = pods.find(seen.uid);
  if (found == pods.end()) return absl::NotFoundError("");
  if (found->second->resource_version != seen.resource_version) return absl::AbortedError("");
  store(edited(found->second, edit));
  return absl::OkStatus();
}

absl::Status World::apply(const Write& write) {
  if (const auto* binding = std::get_if<BindPod>(&write)) {
    absl::Status outcome = change_pod(*binding->pod, [&](Pod& pod) {
      if (!has_room(pod, *nodes.at(binding->node)))
        violation = "binding " + pod.name + " overfills node " + binding->node + " or its unit";
      pod.node_name = binding->node;
    });
    ++(outcome.ok() ? bindings : refused_bindings);
    return outcome;
  }
  if (const auto* fence = std::get_if<FencePod>(&write)) return change_pod(*fence->pod, [](Pod&) {});
  if (const auto* report = std::get_if<ReportPending>(&write))
    return change_pod(*report->pod,
                      [&](Pod& pod) { pod.nominated_node = report->nominated_node.value_or(pod.nominated_node); });
  if (const auto* eviction = std::get_if<EvictPod>(&write); eviction != nullptr && pods.contains(eviction->victim->uid))
    store(pods[eviction->victim->uid], true);
  return absl::OkStatus();
}

absl::StatusOr<Lease> World::put_lease(Lease next) {
  if (!lease && !next.uid.empty()) return absl::NotFoundError("");
  if (lease && (lease->uid != next.uid || lease->resource_version != next.resource_version))
    return absl::AbortedError("");
  next.resource_version = std::to_string(++version_);
  if (!lease) next.uid = next.resource_version;
  return *(lease = std::move(next));
}

}  // namespace berth
