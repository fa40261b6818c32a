#include "plugins/gangs/layout.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "plugins/gangs/keeper.h"
#include "plugins/gangs/pod_ends.h"

namespace berth::gangs {
namespace {

// Once the outcome is settled, so many failures in a row stand for all further members with the same requests.
constexpr int kFailuresThatSettleASize = 2;
constexpr std::int64_t kStepsInACycle = 20;
constexpr std::size_t kFewKinds = 16;

bool must_fail_alike(const Pod& a, const Pod& b) {
  return a.shape == b.shape && a.shape->volumes.empty() && a.fields.empty() && b.fields.empty();
}

}  // namespace

Layout::Layout(Context& context, Nodes domain)
    : context_(context),
      demand_(context.demand),
      domain_(std::move(domain)),
      first_step_(context.draft.steps()),
      node_of_(demand_.members.size(), kNoNode),
      needed_by_task_(demand_.needed_by_task.begin(), demand_.needed_by_task.end()) {
  for (const auto& [task, count] : needed_by_task_) needed_in_tasks_ += count;
}

std::size_t Layout::still_needed() const {
  return std::max(needed_in_tasks_, demand_.needed - std::min(placed(), demand_.needed));
}

bool Layout::is_needed(std::size_t member) const {
  if (still_needed() > needed_in_tasks_) return true;
  const auto task = needed_by_task_.find(task_of(*demand_.members[member]));
  return task != needed_by_task_.end() && task->second > 0;
}

void Layout::count_in_task(std::size_t member, std::int64_t change) {
  const auto task = needed_by_task_.find(task_of(*demand_.members[member]));
  if (task == needed_by_task_.end()) return;
  needed_in_tasks_ -= std::max<std::int64_t>(task->second, 0);
  task->second -= change;
  needed_in_tasks_ += std::max<std::int64_t>(task->second, 0);
}

void Layout::note_placed(std::size_t member, NodeId node) {
  node_of_[member] = node;
  order_.push_back(member);
  count_in_task(member, 1);
}

void Layout::rewind(const Mark& mark) {
  context_.draft.undo_to(mark.steps);
  for (; order_.size() > mark.placed; order_.pop_back()) {
    node_of_[order_.back()] = kNoNode;
    count_in_task(order_.back(), -1);
  }
  evictions_.resize(mark.evictions);
  awaited_.resize(mark.awaited);
}

void Layout::place_each(Members members, Goal goal, const std::function<bool(std::size_t)>& place_one) {
  // A member may need a later one beside it, so those that failed before a success get a second pass.
  for (bool again = true, is_first = true; std::exchange(again, false); is_first = false) {
    const Pod* failed = nullptr;
    int failures = 0;
    std::size_t untried = demand_.members.size() - placed();
    for (const std::size_t i : members) {
      if (node_of_[i] != kNoNode || !error_.ok()) continue;
      const bool is_hopeless = untried-- < still_needed();
      if (goal == Goal::kEnough && !is_needed(i)) continue;
      const Pod& pod = *demand_.members[i];
      if (failed != nullptr && failed->requests() != pod.requests() && !is_hopeless) failures = 0;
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
  ++context_.steps;
  const Status status = context_.draft.place_on(demand_.members[member], context_.cluster.node(node));
  if (status.failed()) error_ = status;
  if (status.ok()) note_placed(member, node);
  return status.ok();
}

// A member goes on from the node that took the last one, so that the nodes cost one pass.
bool Layout::try_in_order(std::size_t member, std::span<const NodeId> nodes, std::size_t& next) {
  const GangDemand::Kind& kind = demand_.kind_of(member);
  for (std::size_t tried = 0; tried < nodes.size() && error_.ok(); ++tried, next = (next + 1) % nodes.size()) {
    if (context_.room_on(nodes[next], kind) > 0 && try_node(member, nodes[next])) return true;
  }
  return false;
}

Draft::Fit Layout::run_cycle(std::size_t member, const Nodes& nodes, bool may_preempt) {
  context_.steps += kStepsInACycle + (nodes ? std::ssize(*nodes) : 0);
  if (nodes) {
    std::vector<std::string>& names = context_.index.confinement.emplace();
    for (const NodeId node : *nodes) names.push_back(context_.cluster.node(node).name());
  }
  const std::size_t before = context_.draft.steps();
  Draft::Fit fit = context_.draft.place(demand_.members[member], may_preempt);
  context_.index.confinement.reset();
  if (fit.refusal.failed()) error_ = fit.refusal;
  // A profile that has switched off the plugin's PreFilter would let a pod stray.
  if (fit.node == nullptr || !nodes || std::ranges::count(*nodes, fit.node->id) != 0) return fit;
  context_.draft.undo_to(before);
  return {};
}

bool Layout::try_cycle(std::size_t member, const Nodes& nodes, bool may_preempt) {
  const Draft::Fit fit = run_cycle(member, nodes, may_preempt);
  if (fit.node == nullptr) {
    if (refusal_.empty()) refusal_ = "For the next pod, " + fit.refusal.message();
    return false;
  }
  for (const PodPtr& victim : fit.victims)
    evictions_.push_back({victim, demand_.members[member], fit.node->name(), fit.honours_budgets, fit.eviction_reason});
  note_placed(member, fit.node->id);
  return true;
}

void Layout::place_on(std::span<const NodeId> nodes) {
  place_each(demand_.whole.members, Goal::kAll,
             [&](std::size_t member) { return nodes[member] == kNoNode || try_node(member, nodes[member]); });
}

void Layout::place_members(Members members, const Nodes& nodes, Goal goal, Means means) {
  if (means == Means::kWaiting) return wait_for_pods(members, nodes.value(), goal);
  if (means == Means::kPreempting || !nodes || context_.has_tiers())
    return place_each(members, goal, [&](std::size_t i) { return try_cycle(i, nodes, means == Means::kPreempting); });
  // A few kinds each begin at the first node, where a smaller one may fill a gap.
  const bool starts_over = demand_.kinds.size() <= kFewKinds;
  std::vector<std::size_t> next(starts_over ? demand_.kinds.size() : 1);
  place_each(members, goal,
             [&](std::size_t i) { return try_in_order(i, *nodes, next[starts_over ? demand_.kind_numbers[i] : 0]); });
}

void Layout::place_on_free_room(Members members, const Nodes& nodes) {
  // Members beyond the minimum must not take the room of a task that still needs it.
  place_members(members, nodes, Goal::kEnough, Means::kFreeRoom);
  if (is_enough() && placed() < demand_.members.size()) place_members(members, nodes, Goal::kAll, Means::kFreeRoom);
}

void Layout::place_all_parts(Goal goal, Means means) {
  for (const GangDemand::Part& part : demand_.sub_groups) {
    const bool is_wanted =
        goal == Goal::kAll || std::ranges::any_of(part.members, [&](std::size_t i) { return is_needed(i); });
    if (is_wanted && node_of_[part.members.front()] == kNoNode) place_sub_group(part, means);
  }
  place_members(demand_.loose, domain_, goal, means);
}

void Layout::place_by(Means means) {
  place_all_parts(Goal::kEnough, means);
  if (means == Means::kFreeRoom && is_enough() && placed() < demand_.members.size()) place_all_parts(Goal::kAll, means);
}

void Layout::begin_with(std::vector<Proposal::Eviction> evictions, std::span<const Pod* const> all_victims) {
  evictions_ = std::move(evictions);
  for (const Pod* victim : all_victims) context_.draft.remove(*victim);
}

void Layout::place_sub_group(const GangDemand::Part& part, Means means) {
  const Locality& locality = *part.locality;
  const std::size_t size = part.members.size();
  const Mark before = mark();
  absl::flat_hash_set<NodeId> allowed;
  if (domain_) allowed.insert(domain_->begin(), domain_->end());
  for (std::size_t level = 0; level <= locality.widest_level(); ++level) {
    const DomainChoice choice(context_, part, level, domain_ ? &allowed : nullptr);
    for (const DomainChoice::Ranked& each :
         means == Means::kFreeRoom     ? choice.tightest_first(size)
         : means == Means::kPreempting ? choice.cheapest_first(size)
                                       : choice.roomiest_first(size, {DomainRoom::Without::Pods::kAllThatEnd})) {
      const Nodes nodes = choice.nodes_of(each.domain);
      place_members(part.members, nodes, Goal::kAll, Means::kFreeRoom);
      if (means != Means::kFreeRoom) place_members(part.members, nodes, Goal::kAll, means);
      if (placed() == before.placed + size) return;
      rewind(before);
      if (!error_.ok()) return;
    }
  }
  refusal_ = fmt::format("The sub-group of pod {} has {} pods, for which there is no room{}.",
                         demand_.members[part.members.front()]->name, size,
                         locality.requires_topology() ? " in one " + short_name(locality.topology.back()) : "");
}

// The earliest deadline first.
std::vector<Layout::Awaited> Layout::pods_to_wait_for(const NodeInfo& node) const {
  const Gang& gang = context_.gang;
  const Time now = context_.handle.now();
  std::vector<Awaited> pods;
  for (const Pod* pod : node.pods) {
    if (!will_end(*pod) || gang.bound.contains(pod->uid) || gang.pending.contains(pod->uid)) continue;
    const Time deadline = pod->terminating ? Time() : deadline_of(context_.cluster, *pod, now);
    const bool is_passed_over =
        gang.wait.given_up_on.contains(pod->uid) || (!context_.awaits_slow_pods && gang.wait.slow.contains(pod->uid));
    if (!is_passed_over || is_due_soon(deadline, now)) pods.push_back({pod, deadline});
  }
  std::ranges::sort(pods, {},
                    [](const Awaited& each) { return std::tie(each.deadline, each.pod->started, each.pod->name); });
  return pods;
}

void Layout::wait_for_pods(Members members, std::span<const NodeId> nodes, Goal goal) {
  const auto is_wanted = [&](std::size_t i) { return node_of_[i] == kNoNode && (goal == Goal::kAll || is_needed(i)); };
  const auto place_on_node = [&](const NodeInfo& node) {
    const GangDemand::Kind* refused = nullptr;
    for (const std::size_t i : members) {
      const GangDemand::Kind& kind = demand_.kind_of(i);
      if (&kind == refused || !is_wanted(i)) continue;
      if (context_.room_on(node.id, kind) > 0 && try_node(i, node.id)) continue;
      refused = &kind;
    }
  };
  if (std::ranges::none_of(members, is_wanted)) return;
  std::vector<std::tuple<Time, std::size_t, NodeId>> order;
  for (const NodeId id : nodes) {
    const std::vector<Awaited> pods = pods_to_wait_for(context_.cluster.node(id));
    if (!pods.empty()) order.emplace_back(pods.back().deadline, pods.size(), id);
  }
  std::ranges::sort(order);
  for (const auto& [deadline, count, id] : order) {
    const NodeInfo& node = context_.cluster.node(id);
    Mark useful = mark();
    for (const Awaited& each : pods_to_wait_for(node)) {
      context_.draft.remove(*each.pod);
      awaited_.push_back(each);
      place_on_node(node);
      if (!error_.ok()) return;
      if (placed() == useful.placed) continue;
      if (std::ranges::none_of(members, is_wanted)) return;
      useful = mark();
    }
    rewind(useful);
  }
}

std::string Layout::first_refusal() {
  const auto member = std::ranges::find(node_of_, kNoNode);
  if (!refusal_.empty() || member == node_of_.end()) return refusal_;
  const Mark before = mark();
  try_cycle(member - node_of_.begin(), domain_, false);
  rewind(before);
  return refusal_;
}

}  // namespace berth::gangs
