#include "tests/unit/simulation/world.h"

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

std::function<void()> World::unless_restored(std::function<void()> event) {
  return [this, before = restores, event = std::move(event)] {
    if (restores == before) event();
  };
}

void World::store(const PodPtr& pod, bool deleted) {
  const PodPtr stored = edited(pod, [&](Pod& each) { each.resource_version = std::to_string(++version); });
  pods[stored->uid] = stored;
  if (deleted) pods.erase(stored->uid);
  history.push_back({version, stored, deleted});
  for (const auto& task : std::exchange(watchers_, {})) task();
}

void World::restore(const Backup& backup) {
  ++restores;
  down_until = now + std::chrono::seconds(8);
  pods = backup.pods;
  lease = backup.lease;
  oldest_version = version = backup.version;
  history.clear();
  for (const auto& task : std::exchange(watchers_, {})) task();
}

bool World::has_room(const Pod& pod, const Node& node) const {
  std::int64_t cpu = pod.requests().cpu_millis;
  for (const auto& [uid, other] : pods) cpu += other->node_name == node.name ? other->requests().cpu_millis : 0;
  return cpu <= node.allocatable.cpu_millis;
}

bool World::is_under_cap(const Pod& pod, const Node& node) const {
  const auto is_capped = [&](const Pod& each) { return policy->spec.pod_selector.matches(each.labels()); };
  if (!is_capped(pod)) return true;
  const std::string& pool = *node.labels.find("pool");
  const auto in_unit = std::ranges::count_if(pods, [&](const auto& entry) {
    const Pod& other = *entry.second;
    return !other.node_name.empty() && is_capped(other) && *nodes.at(other.node_name)->labels.find("pool") == pool;
  });
  const PolicyUnit& unit = *std::ranges::find(policy->spec.units, pool, &PolicyUnit::name);
  return in_unit < (unit.overflow ? unit.overflow->max_count : unit.max_count);
}

absl::Status World::admit(const Pod& pod, bool annotates, bool was_resent) const {
  const auto poison = poisoned.find(pod.uid);
  if (poison == poisoned.end() || (poison->second == Poison::kFullAnnotations && !annotates)) return absl::OkStatus();
  if (poison->second == Poison::kFailingWrites) return absl::InternalError("a webhook failed");
  // The API client reports a refusal only for a request that it sent once.
  return was_resent ? absl::UnknownError("refused after a resend") : absl::PermissionDeniedError("refused");
}

absl::Status World::change_pod(const Pod& known, const std::function<void(Pod&)>& edit) {
  const auto found = pods.find(known.uid);
  if (found == pods.end()) return absl::NotFoundError("");
  if (found->second->resource_version != known.resource_version) return absl::AbortedError("");
  store(edited(found->second, edit));
  return absl::OkStatus();
}

absl::Status World::bind(const BindPod& binding) {
  return change_pod(*binding.pod, [&](Pod& pod) {
    const Node& node = *nodes.at(binding.node);
    if (!has_room(pod, node)) violation = "room: pod " + pod.name + " overfills node " + node.name;
    if (!is_under_cap(pod, node))
      violation = "cap: pod " + pod.name + " passes the cap of node " + node.name + "'s unit";
    pod.node_name = node.name;
  });
}

absl::Status World::apply(const Write& write, bool was_resent) {
  if (holds_bindings && std::holds_alternative<BindPod>(write)) {
    held.push_back(write);
    return absl::DeadlineExceededError("no answer");
  }
  if (const auto* other = std::get_if<ApiWrite>(&write); other != nullptr && apply_api_write)
    return apply_api_write(*other);
  absl::Status outcome;
  if (const auto* binding = std::get_if<BindPod>(&write)) {
    outcome = admit(*binding->pod, false, was_resent);
    if (outcome.ok()) outcome = bind(*binding);
    ++seen[outcome.ok() ? "Bindings" : absl::IsPermissionDenied(outcome) ? "refused Bindings" : "failed Bindings"];
  } else if (const auto* fence = std::get_if<FencePod>(&write)) {
    outcome = admit(*fence->pod, !fence->by_condition, was_resent);
    if (outcome.ok()) outcome = change_pod(*fence->pod, [](Pod&) {});
    if (outcome.ok()) ++seen[fence->by_condition ? "fences by condition" : "fences by annotation"];
  } else if (const auto* report = std::get_if<ReportPending>(&write)) {
    const auto nominate = [&](Pod& pod) {
      pod.nominated_node = report->nominated_node.value_or(pod.nominated_node);
      // Only overflow depends on a condition that an earlier leader wrote.
      if (report->condition && !pod.pending && policy->spec.units.front().overflow)
        pod.pending = std::make_shared<const PendingCondition>(PendingCondition{"Unschedulable", "", 0, now});
    };
    outcome = admit(*report->pod, false, was_resent);
    if (outcome.ok()) outcome = change_pod(*report->pod, nominate);
  } else if (const auto* eviction = std::get_if<EvictPod>(&write)) {
    if (const auto victim = pods.find(eviction->victim->uid); victim != pods.end()) store(victim->second, true);
  } else if (const auto* request = std::get_if<RequestEviction>(&write)) {
    if (!pods.contains(request->pod->uid)) return absl::NotFoundError("");
    store(pods.at(request->pod->uid), true);
  }
  return outcome;
}

absl::StatusOr<Lease> World::put_lease(Lease next) {
  if (!lease && !next.uid.empty()) return absl::NotFoundError("");
  if (lease && (lease->uid != next.uid || lease->resource_version != next.resource_version))
    return absl::AbortedError("");
  next.resource_version = std::to_string(++lease_version_);
  if (!lease) next.uid = next.resource_version;
  return *(lease = std::move(next));
}

}  // namespace berth
