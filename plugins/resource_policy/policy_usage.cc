#include "plugins/resource_policy/policy_usage.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <set>

#include "framework/support/check.h"
#include "plugins/resource_policy/deletion_cost.h"

namespace berth {
namespace {

template <class Workload>
std::optional<std::int64_t> replicas_of(const Cluster& cluster, const PodShape& shape) {
  const Ptr<Workload> workload = cluster.get<Workload>(shape.ns, shape.controller.name);
  return workload ? std::optional<std::int64_t>(workload->replicas) : std::nullopt;
}

const PodCount* find_count(const PolicyUsage::Counts& counts, const std::string& key) {
  const auto found = counts.find(key);
  return found != counts.end() ? &found->second : nullptr;
}

void leave_count(PolicyUsage::Counts& counts, PolicyUsage::Counts::iterator count) {
  if (--count->second.users == 0) counts.erase(count);
}

}  // namespace

void UnitUse::add(const Pod& pod, int sign) {
  pods += sign;
  sign > 0 ? requests += pod.requests() : requests -= pod.requests();
}

void UnitUse::add(const UnitUse& other, int sign) {
  pods += sign * other.pods;
  sign > 0 ? requests += other.requests : requests -= other.requests;
}

bool UnitUse::is_within(const PolicyUnit& unit) const {
  const auto holds = [&](const auto& cap) {
    return requests.get(cap.first) >= 0 && requests.get(cap.first) <= cap.second;
  };
  return (!unit.max_count || pods <= *unit.max_count) && std::ranges::all_of(unit.max_resources, holds);
}

std::string workload_of(const PodShape& shape) { return shape.controller.kind + '/' + shape.controller.name; }

std::optional<std::int64_t> desired_replicas(const Cluster& cluster, const PodShape& shape) {
  const ControllerRef& owner = shape.controller;
  // Other API groups have kinds of these names too.
  if (owner.api_version != "apps/v1" && owner.api_version != "v1") return std::nullopt;
  if (owner.kind == "ReplicaSet") return replicas_of<ReplicaSet>(cluster, shape);
  if (owner.kind == "StatefulSet") return replicas_of<StatefulSet>(cluster, shape);
  if (owner.kind == "ReplicationController") return replicas_of<ReplicationController>(cluster, shape);
  return std::nullopt;
}

PolicyUsage::PolicyUsage(Ptr<ResourcePolicy> policy, std::vector<LabelSelector> overriding, std::uint64_t serial)
    : policy_(std::move(policy)),
      overriding_(std::move(overriding)),
      serial_(serial),
      times_waits_(spec().waits_for_terminating),
      node_counts_(outside() + 1) {
  BERTH_CHECK(spec().units.size() <= kMaxPolicyUnits);
  std::set<std::int32_t> priorities;
  for (const PolicyUnit& unit : spec().units) priorities.insert(unit.priority);
  for (const PolicyUnit& unit : spec().units) {
    order_.push_back(static_cast<UnitId>(tiers_.size()));
    tiers_.push_back(1 + static_cast<std::int32_t>(std::distance(priorities.begin(), priorities.find(unit.priority))));
    has_percentages_ |= unit.max_percent.has_value();
    times_waits_ |= unit.overflow.has_value();
  }
  tiers_.push_back(kOutsideTier);
  std::ranges::stable_sort(order_, std::greater<>(), [&](UnitId unit) { return tiers_[unit]; });
}

const PolicyUsage::Member* PolicyUsage::find_member(std::string_view uid) const {
  const auto found = place_by_uid_.find(uid);
  return found != place_by_uid_.end() ? &members_[found->second] : nullptr;
}

const PodCount* PolicyUsage::find_group(const PodShape& shape) const { return find_count(groups_, group_of(shape)); }

const PodCount* PolicyUsage::find_workload(const PodShape& shape) const {
  return has_percentages_ ? find_count(workloads_, workload_of(shape)) : nullptr;
}

bool PolicyUsage::selects(const PodShape& shape) const {
  return shape.ns == policy_->ns && shape.controller.kind != "DaemonSet" && spec().pod_selector.matches(shape.labels) &&
         std::ranges::none_of(overriding_, [&](const LabelSelector& other) { return other.matches(shape.labels); });
}

std::string PolicyUsage::group_of(const PodShape& shape) const {
  std::string group;
  for (const std::string& key : spec().match_label_keys) {
    group += group.empty() ? key : ',' + key;
    if (const std::string* value = shape.labels.find(key)) group += '=' + *value;
  }
  return group;
}

bool PolicyUsage::counts(const Pod& pod) const {
  if (pod.terminating && spec().ignore_terminating_pods) return false;
  if (!spec().ignore_previous_pods || pod.node_name.empty() || pod.created >= policy_->created) return true;
  const std::string* placed_under = pod.annotations.find(kPlacedUnderAnnotation);
  return placed_under != nullptr && *placed_under == policy_->uid;
}

// The member's place in a workload that grows with every percentage filled. For the usual policy, with a percentage in
// its highest unit, this is the place that rank_for_scale_down gives it.
std::size_t PolicyUsage::shared_place(const Member& member) const {
  const PodCount& workload = *find_workload(*member.pod->shape);
  const auto living_in = [&](UnitId unit) { return workload.units[unit].pods - workload.terminating[unit].pods; };
  if (const std::int32_t percent = spec().units[member.unit].max_percent.value_or(0); percent > 0)
    return std::max<std::int64_t>(living_in(member.unit) - 1, 0) * 100 / percent;
  std::int64_t others = 0;
  for (const UnitId unit : order_) others += spec().units[unit].max_percent ? 0 : living_in(unit);
  // Searches for the fewest replicas that leave that many to the units without a percentage.
  std::int64_t fewest = 1;
  for (std::int64_t most = kLevelWidth; fewest < most;) {
    const std::int64_t replicas = (fewest + most) / 2;
    std::int64_t left = replicas;
    for (const PolicyUnit& unit : spec().units) {
      if (unit.max_percent)
        left -= std::min<std::int64_t>(unit.share_of(replicas), unit.max_count.value_or(kLevelWidth));
    }
    left >= others ? most = replicas : fewest = replicas + 1;
  }
  return fewest - 1;
}

std::int32_t PolicyUsage::note_reserved(const Pod& pod, bool overflows) {
  Member& member = members_[place_by_uid_.at(pod.uid)];
  member.overflows = overflows;
  if (has_percentages_ && !overflows && member.unit != outside())
    return member.cost.emplace(deletion_cost(kSharedLevel, shared_place(member)));
  const std::int32_t level = overflows ? kOverCapLevel : tier_of(member.unit);
  return member.cost.emplace(deletion_cost(level, cohort_sizes_.at(cohort_of(member)) - 1));
}

void PolicyUsage::node_changed(const NodeInfo& node, bool existed) {
  if (node.id >= unit_by_node_.size()) unit_by_node_.resize(node.id + 1);
  if (existed) --node_counts_[unit_by_node_[node.id]];
  if (node.node) ++node_counts_[unit_by_node_[node.id] = select_unit(node.labels())];
}

UnitId PolicyUsage::select_unit(const Labels& node_labels) const {
  for (const UnitId unit : order_) {
    if (spec().units[unit].node_selector.matches(node_labels)) return unit;
  }
  return outside();
}

PolicyUsage::Counts::iterator PolicyUsage::join(Counts& counts, std::string key) const {
  const auto [count, is_new] = counts.try_emplace(std::move(key));
  if (is_new) count->second.units = count->second.terminating = std::vector<UnitUse>(outside() + 1);
  ++count->second.users;
  return count;
}

void PolicyUsage::count_member(const Member& member, int sign) {
  const Pod& pod = *member.pod;
  const auto count_in = [&](PodCount& count) {
    if (!member.counted) return;
    count.units[member.unit].add(pod, sign);
    if (pod.terminating) return count.terminating[member.unit].add(pod, sign);
    count.active += sign;
  };
  count_in(member.group->second);
  if (!has_percentages_) return;
  const auto workload = sign > 0 ? join(workloads_, workload_of(*pod.shape)) : workloads_.find(workload_of(*pod.shape));
  count_in(workload->second);
  if (sign < 0) leave_count(workloads_, workload);
}

void PolicyUsage::add(const Pod& pod, NodeId node, std::size_t zone_hash) {
  const bool is_new = place_by_uid_.try_emplace(pod.uid, members_.size()).second;
  BERTH_CHECK(is_new);
  lowest_priority_ = std::min(lowest_priority_, pod.priority());
  Member& member = members_.emplace_back(Member{&pod, join(groups_, group_of(*pod.shape)), unit_of(node), counts(pod)});
  member.terminating = pod.terminating;
  member.node = node;
  if (!pod.node_name.empty()) member.cost = own_cost(pod);
  member.shape = pod.shape.get();
  member.created = pod.created;
  member.uid_hash = std::hash<std::string>()(pod.uid);
  member.zone_hash = zone_hash;
  member.lineage = absl::HashOf(member.group->first, pod.shape->controller.uid, member.zone_hash);
  count_member(member, 1);
  if (!pod.terminating) ++cohort_sizes_[cohort_of(member)];
}

void PolicyUsage::remove(const Pod& pod) {
  const std::size_t place = place_by_uid_.extract(pod.uid).mapped();
  Member member = std::exchange(members_[place], Member(members_.back()));
  members_.pop_back();
  if (place < members_.size()) place_by_uid_.at(members_[place].pod->uid) = place;
  member.pod = &pod;
  count_member(member, -1);
  if (!pod.terminating && --cohort_sizes_[cohort_of(member)] == 0) cohort_sizes_.erase(cohort_of(member));
  leave_count(groups_, member.group);
}

void PolicyUsage::replace(const Pod& before, const Pod& after, NodeId node) {
  const std::size_t place = place_by_uid_.extract(before.uid).mapped();
  place_by_uid_.emplace(after.uid, place);
  Member& member = members_[place];
  member.pod = &after;
  member.shape = after.shape.get();
  if (!after.node_name.empty()) member.cost = own_cost(after);
  if (member.counted == counts(after)) return;
  const std::size_t zone_hash = member.zone_hash;
  remove(before);
  add(after, node, zone_hash);
}

void PolicyUsage::count_nominee(const Pod& pod, NodeId node, int sign) {
  const auto count_in = [&](Counts& counts, const std::string& key) {
    const auto count = sign > 0 ? join(counts, key) : counts.find(key);
    count->second.units[unit_of(node)].add(pod, sign);
    if (sign < 0) leave_count(counts, count);
  };
  count_in(groups_, group_of(*pod.shape));
  if (has_percentages_) count_in(workloads_, workload_of(*pod.shape));
}

}  // namespace berth
