#include "plugins/resource_policy/rebalancer.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <vector>

#include "framework/plugin/metrics.h"
#include "framework/plugin/proposal.h"
#include "framework/plugin/records.h"
#include "framework/plugin/status.h"
#include "plugins/resource_policy/move_targets.h"
#include "plugins/resource_policy/policy_events.h"

namespace berth {
namespace {

constexpr Duration kLongestMove = std::chrono::minutes(10);
// How long after its sending an eviction may still land. It covers the API server's own time-out.
constexpr Duration kEvictionMayLandFor = std::chrono::seconds(90);
constexpr Duration kFirstPause = std::chrono::seconds(30);
constexpr int kMostDoublings = 7;
constexpr std::size_t kMaxMoves = 256;
// A search reads every node of the better units, so one pass over a policy makes only so many.
constexpr std::size_t kMaxSearchesPerPass = 16;

bool is_running(const Cluster& cluster, const std::string& uid) {
  const Cluster::Placement* placed = cluster.find_placed(uid);
  return placed != nullptr && !placed->pod->terminating;
}

PodPtr replacement_for(const Pod& pod, Time now) {
  return std::make_shared<const Pod>(
      Pod{.shape = pod.shape, .name = pod.name, .uid = "replacement-of-" + pod.uid, .created = now});
}

// Keeps room for the pod on the node, or with an empty name releases it. If the node has gone, nothing is kept.
void nominate_for_move(Handle& handle, PodPtr pod, std::string node) {
  std::ignore = handle.apply({.nominations = {{std::move(pod), std::move(node), true}}});
}

}  // namespace

Rebalancer::Rebalancer(Handle& handle, const PolicyIndex& index, std::function<void(const PolicyUsage&)> look_again)
    : handle_(handle), index_(index), log_(handle.cluster().index<MoveLog>()), look_again_(std::move(look_again)) {
  handle.records().on_take_over([this](bool complete) { take_over(complete); });
}

void Rebalancer::take_over(bool has_all_records) {
  // Without all records, a former leader's eviction may be on its way unseen, and a recorded move may be long over.
  if (!has_all_records) all_paused_until_ = handle_.now() + kEvictionMayLandFor;
  std::vector<std::pair<std::string, std::optional<MoveRecord>>> records;
  handle_.records().for_each(kMoveRecordPrefix, [&](const std::string& key, const std::string& value) {
    records.emplace_back(key, MoveRecord::decode(value));
  });
  for (auto& [key, record] : records)
    record&& has_all_records ? resume(std::move(*record)) : handle_.records().erase(key);
}

void Rebalancer::resume(MoveRecord record) {
  const std::string uid = record.pod_uid;
  Move& move = moves_[uid] = {.record = std::move(record), .ends = handle_.now() + kLongestMove};
  const Cluster& cluster = handle_.cluster();
  if (!is_running(cluster, uid)) {
    for (const PodPtr& pod : handle_.pending_pods()) pod_changed(pod);
    // A StatefulSet makes the replacement only once the pod has gone.
    return handle_.records().after_commit([this, uid] {
      const Cluster::Placement* leaving = handle_.cluster().find_placed(uid);
      const auto found = moves_.find(uid);
      if (leaving != nullptr && found != moves_.end() && found->second.replacement_uid.empty())
        keep_room(found->second, *leaving->pod);
    });
  }
  // The former leader's eviction may land at any moment, so the move goes on if the pod can still go to a better unit.
  const Pod& pod = *cluster.find_placed(uid)->pod;
  const PolicyUsage* usage = index_.sole_policy(pod);
  const NodeInfo* target = nullptr;
  const PolicyUsage::Member* member = usage != nullptr ? usage->find_member(uid) : nullptr;
  if (member != nullptr && usage->spec().rebalance && is_movable(index_, pod)) {
    target = find_target(handle_, *usage, pod,
                         better_units(index_, *usage, *member, move.record.was_over_cap, handle_.now()));
  }
  if (target == nullptr) return give_up(move, "a new leader found no better node", true);
  move.record.to_node = target->name();
  move.record.to_unit = usage->name_of(usage->unit_of(target->id));
  move.may_be_evicted_already = true;
  // Proposals are taken once this replica schedules, which it does by the time of its first commit.
  handle_.records().after_commit([this, uid] {
    const Cluster::Placement* placed = handle_.cluster().find_placed(uid);
    const auto found = moves_.find(uid);
    if (placed == nullptr || found == moves_.end()) return;
    if (const Status status = evict(found->second, placed->pod); !status.ok())
      give_up(found->second, status.message(), true);
  });
}

void Rebalancer::pod_changed(const PodPtr& pod) {
  if (moves_.empty() || !pod->node_name.empty()) return;
  const Cluster& cluster = handle_.cluster();
  if (!handle_.find_pending(pod->uid) || cluster.find_placed(pod->uid) != nullptr) return;
  if (std::ranges::any_of(moves_, [&](const auto& each) { return each.second.replacement_uid == pod->uid; })) return;
  for (auto& [uid, move] : moves_) {
    const MoveRecord& record = move.record;
    // A StatefulSet's pods differ in their volumes, and each is replaced under its own name.
    const bool replaces = record.ns == pod->ns() && record.workload == workload_of(*pod->shape) &&
                          (pod->shape->controller.kind != "StatefulSet" || pod->name == record.pod);
    if (!replaces || !move.replacement_uid.empty() || is_running(cluster, uid)) continue;
    release_room(move);
    move.replacement_uid = pod->uid;
    nominate_for_move(handle_, pod, record.to_node);
    return;
  }
}

void Rebalancer::advance() {
  if (moves_.empty() && policies_.empty()) return;
  const Time now = handle_.now();
  std::vector<std::string> over;
  for (auto& [uid, move] : moves_) {
    const bool lost_policy = index_.find(move.record.policy_ns(), move.record.policy) == nullptr;
    if (now < move.ends && !lost_policy) continue;
    if (move.failure.empty()) move.failure = lost_policy ? "its policy is gone" : "no replacement became ready in time";
    over.push_back(uid);
  }
  for (const std::string& uid : over) end(uid);
  for (auto each = policies_.begin(); each != policies_.end();) {
    auto& [name, state] = *each;
    const PolicyUsage* usage = index_.find(name.first, name.second);
    if (usage != nullptr && state.paused_until != Time() && state.paused_until <= now) {
      state.paused_until = Time();
      look_again_(*usage);
    }
    each = usage != nullptr ? std::next(each) : policies_.erase(each);
  }
}

void Rebalancer::start_moves(const PolicyUsage& usage, std::span<const PodRank> ranks) {
  if (!usage.spec().rebalance && moves_.empty()) return;
  ReadyCounts ready;
  for (const PodRank& rank : ranks)
    ready[{rank.member->pod->ns(), workload_of(*rank.member->pod->shape)}] += rank.member->pod->ready ? 1 : 0;
  end_complete_moves(usage, ready);
  const Time now = handle_.now();
  if (!usage.spec().rebalance) return;
  PolicyState& state = state_of(usage);
  if (now < std::max(all_paused_until_, state.paused_until)) return;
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
    if (pod.node_name.empty() || !pod.ready || !rank.member->counted() || moves_.contains(pod.uid) ||
        stuck.contains(likeness))
      continue;
    const std::vector<UnitId> units = better_units(index_, usage, *rank.member, rank.is_over_cap, now);
    if (units.empty() || index_.sole_policy(pod) == nullptr || !may_lose_a_pod(usage, pod, ready)) {
      stuck.insert(likeness);
    } else if (const Time old_enough = pod.created + usage.spec().rebalance->min_age; old_enough > now) {
      look_again_at(usage, old_enough);
    } else if (is_movable(index_, pod) && budgets_allow_eviction(handle_.cluster(), pod)) {
      if (searches == searched_before + kMaxSearchesPerPass) {
        state.searched = searches;
        return look_again_(usage);
      }
      const NodeInfo* target = ++searches > searched_before ? find_target(handle_, usage, pod, units) : nullptr;
      if (target != nullptr) begin(usage, rank, *target, ready[{pod.ns(), workload_of(*pod.shape)}]);
      if (target == nullptr) stuck.insert(likeness);
    }
  }
}

bool Rebalancer::may_lose_a_pod(const PolicyUsage& usage, const Pod& pod, const ReadyCounts& ready) const {
  const std::string workload = workload_of(*pod.shape);
  const std::optional<std::int64_t> desired = desired_replicas(index_.cluster(), *pod.shape);
  const std::int64_t ready_pods = ready.at({pod.ns(), workload});
  // With more pods than it wants, a workload would not replace one.
  if (!desired || ready_pods > *desired) return false;
  std::int64_t unavailable = *desired - ready_pods;
  std::int64_t moving = 0;
  for (const auto& [uid, move] : moves_) {
    if (move.record.ns != pod.ns() || move.record.policy != usage.policy()->name) continue;
    ++moving;
    if (move.record.workload == workload && is_running(index_.cluster(), uid)) ++unavailable;
  }
  const bool leaves_a_ready_pod = *desired - unavailable > 1;
  return leaves_a_ready_pod && moves_.size() < kMaxMoves &&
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

void Rebalancer::begin(const PolicyUsage& usage, const PodRank& rank, const NodeInfo& target, std::int64_t ready) {
  const Pod& pod = *rank.member->pod;
  const MoveRecord record{pod.ns(),
                          usage.policy()->name,
                          pod.name,
                          pod.uid,
                          workload_of(*pod.shape),
                          pod.node_name,
                          std::string(usage.name_of(rank.member->unit)),
                          target.name(),
                          std::string(usage.name_of(usage.unit_of(target.id))),
                          rank.is_over_cap,
                          ready,
                          handle_.now(),
                          usage.policy()->is_cluster_wide()};
  Move move{.record = record, .ends = handle_.now() + kLongestMove};
  if (evict(move, handle_.cluster().find_placed(pod.uid)->pod).ok()) moves_[pod.uid] = std::move(move);
}

void Rebalancer::keep_room(Move& move, const Pod& pod) {
  move.room = replacement_for(pod, handle_.now());
  nominate_for_move(handle_, move.room, move.record.to_node);
}

void Rebalancer::release_room(Move& move) {
  if (const PodPtr room = std::exchange(move.room, nullptr)) nominate_for_move(handle_, room, "");
}

Status Rebalancer::evict(Move& move, const PodPtr& pod) {
  const MoveRecord& record = move.record;
  move.room = replacement_for(*pod, handle_.now());
  return handle_.apply({.nominations = {{move.room, record.to_node, true}},
                        .evictions = {{.victim = pod,
                                       .preemptor = move.room,
                                       .node = record.to_node,
                                       .honours_budgets = true,
                                       .done = std::bind_front(&Rebalancer::evicted, this, pod->uid)}},
                        .records = {{record.key(), record.encode()}}});
}

void Rebalancer::evicted(const std::string& pod_uid, const absl::Status& outcome) {
  const auto move = moves_.find(pod_uid);
  if (move == moves_.end()) return;
  const MoveRecord& record = move->second.record;
  if (!outcome.ok() && !absl::IsNotFound(outcome)) {
    return give_up(move->second, "the eviction failed: " + std::string(outcome.message()),
                   handle_.is_being_evicted(pod_uid));
  }
  if (log_.on_evicted) log_.on_evicted(record);
  handle_.record_event({"v1", "Pod", record.ns, record.pod, record.pod_uid, false, "Rebalanced", "Evicting",
                        fmt::format("policy {} moves the pod to unit {}", record.policy_key(), record.to_unit)});
}

void Rebalancer::give_up(Move& move, std::string why, bool may_yet_land) {
  release_room(move);
  move.failure = std::move(why);
  move.ends = handle_.now() + (may_yet_land || move.may_be_evicted_already ? kEvictionMayLandFor : Duration());
}

bool Rebalancer::has_moved_well(const PolicyUsage& usage, const Move& move) const {
  const PolicyUsage::Member* replacement = usage.find_member(move.replacement_uid);
  if (replacement == nullptr) return true;  // Nothing is known against it.
  const auto from = std::ranges::find(usage.spec().units, move.record.from_unit, &PolicyUnit::name);
  return is_improvement(usage, static_cast<UnitId>(from - usage.spec().units.begin()), move.record.was_over_cap,
                        replacement->unit);
}

void Rebalancer::end_complete_moves(const PolicyUsage& usage, const ReadyCounts& ready) {
  std::vector<std::string> complete;
  for (auto& [uid, move] : moves_) {
    const MoveRecord& record = move.record;
    if (record.policy_key() != usage.policy()->key() || is_running(index_.cluster(), uid)) continue;
    const PolicyUsage::Member* replacement = usage.find_member(move.replacement_uid);
    const bool is_replaced = replacement != nullptr && replacement->pod->ready;
    const auto ready_now = ready.find({record.ns, record.workload});
    const bool is_whole = ready_now != ready.end() && ready_now->second >= record.ready_before;
    if (!is_replaced && !is_whole) continue;
    move.failure = has_moved_well(usage, move) ? "" : "the replacement is in no better unit";
    complete.push_back(uid);
  }
  for (const std::string& uid : complete) end(uid);
}

void Rebalancer::end(const std::string& pod_uid) {
  Move move = std::move(moves_.extract(pod_uid).mapped());
  const MoveRecord& record = move.record;
  release_room(move);
  handle_.records().erase(record.key());
  handle_.metrics().count("berth_policy_moves_total", "Moves of a pod to a better unit, by result.",
                          {{"policy", record.policy_key()}, {"result", move.failure.empty() ? "moved" : "failed"}});
  const PolicyUsage* usage = index_.find(record.policy_ns(), record.policy);
  if (usage == nullptr) return;
  PolicyState& state = state_of(*usage);
  if (move.failure.empty()) return void(state.failures = 0);
  ++state.failures_by_pod[record.pod_uid];
  state.paused_until = handle_.now() + kFirstPause * (1 << std::min(state.failures++, kMostDoublings));
  handle_.record_event(warning_about(
      *usage->policy(), "MoveFailed", "Rebalancing",
      fmt::format("pod {}/{} was not moved to unit {}: {}", record.ns, record.pod, record.to_unit, move.failure)));
}

}  // namespace berth
