#include "framework/scheduler/view_draft.h"

#include <algorithm>
#include <array>
#include <utility>

#include "framework/cluster/room.h"
#include "framework/profile/victims.h"

namespace berth {
namespace {

Status awaiting_extender() { return Status::error("an extender has not answered yet"); }

}  // namespace

bool ViewDraft::can_place(const Pod& pod) const {
  const Queue::Entry* entry = parts_.queue.find(pod.uid);
  return entry != nullptr && Queue::may_be_taken(*entry) && cluster_.find_placed(pod.uid) == nullptr;
}

bool ViewDraft::is_granted(const Pod& pod) const {
  // A pod that has been set aside has left the queue.
  const bool is_queued = parts_.queue.find(pod.uid) != nullptr;
  return is_queued ? bindings_.is_granted(pod.uid) : cluster_.find_placed(pod.uid) != nullptr;
}

void ViewDraft::attach_calls(Queue::Entry& entry, const std::string& question, CycleState& state) const {
  if (attach_calls_) attach_calls_(entry, question, state);
}

bool ViewDraft::note_calls(const Pod& pod, const CycleState& state) {
  used_outdated_answer_ |= ExtenderCalls::is_outdated(state);
  refused_by_extender_ |= ExtenderCalls::has_refused(state);
  if (ExtenderCalls::is_suspended(state)) suspended_by_ = &pod;
  return suspended_by_ == nullptr;
}

Draft::Fit ViewDraft::place(const PodPtr& pod, bool may_preempt) {
  if (suspended_by_ != nullptr) return {.refusal = awaiting_extender()};
  BERTH_CHECK(can_place(*pod));
  Queue::Entry& entry = *parts_.queue.find(pod->uid);
  CycleState state(parts_.handle.now());
  attach_calls(entry, "cycle " + std::to_string(++cycles_run_[pod.get()]), state);
  CycleResult result = parts_.cycle.judge(*entry.profile, entry.pod, state, may_preempt);
  if (!note_calls(*entry.pod, state)) return {.refusal = awaiting_extender()};
  if (result.node != nullptr) {
    const Status reserved = reserve(entry, std::move(state), *result.node);
    return {reserved.ok() ? result.node : nullptr, reserved};
  }
  if (result.failed) return {.refusal = Status::error(std::move(result.message))};
  any_event_may_help_ |= result.rejection.plugins == 0;
  rejection_.plugins |= result.rejection.plugins;
  rejection_.retry_at = std::min(rejection_.retry_at, result.rejection.retry_at);

  Fit fit = result.post_filter ? preempt(pod, *entry.profile, std::move(*result.post_filter)) : Fit();
  if (fit.node == nullptr) fit.refusal = Status::unschedulable(std::move(result.message));
  return fit;
}

Draft::Fit ViewDraft::preempt(const PodPtr& pod, const Profile& profile, PostFilterResult plan) {
  if (plan.follow_up) follow_ups_.try_emplace(pod->uid, std::move(plan.follow_up));
  const NodeInfo* node = plan.status.ok() ? cluster_.find_node(plan.nominated_node.value_or("")) : nullptr;
  if (node == nullptr) return {};
  std::vector<const Pod*> chosen;
  for (const PodPtr& victim : plan.victims) {
    if (const Cluster::Placement* placed = cluster_.find_placed(victim->uid)) chosen.push_back(placed->pod.get());
  }
  const std::size_t before = steps();
  const PricedVictims victims = VictimPricer(cluster_, profile, pod.get()).price(chosen).value_or(PricedVictims());
  for (const Pod* victim : victims.pods) remove(*victim);
  if (place_on(pod, *node).ok())
    return {node, {}, std::move(plan.victims), plan.honours_budgets, std::move(plan.eviction_reason)};
  undo_to(before);
  return {};
}

std::vector<std::function<void()>> ViewDraft::follow_ups_beside(const Proposal& proposal) const {
  std::map<std::string, std::function<void()>> wanted = follow_ups_;
  for (const Proposal::Placement& each : proposal.placements) wanted.erase(each.pod->uid);
  for (const Proposal::Nomination& each : proposal.nominations) {
    if (!each.node.empty()) wanted.erase(each.pod->uid);
  }
  std::vector<std::function<void()>> tasks;
  tasks.reserve(wanted.size());
  for (auto& [uid, task] : wanted) tasks.push_back(std::move(task));
  return tasks;
}

Status ViewDraft::place_on(const PodPtr& pod, const NodeInfo& node) {
  if (suspended_by_ != nullptr) return awaiting_extender();
  BERTH_CHECK(can_place(*pod));
  Queue::Entry& entry = *parts_.queue.find(pod->uid);
  CycleState state(parts_.handle.now());
  const auto [status, plugins] = judge_node(*entry.profile, *entry.pod, state, node);
  if (!status.ok()) {
    rejection_.plugins |= plugins;
    rejection_.retry_at = std::min(rejection_.retry_at, status.retry_at());
    return status;
  }
  const Status accepted = ask_extenders(entry, state, node);
  return accepted.ok() ? reserve(entry, std::move(state), node) : accepted;
}

Status ViewDraft::ask_extenders(Queue::Entry& entry, CycleState& state, const NodeInfo& node) {
  attach_calls(entry, "node " + node.name(), state);
  const std::array candidates{Candidate{&node}};
  for (const std::shared_ptr<Extender>& extender : parts_.handle.extenders()) {
    if (extender->config().filter_verb.empty() || !extender->is_interested(*entry.pod)) continue;
    const auto verdicts = ExtenderCalls::filter(state, *extender, *entry.pod, candidates, false);
    if (!note_calls(*entry.pod, state)) return awaiting_extender();
    if (!verdicts.ok() && !extender->config().ignorable) return Status::error(std::string(verdicts.status().message()));
    if (!verdicts.ok() || verdicts->front().ok()) continue;
    any_event_may_help_ = true;
    return verdicts->front();
  }
  return Status::success();
}

Status ViewDraft::assume_on(const Profile& profile, const PodPtr& pod, const NodeInfo& node) {
  CycleState state(parts_.handle.now());
  Status status = judge_node(profile, *pod, state, node).status;
  if (!status.ok()) return status;
  cluster_.place(pod, node.id);
  log_.push_back({Step::Type::kPlaced, {pod, node.id}});
  return status;
}

Status ViewDraft::reserve(const Queue::Entry& entry, CycleState&& state, const NodeInfo& node) {
  const std::size_t before = steps();
  drop_nomination(*entry.pod);
  cluster_.place(entry.pod, node.id);
  log_.push_back({Step::Type::kPlaced, {entry.pod, node.id}, entry.profile, std::move(state)});
  const auto [status, plugin] = entry.profile->reserve(log_.back().state, *entry.pod, node);
  rejection_.plugins |= plugin;
  if (!status.ok()) undo_to(before);
  return status;
}

void ViewDraft::remove(const Pod& pod) {
  const Cluster::Placement* placed = cluster_.find_placed(pod.uid);
  if (placed == nullptr || !cluster_.node(placed->node).node) return;
  log_.push_back({Step::Type::kRemoved, cluster_.unplace(pod.uid)});
  cluster_.index<Room>().suppose_gone(*log_.back().placement.pod, true);
}

void ViewDraft::drop_nomination(const Pod& pod) {
  const Cluster::Placement* nomination = cluster_.find_nominee(pod.uid);
  if (nomination == nullptr || !cluster_.node(nomination->node).node) return;
  log_.push_back({Step::Type::kNominationDropped, cluster_.drop_nomination(pod.uid)});
}

void ViewDraft::undo_to(std::size_t steps) {
  for (; log_.size() > steps; log_.pop_back()) {
    Step& step = log_.back();
    const auto& [pod, node] = step.placement;
    if (step.reserved_with != nullptr) step.reserved_with->unreserve(step.state, *pod, cluster_.node(node).name());
    if (step.type == Step::Type::kPlaced) cluster_.unplace(pod->uid);
    if (step.type == Step::Type::kRemoved) {
      cluster_.index<Room>().suppose_gone(*pod, false);
      cluster_.place(pod, node);
    }
    if (step.type == Step::Type::kNominationDropped) cluster_.nominate(pod, cluster_.node(node).name());
  }
}

Queue::Rejection ViewDraft::rejection(PluginMask plugin) const {
  return {any_event_may_help_ ? 0 : rejection_.plugins | plugin, rejection_.retry_at};
}

}  // namespace berth
