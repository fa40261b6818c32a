#include "tests/unit/simulation/world.h"

#include <fmt/core.h>

#include <variant>

#include "tests/support/objects.h"

namespace berth {

void World::run_for(Duration duration) {
  constexpr std::size_t kMostEventsWaiting = 5000;
  const Time end = now + duration;
  while (violation.empty() && !events_.empty() && events_.begin()->first <= end) {
    if (events_.size() > kMostEventsWaiting) fail("progress: a replica writes in a busy loop");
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

void World::fail(const std::string& what) {
  if (!violation.empty()) return;
  violation = what;
  for (const auto& [uid, pod] : pods) {
    state_at_violation += fmt::format("{} ({}m, priority {}){}{}: {}\n", uid, pod->requests().cpu_millis,
                                      pod->priority(), pod->terminating ? " terminating" : "",
                                      pod->nominated_node.empty() ? "" : " nominated for " + pod->nominated_node,
                                      !pod->node_name.empty() ? pod->node_name
                                      : pod->pending          ? pod->pending->message
                                                              : "");
  }
}

void World::create(const PodPtr& pod) {
  store(edited(pod, [&](Pod& each) { each.created = now; }));
}

void World::put(Object object, bool deleted) {
  other_changes.push_back({std::move(object), deleted});
  for (const auto& task : std::exchange(other_watchers_, {})) task();
}

void World::end_terminating_pods() {
  for (const PodPtr& pod : pods_named("")) {
    if (pod->terminating && random.chance(faults ? 30 : 100)) store(pod, true);
  }
}

void World::restore(const Backup& backup) {
  ++restores;
  ++ledger_losses;
  down_until = now + std::chrono::seconds(8);
  pods = backup.pods;
  lease = backup.lease;
  has_marker = backup.has_marker;
  oldest_version = version = backup.version;
  history.clear();
  for (const auto& task : std::exchange(watchers_, {})) task();
}

std::vector<PodPtr> World::pods_named(const std::string& prefix) const {
  std::vector<PodPtr> found;
  for (auto each = pods.lower_bound(prefix); each != pods.end() && each->first.starts_with(prefix); ++each)
    found.push_back(each->second);
  return found;
}

std::vector<NodePtr> World::work_nodes() const {
  std::vector<NodePtr> found;
  for (const auto& [name, node] : nodes) {
    if (name != "spare") found.push_back(node);
  }
  return found;
}

std::int64_t World::free_cpu(const Node& node, std::int32_t priority) const {
  std::int64_t free = node.allocatable.cpu_millis;
  for (const auto& [uid, pod] : pods)
    free -= pod->node_name == node.name && pod->priority() >= priority ? pod->requests().cpu_millis : 0;
  return free;
}

const PolicyUnit* World::unit_capping(const Pod& pod, const Node& node) const {
  if (!policy->spec.pod_selector.matches(pod.labels())) return nullptr;
  return &*std::ranges::find(policy->spec.units, *node.labels.find("pool"), &PolicyUnit::name);
}

int World::capped_pods_in(const PolicyUnit& unit, bool with_terminating) const {
  return static_cast<int>(std::ranges::count_if(pods, [&](const auto& entry) {
    const Pod& pod = *entry.second;
    return !pod.node_name.empty() && (with_terminating || !pod.terminating) &&
           unit_capping(pod, *nodes.at(pod.node_name)) == &unit;
  }));
}

bool World::is_under_cap(const Pod& pod, const Node& node) const {
  const PolicyUnit* unit = unit_capping(pod, node);
  return unit == nullptr || capped_pods_in(*unit, true) < unit->max_count;
}

void World::check_cap(const Pod& pod, const Node& node) {
  const PolicyUnit* unit = unit_capping(pod, node);
  if (unit == nullptr) return;
  // A pod that was granted its place within the cap can land after one that overflows.
  const auto has_waited = [&](const Pod& each) { return now >= each.created + unit->overflow->after; };
  const bool overflows =
      unit->overflow && (has_waited(pod) || std::ranges::any_of(pods, [&](const auto& each) {
                           const Pod& other = *each.second;
                           return is_staying(other) && pool_of(other) == unit->name && has_waited(other);
                         }));
  if (capped_pods_in(*unit, false) >= (overflows ? unit->overflow->max_count : unit->max_count))
    fail("cap: pod " + pod.name + " passes the cap of node " + node.name + "'s unit");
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
  absl::Status outcome = change_pod(*binding.pod, [&](Pod& pod) {
    const Node& node = *nodes.at(binding.node);
    if (free_cpu(node) < pod.requests().cpu_millis) fail("room: pod " + pod.name + " overfills node " + node.name);
    check_cap(pod, node);
    pod.node_name = node.name;
    pod.started = now;
  });
  for (const auto& task : on_binding) {
    if (outcome.ok()) task(*binding.pod);
  }
  return outcome;
}

absl::Status World::evict(const Pod& victim, const Pod* preemptor, bool was_resent) {
  const auto found = pods.find(victim.uid);
  if (found == pods.end()) return absl::NotFoundError("");
  const PodPtr pod = found->second;
  if (absl::Status refusal = admit(*pod, false, was_resent); !refusal.ok()) {
    ++seen["failed evictions"];
    return refusal;
  }
  if (preemptor == nullptr && !pod->terminating && !budget_allows(*pod)) {
    ++seen["evictions that a budget refused"];
    return absl::UnknownError("too many requests");
  }
  if (pod->node_name.empty() && restores == 0) fail("gain: pod " + pod->name + " is deleted before it has a node");
  // A successor knows a preemptor that has gone by its name alone.
  if (preemptor != nullptr && pods.contains(preemptor->uid) && pods.at(preemptor->uid)->priority() <= pod->priority())
    fail("gain: pod " + pod->name + " is preempted by one of no higher priority");
  const auto mark = [&](Pod& each) {
    each.terminating = true;
    each.preempted |= preemptor != nullptr;
  };
  store(edited(pod, mark), pod->node_name.empty());
  if (pod->terminating) return absl::OkStatus();
  last_eviction = now;
  seen["preemptions"] += preemptor != nullptr ? 1 : 0;
  for (const auto& task : on_eviction) task(*pod, preemptor);
  return absl::OkStatus();
}

absl::Status World::apply(const Write& write, bool was_resent) {
  if (holds_bindings && std::holds_alternative<BindPod>(write)) {
    held.push_back(write);
    return absl::DeadlineExceededError("no answer");
  }
  if (const auto* other = std::get_if<ApiWrite>(&write)) return apply_api_write(*other);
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
      if (!report->condition) return;
      PendingCondition condition = *report->condition;
      condition.since = pod.pending ? pod.pending->since : now;
      pod.pending = std::make_shared<const PendingCondition>(std::move(condition));
    };
    outcome = admit(*report->pod, false, was_resent);
    if (outcome.ok()) outcome = change_pod(*report->pod, nominate);
  } else if (const auto* note = std::get_if<AnnotatePod>(&write)) {
    const auto annotate = [&](Pod& pod) {
      for (const auto& [key, value] : note->set) pod.annotations.set(key, value);
      for (const std::string& key : note->remove) pod.annotations.erase(key);
    };
    outcome = admit(*note->pod, true, was_resent);
    if (outcome.ok()) outcome = change_pod(*note->pod, annotate);
  } else if (const auto* eviction = std::get_if<EvictPod>(&write)) {
    outcome = evict(*eviction->victim, eviction->preemptor.get(), was_resent);
    seen["dependants"] += outcome.ok() && !eviction->reason.empty() ? 1 : 0;
  } else if (const auto* request = std::get_if<RequestEviction>(&write)) {
    outcome = evict(*request->pod, nullptr, was_resent);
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
