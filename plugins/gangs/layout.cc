#include "plugins/gangs/layout.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "plugins/gangs/domain_room.h"

namespace berth::gangs {
namespace {

// Once the outcome is settled, so many failures in a row stand for all further members with the same requests.
constexpr int kFailuresThatSettleASize = 2;

// Pods of these controllers run until someone replaces them.
bool is_service(const Pod& pod) {
  const std::string& kind = pod.shape->controller.kind;
  return kind == "ReplicaSet" || kind == "StatefulSet" || kind == "ReplicationController";
}

bool must_fail_alike(const Pod& a, const Pod& b) {
  return a.shape == b.shape && a.shape->volumes.empty() && a.fields.empty() && b.fields.empty();
}

}  // namespace

Layout::Layout(Context context, std::optional<std::vector<NodeId>> domain)
    : context_(context),
      members_(context.demand.members),
      domain_(std::move(domain)),
      first_step_(context.draft.steps()),
      node_of_(members_.size(), kNoNode),
      needed_by_task_(context.demand.needed_by_task) {
  for (const auto& [task, count] : needed_by_task_) needed_in_tasks_ += count;
}

std::size_t Layout::still_needed() const {
  return std::max(needed_in_tasks_, context_.demand.needed - std::min(placed(), context_.demand.needed));
}

bool Layout::is_needed(std::size_t member) const {
  if (still_needed() > needed_in_tasks_) return true;
  const auto task = needed_by_task_.find(task_of(*members_[member]));
  return task != needed_by_task_.end() && task->second > 0;
}

void Layout::note_placed(std::size_t member, NodeId node) {
  node_of_[member] = node;
  order_.push_back(member);
  if (needed_in_tasks_ == 0) return;
  if (const auto task = needed_by_task_.find(task_of(*members_[member]));
      task != needed_by_task_.end() && task->second > 0) {
    --task->second;
    --needed_in_tasks_;
  }
}

void Layout::place_members(Goal goal, const std::function<bool(std::size_t)>& place_one) {
  // A member may need a later one beside it, so those that failed before a success get a second pass.
  for (bool again = true, is_first = true; std::exchange(again, false); is_first = false) {
    const Pod* failed = nullptr;
    int failures = 0;
    std::size_t untried = members_.size() - placed();
    for (std::size_t i = 0; i < members_.size() && error_.ok(); ++i) {
      if (node_of_[i] != kNoNode) continue;
      const bool is_hopeless = untried-- < still_needed();
      if (goal == Goal::kEnough && !is_needed(i)) continue;
      const Pod& pod = *members_[i];
      if (failed != nullptr && failed->requests() != pod.requests()) failures = 0;
      if (failures > 0 && must_fail_alike(*failed, pod)) continue;
      if (failures >= kFailuresThatSettleASize && (is_hopeless || is_enough())) continue;
      if (place_one(i)) {
        again = is_first && failed != nullptr;
        failures = 0;
      } else {
        failed = &pod;
        ++failures;
      }
    }
  }
}

bool Layout::try_node(std::size_t member, NodeId node) {
  const Status status = context_.draft.place_on(members_[member], context_.cluster.node(node));
  if (status.failed()) error_ = status;
  if (status.ok()) note_placed(member, node);
  return status.ok();
}

// Like members go on from the node that took the last one, so that a domain costs one pass.
bool Layout::try_domain(std::size_t member) {
  if (member > 0 && members_[member]->requests() != members_[member - 1]->requests()) next_in_domain_ = 0;
  for (std::size_t tried = 0; tried < domain_->size() && error_.ok(); ++tried) {
    if (try_node(member, (*domain_)[next_in_domain_])) return true;
    next_in_domain_ = (next_in_domain_ + 1) % domain_->size();
  }
  return false;
}

Draft::Fit Layout::run_cycle(std::size_t member, bool may_preempt) {
  if (domain_) {
    std::vector<std::string>& names = context_.confinement.emplace();
    for (const NodeId node : *domain_) names.push_back(context_.cluster.node(node).name());
  }
  const std::size_t before = context_.draft.steps();
  Draft::Fit fit = context_.draft.place(members_[member], may_preempt);
  context_.confinement.reset();
  if (fit.refusal.failed()) error_ = fit.refusal;
  if (fit.node == nullptr) return fit;
  // A profile that has switched off the plugin's PreFilter would let a pod stray.
  if (!domain_ || std::ranges::count(*domain_, fit.node->id) != 0) return fit;
  context_.draft.undo_to(before);
  return {};
}

bool Layout::try_cycle(std::size_t member, bool may_preempt) {
  const Draft::Fit fit = run_cycle(member, may_preempt);
  if (fit.node == nullptr) {
    if (refusal_.empty()) refusal_ = fit.refusal.message();
    return false;
  }
  for (const PodPtr& victim : fit.victims) evictions_.push_back({victim, members_[member], fit.node->name()});
  note_placed(member, fit.node->id);
  return true;
}

void Layout::place_on(std::span<const NodeId> nodes) {
  place_members(Goal::kAll,
                [&](std::size_t member) { return nodes[member] == kNoNode || try_node(member, nodes[member]); });
}

void Layout::place_on_free_room() {
  const auto place_one = [&](std::size_t member) {
    return domain_ && !context_.has_tiers ? try_domain(member) : try_cycle(member, false);
  };
  // Members beyond the minimum must not take the room of a task that still needs it.
  if (context_.demand.needed < members_.size()) place_members(Goal::kEnough, place_one);
  if (context_.demand.needed == members_.size() || is_enough()) place_members(Goal::kAll, place_one);
}

void Layout::place_by_preempting() {
  place_members(Goal::kEnough, [&](std::size_t member) { return try_cycle(member, true); });
}

void Layout::place_by_waiting(std::span<const NodeId> nodes, const Gang& gang) {
  const auto may_end = [&](const Pod* pod) {
    return !stays_with_node(*pod) && !gang.bound.contains(pod->uid) && !gang.pending.contains(pod->uid);
  };
  std::vector<std::tuple<std::ptrdiff_t, std::ptrdiff_t, NodeId>> order;
  for (const NodeId id : nodes) {
    const std::vector<const Pod*>& pods = context_.cluster.node(id).pods;
    const auto services = std::ranges::count_if(pods, [&](const Pod* pod) { return may_end(pod) && is_service(*pod); });
    if (const auto ending = std::ranges::count_if(pods, may_end); ending > 0) order.emplace_back(services, ending, id);
  }
  std::ranges::sort(order);
  for (auto each = order.begin(); each != order.end() && !is_enough() && error_.ok(); ++each) {
    const NodeId id = std::get<2>(*each);
    const std::size_t steps = context_.draft.steps();
    const std::size_t placed_before = placed();
    for (const Pod* pod : std::vector(context_.cluster.node(id).pods)) {
      if (may_end(pod)) context_.draft.remove(*pod);
    }
    const Resources* too_large = nullptr;
    for (std::size_t i = 0; i < members_.size(); ++i) {
      if (node_of_[i] != kNoNode || !is_needed(i) || (too_large != nullptr && *too_large == members_[i]->requests()))
        continue;
      if (!try_node(i, id)) too_large = &members_[i]->requests();
    }
    if (placed() == placed_before) context_.draft.undo_to(steps);
  }
}

std::string Layout::first_refusal() {
  const auto member = std::ranges::find(node_of_, kNoNode);
  if (!refusal_.empty() || member == node_of_.end()) return refusal_;
  const std::size_t before = context_.draft.steps();
  refusal_ = run_cycle(member - node_of_.begin(), false).refusal.message();
  context_.draft.undo_to(before);
  return refusal_;
}

}  // namespace berth::gangs
