#include "framework/scheduler/binding_cycles.h"

#include <absl/status/status.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "framework/plugin/extender.h"

namespace berth {
namespace {

constexpr Duration kLongestPermitWait = std::chrono::minutes(15);

Status from_outcome(const absl::Status& outcome) {
  return outcome.ok() ? Status::success() : Status::error(std::string(outcome.message()));
}

}  // namespace

BindingCycles::BindingCycles(Handle& handle, Owner& owner, const Queue& queue, Tallies& tallies,
                             const Observers& observers)
    : handle_(handle), owner_(owner), queue_(queue), tallies_(tallies), observers_(observers) {}

BindingCycles::Binding* BindingCycles::find(std::uint64_t ticket) const {
  const auto found = bindings_.find(ticket);
  return found != bindings_.end() ? found->second.get() : nullptr;
}

BindingCycles::Binding* BindingCycles::find_by_pod(std::string_view uid) const {
  const Queue::Entry* entry = queue_.find(uid);
  return entry != nullptr ? find(entry->ticket) : nullptr;
}

Done BindingCycles::done_for(const Binding& binding) {
  return [this, ticket = binding.entry->ticket](Status status) { results_.push_back({ticket, std::move(status)}); };
}

void BindingCycles::begin(std::span<Reservation> reservations, bool need_confirmation) {
  absl::InlinedVector<std::uint64_t, 1> tickets;
  for (Reservation& each : reservations) {
    BERTH_CHECK(each.entry->ticket == 0);
    auto binding = std::make_unique<Binding>(*each.entry, std::move(each.state), handle_.cluster().node(each.node));
    binding->confirmed = !need_confirmation;
    bindings_[tickets.emplace_back(each.entry->ticket = each.ticket)] = std::move(binding);
  }
  if (tickets.size() > 1) grant_together(tickets);
  for (const std::uint64_t ticket : tickets) {
    Binding& binding = *find(ticket);
    if (const Verdict verdict = permit(binding); !verdict.status.ok()) return fail(binding, verdict);
    if (binding.awaited_permits != 0) nominate_if_slow(binding);
  }
  for (const std::uint64_t ticket : tickets) {
    if (Binding* binding = find(ticket)) leave_waiting(*binding);
  }
}

Verdict BindingCycles::permit(Binding& binding) {
  const Profile& profile = *binding.entry->profile;
  const NodeInfo& node = handle_.cluster().node(binding.slot);
  const Duration began = observers_.reading();
  Verdict verdict;
  for (const auto& each : profile.points().permit) {
    PermitResult result = each->permit(binding.state, *binding.judged, node);
    if (result.status.code() == Status::Code::kWait) {
      binding.awaited_permits |= each.bit;
      const Status late =
          Status::unschedulable("rejected after waiting too long for plugin " + profile.name_of(each.bit));
      permit_deadlines_.emplace(handle_.now() + std::min(result.timeout, kLongestPermitWait),
                                Result{binding.entry->ticket, late, each.bit});
    } else if (!result.status.ok()) {
      verdict = profile.verdict_of(std::move(result.status), "Permit", each.bit);
      break;
    }
  }
  observers_.point_done(profile, Point::kPermit, verdict.status.code(), began);
  return verdict;
}

void BindingCycles::confirm(std::uint64_t ticket, bool accepted) {
  Binding* binding = find(ticket);
  if (binding == nullptr) return;
  if (!accepted) {
    observers_.tell(&SchedulerObserver::on_refused_by_node, *binding->judged);
    return retry(*binding);
  }
  binding->confirmed = true;
  leave_waiting(*binding);
}

bool BindingCycles::end_wait(std::string_view uid, std::string_view plugin, Status status) {
  Binding* binding = find_by_pod(uid);
  if (binding == nullptr) return false;
  for (PluginMask rest = binding->awaited_permits & ~binding->answered_permits; rest != 0; rest &= rest - 1) {
    if (binding->entry->profile->name_of(rest) != plugin) continue;
    binding->answered_permits |= status.ok() ? rest & -rest : kAllPlugins;
    results_.push_back({binding->entry->ticket, std::move(status), rest & -rest});
    return true;
  }
  return false;
}

bool BindingCycles::cancel(std::string_view uid, std::string reason) {
  Binding* binding = find_by_pod(uid);
  if (binding == nullptr || binding->stage >= Stage::kGrant) return false;
  fail(*binding, {Status::unschedulable(std::move(reason))});
  return true;
}

std::vector<PodPtr> BindingCycles::waiting_pods() const {
  std::vector<PodPtr> pods;
  for (const auto& [deadline, result] : permit_deadlines_) {
    const Binding* binding = find(result.ticket);
    const PluginMask awaited = binding != nullptr ? binding->awaited_permits & ~binding->answered_permits : 0;
    if ((awaited & -awaited) == result.permit) pods.push_back(binding->entry->pod);
  }
  return pods;
}

bool BindingCycles::grant_together(std::span<const std::uint64_t> tickets) {
  for (const std::uint64_t ticket : tickets) {
    const Binding* binding = find(ticket);
    if (binding == nullptr || binding->stage >= Stage::kReady || binding->group) return false;
  }
  const auto group = std::make_shared<Group>();
  for (const std::uint64_t ticket : tickets) {
    // A pod that is named twice joins once.
    if (!std::exchange(find(ticket)->group, group)) group->tickets.push_back(ticket);
  }
  return true;
}

bool BindingCycles::is_granted(std::string_view uid) const {
  const Binding* binding = find_by_pod(uid);
  return binding != nullptr && binding->stage >= Stage::kGrant;
}

void BindingCycles::advance(Time now) {
  // Answers that are already in go before any time-out.
  while (!permit_deadlines_.empty() && permit_deadlines_.begin()->first <= now) {
    results_.push_back(std::move(permit_deadlines_.extract(permit_deadlines_.begin()).mapped()));
  }
  while (!results_.empty()) {
    const Result result = std::move(results_.front());
    results_.pop_front();
    if (Binding* binding = find(result.ticket)) handle(*binding, result);
  }
}

Time BindingCycles::next_due(Time now) const {
  if (!results_.empty()) return now;
  return permit_deadlines_.empty() ? kNever : permit_deadlines_.begin()->first;
}

void BindingCycles::handle(Binding& binding, const Result& result) {
  const Profile& profile = *binding.entry->profile;
  if (result.permit != 0) {
    if ((binding.awaited_permits & result.permit) == 0) return;
    if (!result.status.ok()) return fail(binding, {result.status, result.permit});
    binding.awaited_permits &= ~result.permit;
    return leave_waiting(binding);
  }
  switch (binding.stage) {
    case Stage::kPreBind:
      if (result.status.ok() || result.status.skipped()) return run_pre_bind(binding);
      observers_.point_done(profile, Point::kPreBind, result.status.code(), binding.stage_began);
      return fail(binding,
                  profile.verdict_of(result.status, "PreBind", profile.points().pre_bind[binding.next_plugin - 1].bit));
    case Stage::kGrant:
      if (!result.status.ok()) return retry(binding);
      if (binding.judged->resource_version != binding.entry->pod->resource_version) return become_ready(binding);
      return run_bind(binding);
    case Stage::kBind:
      return result.status.skipped() ? run_bind(binding) : bind_answered(binding, result.status);
    default:
      return;
  }
}

void BindingCycles::leave_waiting(Binding& binding) {
  if (!binding.confirmed || binding.awaited_permits != 0) return;
  binding.stage = Stage::kPreBind;
  binding.stage_began = observers_.reading();
  run_pre_bind(binding);
}

void BindingCycles::run_pre_bind(Binding& binding) {
  const Profile& profile = *binding.entry->profile;
  const auto& plugins = profile.points().pre_bind;
  while (binding.next_plugin < plugins.size()) {
    const std::size_t results = results_.size();
    plugins[binding.next_plugin++]->pre_bind(binding.state, binding.entry->pod, binding.node, done_for(binding));
    if (results_.size() == results) return nominate_if_slow(binding);
    // Most plugins have nothing to do for a pod and answer at once, and then the next need not wait for advance().
    Result& last = results_.back();
    if (last.ticket != binding.entry->ticket || last.permit != 0) return;
    if (binding.next_plugin == plugins.size() || !(last.status.ok() || last.status.skipped())) return;
    results_.pop_back();
  }
  if (binding.nomination == Nomination::kUnseen) {
    binding.nomination = Nomination::kUnseenAndAwaited;
    return;
  }
  observers_.point_done(profile, Point::kPreBind, Status::Code::kSuccess, binding.stage_began);
  become_ready(binding);
}

void BindingCycles::become_ready(Binding& binding) {
  enter(binding, Stage::kReady);
  if (!binding.group) return ask_for_grant(std::array{&binding});
  if (++binding.group->ready < binding.group->tickets.size()) return;
  std::vector<Binding*> members;
  for (const std::uint64_t ticket : binding.group->tickets) members.push_back(find(ticket));
  ask_for_grant(members);
}

bool BindingCycles::is_still_valid(const Binding& binding) const {
  const NodeInfo& node = handle_.cluster().node(binding.slot);
  const auto allows = [&](const Enabled<FilterPlugin>& each) { return each->still_allows(*binding.judged, node); };
  return has_same_shape(*binding.judged, *binding.entry->pod) && node.node &&
         std::ranges::all_of(binding.entry->profile->points().filter, allows);
}

std::string BindingCycles::objection_of_authority(const Binding& binding) const {
  const NodeInfo& node = handle_.cluster().node(binding.slot);
  if (authority_->objection_to(*binding.judged, *node.node, node.requested).empty()) return {};
  // Other reservations that lack a grant are checked in their own turn. If they counted here, a pod that is always
  // refused could keep out a smaller one that is retried at the same times.
  Resources taken = node.requested;
  for (const Pod* pod : node.pods) {
    const Binding* other = pod->node_name.empty() ? find_by_pod(pod->uid) : nullptr;
    if (other == nullptr || other == &binding || (binding.group && other->group == binding.group)) continue;
    if (other->stage < Stage::kGrant) taken -= other->judged->requests();
  }
  return authority_->objection_to(*binding.judged, *node.node, taken);
}

void BindingCycles::ask_for_grant(std::span<Binding* const> bindings) {
  for (Binding* binding : bindings) {
    if (!is_still_valid(*binding)) return retry(*binding);
    const NodeInfo& node = handle_.cluster().node(binding->slot);
    std::string objection = tallies_.admit(*binding->judged, node, *binding->entry->profile);
    if (objection.empty() && authority_ != nullptr) objection = objection_of_authority(*binding);
    if (objection.empty()) continue;
    // A limit may have moved while the pod waited, and then the plugin's Filter will find it another node.
    return retry_once(*binding, Status::unschedulable(std::move(objection)));
  }
  std::vector<Authority::Assignment> pods;
  for (Binding* binding : bindings) {
    enter(*binding, Stage::kGrant);
    binding->group = nullptr;
    binding->judged = binding->entry->pod;
    binding->next_plugin = 0;
    if (authority_ != nullptr) pods.push_back({binding->judged, binding->node});
  }
  if (authority_ != nullptr) return authority_->grant(std::move(pods), when_granted(bindings));
  for (Binding* binding : bindings) run_bind(*binding);
}

Authority::GrantDone BindingCycles::when_granted(std::span<Binding* const> bindings) {
  absl::InlinedVector<std::uint64_t, 1> tickets;
  for (const Binding* binding : bindings) tickets.push_back(binding->entry->ticket);
  return [this, tickets = std::move(tickets)](const absl::StatusOr<std::vector<PodPtr>>& granted) {
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      if (Binding* binding = granted.ok() ? find(tickets[i]) : nullptr) binding->judged = (*granted)[i];
      results_.push_back({tickets[i], from_outcome(granted.status())});
    }
  };
}

void BindingCycles::run_bind(Binding& binding) {
  if (std::exchange(binding.stage, Stage::kBind) != Stage::kBind) {
    binding.stage_began = observers_.reading();
    // A pod that has backed off waits its turn, or many whose Bindings keep failing would starve the rest.
    binding.state.binding_is_urgent = binding.entry->prompt_retries != 0;
    for (const std::shared_ptr<Extender>& extender : handle_.extenders()) {
      if (extender->config().bind_verb.empty() || !extender->is_interested(*binding.judged)) continue;
      return extender->bind(*binding.judged, binding.node,
                            [&handle = handle_, done = done_for(binding)](const absl::Status& outcome) {
                              handle.post([done, outcome] { done(from_outcome(outcome)); });
                            });
    }
  }
  const auto& binders = binding.entry->profile->points().bind;
  if (binding.next_plugin == binders.size()) return bind_answered(binding, Status::error("no plugin took the pod"));
  binders[binding.next_plugin++]->bind(binding.state, binding.judged, binding.node, done_for(binding));
}

void BindingCycles::bind_answered(Binding& binding, const Status& status) {
  observers_.point_done(*binding.entry->profile, Point::kBind, status.code(), binding.stage_began);
  if (status.ok()) return succeed(binding);
  enter(binding, Stage::kInDoubt);
  binding.failure = Status::bind_error("binding rejected: " + status.message(), status.bind_failure());
  if (status.bind_failure() == Status::BindFailure::kRefused) {
    if (authority_ != nullptr) authority_->binding_refused(binding.judged);
    return fail(binding, {binding.failure});
  }
  if (authority_ == nullptr || binding.judged->resource_version != binding.entry->pod->resource_version) {
    return retry_after_bind(binding);
  }
  authority_->binding_failed(binding.judged);
}

void BindingCycles::succeed(Binding& binding) {
  enter(binding, Stage::kAccepted);
  for (const auto& each : binding.entry->profile->points().post_bind) {
    each->post_bind(binding.state, *binding.judged, binding.node);
  }
  observers_.tell(&SchedulerObserver::on_bound, *binding.entry, binding.node);
}

// A conflict is no error, so it does not lengthen the pod's back-off. The owner bounds such retries. Of other failures,
// the first is retried at once and goes unreported, since binders do not all tell conflicts apart.
void BindingCycles::retry_after_bind(Binding& binding) {
  if (binding.failure.bind_failure() == Status::BindFailure::kConflict) return retry(binding);
  retry_once(binding, binding.failure);
}

void BindingCycles::retry_once(Binding& binding, Status failure) {
  if (binding.entry->errors != 0) return fail(binding, {std::move(failure)});
  ++binding.entry->errors;
  retry(binding);
}

void BindingCycles::pod_updated(Queue::Entry& entry) {
  Binding& binding = *find(entry.ticket);
  if (binding.judged->resource_version == entry.pod->resource_version) return;
  if (entry.pod->nominated_node == binding.node) end_nomination(entry.ticket);
  if (binding.stage == Stage::kInDoubt) return retry_after_bind(binding);
  if (binding.stage < Stage::kGrant && !has_same_shape(*binding.judged, *entry.pod)) retry(binding);
}

void BindingCycles::pod_bound(Queue::Entry& entry, const std::string& node_name) {
  Binding& binding = *find(entry.ticket);
  fail_rest_of_group(binding, 0);
  if (binding.stage < Stage::kBind || binding.node != node_name) {
    roll_back(binding, false);
  } else if (binding.stage != Stage::kAccepted) {
    // The watch was quicker than the answer.
    observers_.point_done(*entry.profile, Point::kBind, Status::Code::kSuccess, binding.stage_began);
    succeed(binding);
  }
  forget(binding);
}

void BindingCycles::pod_gone(Queue::Entry& entry) {
  Binding& binding = *find(entry.ticket);
  fail_rest_of_group(binding, 0);
  roll_back(binding, true);
  forget(binding);
}

// The one way in which a reservation is undone.
void BindingCycles::roll_back(Binding& binding, bool free_room) {
  binding.entry->profile->unreserve(binding.state, *binding.judged, binding.node);
  if (free_room) owner_.room_freed(handle_.cluster().unplace(binding.judged->uid));
}

void BindingCycles::fail(Binding& binding, const Verdict& verdict) {
  Queue::Entry& entry = *binding.entry;
  const std::string granted_node = binding.stage >= Stage::kGrant ? binding.node : "";
  fail_rest_of_group(binding, verdict.plugins);
  roll_back(binding, true);
  forget(binding);
  owner_.requeue(entry, verdict);
  if (!granted_node.empty()) owner_.binding_failed(entry, granted_node);
}

void BindingCycles::retry(Binding& binding) {
  Queue::Entry& entry = *binding.entry;
  const std::string granted_node = binding.stage >= Stage::kGrant ? binding.node : "";
  for (Binding* other : leave_group(binding)) retry(*other);
  roll_back(binding, true);
  forget(binding);
  owner_.retry(entry);
  if (!granted_node.empty()) owner_.binding_failed(entry, granted_node);
}

std::vector<BindingCycles::Binding*> BindingCycles::leave_group(Binding& binding) {
  std::vector<Binding*> others;
  const std::shared_ptr<Group> group = binding.group;
  if (!group) return others;
  for (const std::uint64_t ticket : group->tickets) {
    Binding* member = find(ticket);
    member->group = nullptr;
    if (member != &binding) others.push_back(member);
  }
  return others;
}

void BindingCycles::fail_rest_of_group(Binding& binding, PluginMask plugins) {
  for (Binding* other : leave_group(binding)) {
    const std::string reason = "pod " + binding.judged->key() + " of the same group could not be bound";
    fail(*other, {Status::unschedulable(reason), other->entry->profile == binding.entry->profile ? plugins : 0});
  }
}

void BindingCycles::enter(Binding& binding, Stage stage) {
  const auto counts = [](Stage each) { return each == Stage::kGrant || each == Stage::kBind ? 1U : 0U; };
  unanswered_ = unanswered_ + counts(stage) - counts(std::exchange(binding.stage, stage));
}

void BindingCycles::forget(Binding& binding) {
  enter(binding, Stage::kWaiting);
  bindings_.erase(std::exchange(binding.entry->ticket, 0));
}

}  // namespace berth
