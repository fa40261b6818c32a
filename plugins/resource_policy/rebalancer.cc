#include "plugins/resource_policy/rebalancer.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <vector>

#include "framework/plugin/metrics.h"
#include "plugins/moves/movable.h"
#include "plugins/resource_policy/move_targets.h"
#include "plugins/resource_policy/policy_events.h"

namespace berth {
namespace {

// A search reads every node of the better units, so one pass over a policy makes only so many.
constexpr std::size_t kMaxSearchesPerPass = 16;

}  // namespace

Rebalancer::Rebalancer(Handle& handle, const PolicyIndex& index, std::function<void(const PolicyUsage&)> look_again)
    : handle_(handle), index_(index), mover_(handle.cluster().index<Mover>()), look_again_(std::move(look_again)) {
  mover_.add_goal(handle, kPolicyPlugin, *this);
}

// The subject is NAMESPACE/NAME, or the name of a cluster-wide policy.
const PolicyUsage* Rebalancer::policy_of(const MovePlan& plan) const {
  const std::size_t slash = plan.subject.find('/');
  return index_.find(slash != std::string::npos ? plan.subject.substr(0, slash) : "", plan.subject.substr(slash + 1));
}

void Rebalancer::advance() {
  for (const MovePlan* plan : mover_.plans()) {
    if (plan->goal == kPolicyPlugin && policy_of(*plan) == nullptr) mover_.abandon(plan->key(), "its policy is gone");
  }
  mover_.reconcile();
  for (auto each = policies_.begin(); each != policies_.end();) {
    auto& [name, state] = *each;
    const PolicyUsage* usage = index_.find(name.first, name.second);
    if (usage != nullptr && state.pause.until != Time() && state.pause.until <= handle_.now()) {
      state.pause.until = Time();
      look_again_(*usage);
    }
    each = usage != nullptr ? std::next(each) : policies_.erase(each);
  }
}

void Rebalancer::start_moves(const PolicyUsage& usage, std::span<const PodRank> ranks) {
  if (!usage.spec().rebalance) return;
  const Time now = handle_.now();
  PolicyState& state = state_of(usage);
  if (now < state.pause.until || !mover_.may_start()) return;
  // Pods move in the order in which a scale-down would take them, but those whose moves have failed go last.
  std::erase_if(state.failures_by_pod, [&](const auto& each) { return usage.find_member(each.first) == nullptr; });
  std::vector<PodRank> order(ranks.begin(), ranks.end());
  std::ranges::stable_sort(order, {}, [&](const PodRank& rank) {
    const auto failed = state.failures_by_pod.find(rank.member->pod->uid);
    return std::pair(failed != state.failures_by_pod.end() ? failed->second : 0, rank.cost);
  });
  const std::size_t searched_before = std::exchange(state.searched, 0);
  std::set<std::tuple<const PodShape*, UnitId, bool>> stuck;
  std::size_t searches = 0;
  for (const PodRank& rank : order) {
    const Pod& pod = *rank.member->pod;
    const std::tuple likeness(pod.shape.get(), rank.member->unit, rank.is_over_cap);
    if (pod.node_name.empty() || !pod.ready || !rank.member->counted() || stuck.contains(likeness)) continue;
    const std::vector<UnitId> units = better_units(index_, usage, *rank.member, rank.is_over_cap, now);
    if (units.empty() || index_.sole_policy(pod) == nullptr || !may_lose_a_pod(usage, pod)) {
      stuck.insert(likeness);
    } else if (const Time old_enough = pod.created + usage.spec().rebalance->min_age; old_enough > now) {
      look_again_at(usage, old_enough);
    } else if (is_movable(pod)) {
      if (searches == searched_before + kMaxSearchesPerPass) {
        state.searched = searches;
        return look_again_(usage);
      }
      const NodeInfo* target = ++searches > searched_before ? find_target(handle_, usage, pod, units) : nullptr;
      if (target != nullptr) begin(usage, rank, *target);
      if (target == nullptr) stuck.insert(likeness);
    }
  }
}

bool Rebalancer::is_movable(const Pod& pod) const {
  return std::ranges::none_of(mover_.plans(), [&](const MovePlan* plan) { return plan->moves_pod(pod.uid); }) &&
         reason_to_stay(handle_, pod).empty() && budget_objection(handle_.cluster(), pod).empty();
}

bool Rebalancer::may_lose_a_pod(const PolicyUsage& usage, const Pod& pod) const {
  const std::string workload = workload_of(*pod.shape);
  const std::optional<std::int64_t> desired = desired_replicas(index_.cluster(), *pod.shape);
  const std::int64_t ready_pods = handle_.cluster().index<ReadyPods>().of(pod.ns(), workload);
  // With more pods than it wants, a workload would not replace one.
  if (!desired || ready_pods > *desired) return false;
  std::int64_t unavailable = *desired - ready_pods;
  std::int64_t moving = 0;
  for (const MovePlan* plan : mover_.plans()) {
    for (const Move& move : plan->moves) {
      if (move.ns != pod.ns()) continue;
      const bool is_own = plan->goal == kPolicyPlugin && plan->subject == usage.policy()->key();
      moving += is_own ? 1 : 0;
      if (move.workload != workload) continue;
      if (!is_own) return false;
      const Cluster::Placement* placed = index_.cluster().find_placed(move.pod_uid);
      if (placed != nullptr && !placed->pod->terminating) ++unavailable;
    }
  }
  const bool leaves_a_ready_pod = *desired - unavailable > 1;
  return leaves_a_ready_pod && mover_.may_start() &&
         std::max(moving, unavailable) < usage.spec().rebalance->max_unavailable;
}

void Rebalancer::look_again_at(const PolicyUsage& usage, Time when) {
  Time& alarm = state_of(usage).alarm;
  if (alarm > handle_.now() && alarm <= when) return;
  alarm = when;
  handle_.at(when, [this, policy = usage.policy()] {
    if (const PolicyUsage* current = index_.find(policy->ns, policy->name)) look_again_(*current);
  });
}

void Rebalancer::begin(const PolicyUsage& usage, const PodRank& rank, const NodeInfo& target) {
  const std::string policy = usage.policy()->key();
  const std::string unit(usage.name_of(usage.unit_of(target.id)));
  MovePlan plan{
      .goal = kPolicyPlugin,
      .subject = policy,
      .gain = fmt::format("it is in unit {} of policy {}", unit, policy),
      .moves = {handle_.cluster().index<ReadyPods>().move_of(*rank.member->pod, target.name())},
      .details = {{"policy", policy}, {"fromUnit", std::string(usage.name_of(rank.member->unit))}, {"toUnit", unit}}};
  if (rank.is_over_cap) plan.details.set("cause", "over the cap");
  std::ignore = mover_.start(std::move(plan));
}

std::string Rebalancer::objection_to(const MovePlan& plan) const {
  const PolicyUsage* usage = policy_of(plan);
  const PolicyUsage::Member* member = usage != nullptr ? usage->find_member(plan.moves.front().pod_uid) : nullptr;
  if (member == nullptr || member->pod->terminating) return "";
  const NodeInfo* target = index_.cluster().find_node(plan.moves.front().to_node);
  return usage->spec().rebalance && target != nullptr && accepts(plan, *target) ? ""
                                                                                : "the policy no longer asks for it";
}

bool Rebalancer::accepts(const MovePlan& plan, const NodeInfo& node) const {
  const PolicyUsage* usage = policy_of(plan);
  if (usage == nullptr) return true;
  const auto from = std::ranges::find(usage->spec().units, plan.detail("fromUnit"), &PolicyUnit::name);
  return is_improvement(*usage, static_cast<UnitId>(from - usage->spec().units.begin()), plan.details.contains("cause"),
                        usage->unit_of(node.id));
}

bool Rebalancer::lets_move(const Pod& pod, NodeId from, NodeId to) const {
  const PolicyUsage* usage = index_.sole_policy(pod);
  return usage == nullptr || usage->unit_of(from) == usage->unit_of(to);
}

void Rebalancer::ended(const MovePlan& plan, const PlanResult& result) {
  const bool has_moved = result.kind == PlanResult::Kind::kGained;
  handle_.metrics().count("berth_policy_moves_total", "Moves of a pod to a better unit, by result.",
                          {{"policy", plan.subject}, {"result", has_moved ? "moved" : "failed"}});
  const PolicyUsage* usage = policy_of(plan);
  if (usage == nullptr) return;
  look_again_(*usage);
  PolicyState& state = state_of(*usage);
  if (has_moved) return void(state.pause.failures = 0);
  const Move& move = plan.moves.front();
  ++state.failures_by_pod[move.pod_uid];
  state.pause.fail(handle_.now());
  handle_.record_event(warning_about(
      *usage->policy(), "MoveFailed", "Rebalancing",
      fmt::format("pod {} was not moved to unit {}: {}", move.pod_key(), plan.detail("toUnit"), result.cause)));
}

}  // namespace berth
