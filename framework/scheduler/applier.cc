#include "framework/scheduler/applier.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "framework/scheduler/decider.h"
#include "framework/scheduler/events.h"

namespace berth {
namespace {

constexpr int kMaxPromptRetries = 5;

Status does_not_fit(const Pod& pod, const std::string& node_name, const Status& cause) {
  return Status::unschedulable("pod " + pod.key() + " does not fit node " + node_name + ": " + cause.message());
}

Decision::Result result_of(const Status& refusal) {
  return refusal.failed() ? Decision::Result::kError : Decision::Result::kUnschedulable;
}

// What nominatedNodeName should say.
std::string shown_node(const Proposal::Nomination& nomination) {
  return nomination.waits_for_room ? "" : nomination.node;
}

}  // namespace

Applier::Applier(Parts parts, RecordTable& records, Tallies& tallies, Scanner* scanner,
                 std::function<void(const Pod&, bool)> on_eviction)
    : parts_(parts),
      cluster_(parts.handle.cluster()),
      records_(records),
      scanner_(scanner),
      reporter_(parts.handle, parts.queue),
      bindings_(parts.handle, *this, parts.queue, tallies, parts.observers),
      evictions_(parts, records, bindings_,
                 {std::move(on_eviction), [this](const PodPtr& pod, const std::string& node_name) {
                    if (cluster_.find_node(node_name) == nullptr) return;
                    nominate({pod, node_name});
                    reporter_.report(*pod, std::nullopt, node_name);
                  }}) {}

Status Applier::apply(Proposal proposal, Tiers tiers) {
  if (!parts_.handle.leads()) {
    // Room that is kept in this process must not outlast a pause in its leadership.
    const bool only_releases =
        proposal.placements.empty() && proposal.evictions.empty() && proposal.records.empty() &&
        std::ranges::all_of(proposal.nominations, [](const Proposal::Nomination& each) { return each.node.empty(); });
    if (!only_releases) return Status::error("this replica does not lead");
    for (const Proposal::Nomination& each : proposal.nominations) set_nomination(each.pod, "");
    return Status::success();
  }
  Outcome outcome{std::move(proposal)};
  return act(outcome, {nullptr, parts_.observers.reading(), tiers});
}

void Applier::conclude(Queue::Entry& entry, Outcome outcome, Duration began) {
  if (outcome.awaited != 0) return parts_.queue.suspend(entry, outcome.awaited);
  if (outcome.is_outdated) {
    entry.count_attempt(parts_.handle.now());
    return retry(entry, "the nodes kept changing while extenders were being asked about them");
  }
  if (const Status status = act(outcome, {&entry, began}); !status.ok()) {
    // Only a Reserve plugin can refuse what a pod's own cycle has just chosen. Anything else is a plugin's mistake.
    const bool is_reserve = outcome.state && outcome.refused.empty();
    Outcome failure{.refused = std::move(outcome.refused), .backs_off = true};
    failure.refusal = {.result = is_reserve ? result_of(status) : Decision::Result::kError,
                       .message = status.message()};
    for (const Proposal::Placement& placement : outcome.proposal.placements) failure.refused.push_back(placement.pod);
    if (is_reserve) {
      set_nomination(entry.pod, "");
      failure.proposal.nominations.push_back({entry.pod, ""});
    }
    refuse(failure, {}, {&entry, began});
  }
  if (entry.ticket == 0 && !Queue::is_waiting(entry)) retry(entry, "a plugin neither placed nor refused the pod");
}

Status Applier::act(Outcome& outcome, const Turn& turn) {
  Proposal& proposal = outcome.proposal;
  if (!proposal.placements.empty() && !proposal.evictions.empty())
    return Status::error("a proposal cannot both place and evict");
  const absl::StatusOr<EvictionPlan> evictions = plan_evictions(parts_, proposal);
  if (!evictions.ok()) return Status::unschedulable(std::string(evictions.status().message()));

  // The pods may have swapped their nominated nodes, so all of that room is freed before the first is judged.
  ViewDraft draft(parts_, bindings_);
  const bool is_judged = outcome.state.has_value();
  for (const Proposal::Placement& each : proposal.placements) draft.drop_nomination(*each.pod);
  for (const Proposal::Nomination& each : proposal.nominations) {
    if (!is_judged) draft.drop_nomination(*each.pod);
  }
  std::vector<BindingCycles::Reservation> reservations;
  for (const Proposal::Placement& each : proposal.placements) {
    if (Status status = rehearse_placement(each, outcome.state, turn, draft, reservations); !status.ok()) return status;
  }
  if (Status status = is_judged ? Status() : rehearse_nominations(proposal, *evictions, draft); !status.ok())
    return status;
  std::ranges::move(evictions_.records_for(*evictions), std::back_inserter(proposal.records));
  if (!records_.put_all(proposal.records)) return Status::error("the ledger has no room for the proposal's records");

  // Nothing can fail from here on.
  std::vector<ViewDraft::Step> steps = draft.keep();
  start_bindings(steps, std::move(reservations), turn);
  for (const Proposal::Nomination& each : proposal.nominations) displace_lower_nominees(each);
  for (const Proposal::Nomination& each : proposal.nominations) nominate(each);
  for (const ViewDraft::Step& step : steps) {
    if (step.type != ViewDraft::Step::Type::kNominationDropped) continue;
    const Cluster::Placement* now = cluster_.find_placed(step.placement.pod->uid);
    if (now == nullptr) now = cluster_.find_nominee(step.placement.pod->uid);
    if (now == nullptr || now->node != step.placement.node) announce(step.placement, {});
  }
  refuse(outcome, *evictions, turn);
  for (const Proposal::Nomination& each : proposal.nominations) reporter_.report(*each.pod, {}, shown_node(each));
  if (outcome.follow_up) outcome.follow_up();
  // The preemptors have been parked, so each victim's removal wakes them.
  if (!evictions->empty()) evictions_.begin(*evictions, !proposal.records.empty());
  return Status::success();
}

Status Applier::rehearse_placement(const Proposal::Placement& placement, std::optional<CycleState>& judged,
                                   const Turn& turn, ViewDraft& draft,
                                   std::vector<BindingCycles::Reservation>& reservations) {
  if (!draft.can_place(*placement.pod))
    return Status::unschedulable("pod " + placement.pod->key() + " is not waiting for a node");
  const NodeInfo* node = cluster_.find_node(placement.node);
  if (node == nullptr) return Status::unschedulable("there is no node " + placement.node);
  Queue::Entry& entry = *parts_.queue.find(placement.pod->uid);
  const Profile& profile = *entry.profile;
  CycleState state = judged ? std::move(*judged) : CycleState(parts_.handle.now());
  Status status;
  if (turn.tiers == Tiers::kMustBeHighest) {
    if (!parts_.cycle.allows(profile, entry.pod, state, *node))
      status = Status::unschedulable("a filter refuses it, or a higher tier has room");
  } else if (!judged) {
    status = judge_node(profile, *entry.pod, state, *node).status;
  }
  if (!status.ok()) return does_not_fit(*entry.pod, placement.node, status);

  const BindingCycles::Reservation& reservation = reservations.emplace_back(BindingCycles::Reservation{
      &entry, bindings_.new_ticket(), node->id, parts_.cycle.decision_for(profile, entry.pod, state, *node)});
  if (scanner_ != nullptr)
    scanner_->mirror().expect_reservation(reservation.ticket, parts_.cycle.reservation_checks(profile, entry.pod));
  const Duration began = parts_.observers.reading();
  status = draft.reserve(entry, std::move(state), *node);
  parts_.observers.point_done(profile, Point::kReserve, status.code(), began);
  if (status.ok() || !judged) return status.ok() ? status : does_not_fit(*entry.pod, placement.node, status);
  // The pod's own cycle did find a node, and only its binding cycle has failed.
  parts_.observers.tell(&SchedulerObserver::on_decision, reservation.decision, began - turn.began);
  return status;
}

Status Applier::rehearse_nominations(const Proposal& proposal, const EvictionPlan& evictions, ViewDraft& draft) const {
  const std::size_t kept_steps = draft.steps();
  for (const PlannedEviction& eviction : evictions) draft.remove(*eviction.victim);
  for (const auto& [pod, node_name, waits_for_room] : proposal.nominations) {
    if (node_name.empty()) continue;
    const NodeInfo* node = cluster_.find_node(node_name);
    if (node == nullptr) return Status::unschedulable("there is no node " + node_name);
    if (cluster_.find_placed(pod->uid) != nullptr) return Status::unschedulable("pod " + pod->key() + " has a node");
    const Status status = waits_for_room ? Status() : draft.assume_on(parts_.profile_to_judge(*pod), pod, *node);
    if (!status.ok()) return does_not_fit(*pod, node_name, status);
  }
  draft.undo_to(kept_steps);
  return Status::success();
}

void Applier::start_bindings(std::vector<ViewDraft::Step>& steps, std::vector<BindingCycles::Reservation> reservations,
                             const Turn& turn) {
  if (reservations.empty()) return;
  const Duration took = (parts_.observers.reading() - turn.began) / std::ssize(reservations);
  auto reservation = reservations.begin();
  for (ViewDraft::Step& step : steps) {
    if (step.type != ViewDraft::Step::Type::kPlaced) continue;
    Queue::Entry& entry = *parts_.queue.take(reservation->entry);
    entry.on_loan = false;
    entry.count_attempt(parts_.handle.now());
    reporter_.forget(entry.pod->uid);
    cluster_.drop_nomination(entry.pod->uid);  // A draft leaves one for a node that is not known.
    parts_.observers.tell(&SchedulerObserver::on_decision, reservation->decision, took);
    (reservation++)->state = std::move(step.state);
  }
  bindings_.begin(reservations, scanner_ != nullptr);
  for (const BindingCycles::Reservation& each : reservations) {
    if (each.entry->ticket != 0) announce({}, {each.entry->pod, each.node});
  }
}

void Applier::nominate(const Proposal::Nomination& nomination) {
  Queue::Entry* entry = parts_.queue.find(nomination.pod->uid);
  if (entry != nullptr) entry->has_own_nomination = true;
  set_nomination(entry != nullptr ? entry->pod : nomination.pod, nomination.node);
}

void Applier::displace_lower_nominees(const Proposal::Nomination& nomination) {
  const NodeInfo* node = cluster_.find_node(shown_node(nomination));
  if (node == nullptr) return;
  for (const Pod* other : std::vector(node->nominees)) {
    if (parts_.profile_to_judge(*nomination.pod).outranks(*nomination.pod, *other)) displace(*other);
  }
}

void Applier::displace(const Pod& nominee) {
  const PodPtr pod = cluster_.find_nominee(nominee.uid)->pod;
  set_nomination(pod, "");
  if (parts_.handle.leads()) reporter_.report(*pod, std::nullopt, "");
  parts_.handle.activate(pod->uid);
}

void Applier::set_nomination(const PodPtr& pod, const std::string& node_name) {
  const Cluster::Placement before =
      node_name.empty() ? cluster_.drop_nomination(pod->uid) : cluster_.nominate(pod, node_name);
  const Cluster::Placement* after = cluster_.find_nominee(pod->uid);
  if (after == nullptr || after->node != before.node) announce(before, {});
}

void Applier::refuse(const Outcome& outcome, const EvictionPlan& evictions, const Turn& turn) {
  if (outcome.refused.empty()) return;
  // A pod's condition and nomination go into one write.
  absl::flat_hash_map<std::string_view, std::optional<std::string>> shown;
  for (const Proposal::Nomination& each : outcome.proposal.nominations) shown[each.pod->uid] = shown_node(each);
  const Time now = parts_.handle.now();
  for (const Decision& decision : refusals_of(outcome, evictions)) {
    Queue::Entry* entry = parts_.queue.find(decision.pod->uid);
    if (entry == nullptr || !Queue::may_be_taken(*entry) || entry->on_loan) continue;
    parts_.queue.take(entry)->count_attempt(now);
    // A large group would otherwise repeat its event for every member at every attempt.
    const bool has_turn = entry == turn.entry;
    report(decision, shown[decision.pod->uid], has_turn ? parts_.observers.reading() - turn.began : Duration(),
           has_turn || entry->attempts == 1);
    // The plugins of one profile mean nothing in another.
    Queue::Rejection rejection =
        entry->profile == turn.entry->profile ? outcome.rejection : Queue::Rejection{0, outcome.rejection.retry_at};
    // A preemptor's nomination slows other pods down, so it goes first once its victims have left.
    rejection.keeps_turn = !evictions.empty();
    outcome.backs_off ? parts_.queue.back_off(*entry, now) : parts_.queue.park(*entry, rejection, now);
  }
}

void Applier::report(const Decision& decision, std::optional<std::string> nominated_node, Duration took,
                     bool with_event) {
  const PodPtr& pod = decision.pod;
  parts_.observers.tell(&SchedulerObserver::on_decision, decision, took);
  if (!parts_.handle.leads()) return;
  const char* reason = decision.result == Decision::Result::kError ? "SchedulerError" : decision.reason;
  reporter_.report(*pod, PendingCondition{reason, decision.message, pod->generation}, std::move(nominated_node));
  if (with_event) parts_.handle.outbox().send(RecordFailure{pod, decision.message}, nullptr);
}

void Applier::requeue(Queue::Entry& entry, const Verdict& verdict) {
  set_nomination(entry.pod, "");
  report({entry.pod, result_of(verdict.status), "", verdict.status.message()}, "", {}, true);
  // Events went by during the binding cycle, and any of them may have helped.
  parts_.queue.back_off(entry, parts_.handle.now());
}

void Applier::retry(Queue::Entry& entry) {
  retry(entry, "the pod or its node kept changing before the pod could be bound");
}

void Applier::retry(Queue::Entry& entry, const std::string& cause) {
  if (++entry.prompt_retries <= kMaxPromptRetries) return parts_.queue.activate(entry, "ScheduleAttemptFailure");
  requeue(entry, {Status::error(cause)});
}

// The rest of the pod's group may be bound by now, so its room is kept while it backs off.
void Applier::binding_failed(Queue::Entry& entry, const std::string& node_name) {
  const Enabled<GroupPlugin>* plugin = group_plugin_for(*entry.profile, *entry.pod);
  if (plugin != nullptr && (*plugin)->goes_first(*entry.pod) && cluster_.find_node(node_name) != nullptr)
    set_nomination(entry.pod, node_name);
}

void Applier::room_freed(const Cluster::Placement& placement) {
  announce(placement, {});
  if (placement.pod) evictions_.pod_changed(placement.pod->uid);
}

void Applier::forget(Queue::Entry& entry) {
  reporter_.forget(entry.pod->uid);
  parts_.queue.erase(entry);
}

void Applier::announce(const Cluster::Placement& before, const Cluster::Placement& after) {
  if (!before.pod && !after.pod) return;
  if (before.pod && after.pod && before.node != after.node) {
    announce(before, {});
    return announce({}, after);
  }
  const EventMask types = !after.pod ? kPodRemoved : !before.pod ? kPodPlaced : events_between(*before.pod, *after.pod);
  const Object old_pod = before.pod;
  const Object new_pod = after.pod;
  const NodeInfo& info = cluster_.node(after.pod ? after.node : before.node);
  parts_.queue.wake(
      {types, before.pod ? &old_pod : nullptr, after.pod ? &new_pod : nullptr, info.node ? &info : nullptr},
      parts_.handle.now());
}

}  // namespace berth
