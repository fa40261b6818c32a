#include "plugins/resource_policy/policy_usage.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "framework/support/check.h"
#include "plugins/resource_policy/deletion_cost.h"

namespace berth {
namespace {

std::vector<UnitId> highest_first(const PolicySpec& spec) {
  std::vector<UnitId> order(spec.units.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](UnitId unit) { return spec.units[unit].priority; });
  return order;
}

const PodCount* find_count(const PolicyUsage::Counts& counts, const std::string& key) {
  const auto found = counts.find(key);
  return found != counts.end() ? &found->second : nullptr;
}

void leave_count(PolicyUsage::Counts& counts, PolicyUsage::Counts::iterator count) {
  if (--count->second.users == 0) counts.erase(count);
}

}  // namespace

void UnitUse::add(const Resources& of_pod, int sign) {
  pods += sign;
  sign > 0 ? requests += of_pod : requests -= of_pod;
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

void PodCount::add(const Resources& of_pod, UnitId unit, Standing standing, int sign) {
  if (is_counted(standing)) units[unit].add(of_pod, sign);
  if (standing == Standing::kStays) active += sign;
  if (standing == Standing::kTerminates) terminating[unit].add(of_pod, sign);
  if (standing == Standing::kVacates) vacating[unit] += sign;
}

UnitUse PodCount::staying_in(UnitId unit) const {
  UnitUse use = units[unit];
  use.add(terminating[unit], -1);
  return use;
}

std::vector<LabelSelector> PolicyUsage::selectors_in_order(const PolicySpec& spec) {
  std::vector<LabelSelector> selectors;
  for (const UnitId unit : highest_first(spec)) selectors.push_back(spec.units[unit].node_selector);
  return selectors;
}

PolicyUsage::PolicyUsage(Ptr<ResourcePolicy> policy, std::shared_ptr<const NodeUnits> nodes, const Room& room,
                         std::uint64_t serial)
    : policy_(std::move(policy)),
      nodes_(std::move(nodes)),
      room_(room),
      serial_(serial),
      times_waits_(spec().waits_for_terminating),
      order_(highest_first(spec())) {
  BERTH_CHECK(spec().units.size() <= kMaxPolicyUnits);
  std::set<std::int32_t> priorities;
  for (const PolicyUnit& unit : spec().units) priorities.insert(unit.priority);
  for (const PolicyUnit& unit : spec().units) {
    tiers_.push_back(1 + static_cast<std::int32_t>(std::distance(priorities.begin(), priorities.find(unit.priority))));
    has_caps_ |= unit.has_caps();
    for (const auto& [name, cap] : unit.max_resources) may_cap_devices_ |= name.find('/') != std::string::npos;
    has_percentages_ |= unit.max_percent.has_value();
    times_waits_ |= unit.overflow.has_value();
  }
  tiers_.push_back(kOutsideTier);
}

bool PolicyUsage::splits_at(UnitId unit) const {
  return unit != outside() && spec().units[unit].has_caps() && (tier_of(unit) > 1 || !spec().required);
}

std::size_t PolicyUsage::nodes_in(UnitId unit) const {
  return nodes_->nodes_at(std::ranges::find(order_, unit) - order_.begin());
}

const PolicyUsage::Member* PolicyUsage::find_member(const std::string& uid) const {
  const auto found = place_by_uid_.find(uid);
  return found != place_by_uid_.end() ? &members_[found->second] : nullptr;
}

const PodCount* PolicyUsage::find_group(const PodShape& shape) const { return find_count(groups_, group_of(shape)); }

const PodCount* PolicyUsage::find_workload(const PodShape& shape) const {
  return has_caps_ ? find_count(workloads_, workload_key(shape)) : nullptr;
}

const PodCount* PolicyUsage::find_sibling(const PodShape& shape, const std::string& set_name) const {
  const PodCount* set = find_count(workloads_, in_namespace(shape, "ReplicaSet/" + set_name));
  return set != nullptr && set->group_hash == absl::HashOf(group_of(shape)) ? set : nullptr;
}

std::string PolicyUsage::in_namespace(const PodShape& shape, std::string name) const {
  return policy_->is_cluster_wide() ? shape.ns + '/' + name : std::move(name);
}

std::string PolicyUsage::group_of(const PodShape& shape) const {
  std::string group = policy_->is_cluster_wide() ? shape.ns : "";
  const auto append = [&](const std::string& part) { group += group.empty() ? part : ',' + part; };
  if (spec().caps_each_workload) append(whole_workload_of(shape));
  for (const std::string& key : spec().match_label_keys) {
    append(key);
    if (const std::string* value = shape.labels.find(key)) group += '=' + *value;
  }
  return group;
}

Standing PolicyUsage::standing_of(const Pod& pod, const Node& node) const {
  if (spec().ignore_previous_pods && !pod.node_name.empty() && pod.created < policy_->created) {
    const std::string* placed_under = pod.annotations.find(kPlacedUnderAnnotation);
    if (placed_under == nullptr || *placed_under != policy_->uid) return Standing::kIgnored;
  }
  if (!pod.terminating) return Standing::kStays;
  if (is_dead(node)) return Standing::kIgnored;
  if (!spec().ignore_terminating_pods) return Standing::kTerminates;
  return is_closed(node) ? Standing::kIgnored : Standing::kVacates;
}

// The member's place in a workload that grows with every percentage filled. For the usual policy, with a percentage in
// its highest unit, this is the place that rank_for_scale_down gives it.
std::size_t PolicyUsage::shared_place(const Member& member) const {
  const PodCount& workload = *find_workload(*member.pod->shape);
  const auto living_in = [&](UnitId unit) { return workload.staying_in(unit).pods; };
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

std::int32_t PolicyUsage::note_reserved(const Pod& pod, bool overflows, Time now) {
  Member& member = members_[place_by_uid_.at(pod.uid)];
  if (has_caps_) workloads_.at(workload_key(*pod.shape)).last_placed = now;
  member.overflows = overflows;
  if (has_percentages_ && !overflows && member.unit != outside())
    return member.cost.emplace(deletion_cost(kSharedLevel, shared_place(member)));
  const std::int32_t level = overflows ? kOverCapLevel : tier_of(member.unit);
  return member.cost.emplace(deletion_cost(level, cohort_sizes_.at(cohort_of(member)) - 1));
}

PolicyUsage::Counts::iterator PolicyUsage::join(Counts& counts, std::string key) const {
  const auto count = counts.try_emplace(std::move(key), outside() + 1).first;
  ++count->second.users;
  return count;
}

void PolicyUsage::count(const Pod& pod, const Resources& taken, Counts::iterator group, UnitId unit, Standing standing,
                        int sign) {
  group->second.add(taken, unit, standing, sign);
  group->second.version = ++version_;
  if (!has_caps_) return;
  std::string key = workload_key(*pod.shape);
  const auto entry = sign > 0 ? join(workloads_, std::move(key)) : workloads_.find(key);
  PodCount& workload = entry->second;
  workload.add(taken, unit, standing, sign);
  if (sign < 0) return leave_count(workloads_, entry);
  if (workload.users == 1) workload.group_hash = absl::HashOf(group->first);
  workload.last_placed = std::max(workload.last_placed, pod.created);
}

void PolicyUsage::add(const Pod& pod, const NodeInfo& node) {
  const bool is_new = place_by_uid_.try_emplace(pod.uid, members_.size()).second;
  BERTH_CHECK(is_new);
  lowest_priority_ = std::min(lowest_priority_, pod.priority());
  Member& member = members_.emplace_back(Member{&pod, join(groups_, group_of(*pod.shape)), node.id, unit_of(node.id),
                                                standing_of(pod, *node.node), taken_by(pod, &node)});
  if (!pod.node_name.empty()) member.cost = own_cost(pod);
  member.uid_hash = std::hash<std::string>()(pod.uid);
  if (const std::string* zone = node.labels().find(kZoneLabel)) member.zone_hash = absl::HashOf(*zone);
  member.lineage = absl::HashOf(member.group->first, pod.shape->controller.uid, member.zone_hash);
  count(pod, member.taken, member.group, member.unit, member.standing, 1);
  if (!pod.terminating) ++cohort_sizes_[cohort_of(member)];
}

void PolicyUsage::remove(const Pod& pod) {
  const std::size_t place = place_by_uid_.extract(pod.uid).mapped();
  const Member member = std::exchange(members_[place], Member(members_.back()));
  members_.pop_back();
  if (place < members_.size()) place_by_uid_.at(members_[place].pod->uid) = place;
  count(pod, member.taken, member.group, member.unit, member.standing, -1);
  if (!pod.terminating && --cohort_sizes_[cohort_of(member)] == 0) cohort_sizes_.erase(cohort_of(member));
  leave_count(groups_, member.group);
}

void PolicyUsage::replace(const Pod& before, const Pod& after, const NodeInfo& node) {
  Member& member = members_[place_by_uid_.at(after.uid)];
  member.pod = &after;
  member.group->second.version = ++version_;
  if (!after.node_name.empty()) member.cost = own_cost(after);
  if (member.standing == standing_of(after, *node.node)) return;
  remove(before);
  add(after, node);
}

void PolicyUsage::controller_changed(const PodShape& shape) { groups_.at(group_of(shape)).version = ++version_; }

void PolicyUsage::recount(const Pod& pod, const NodeInfo& node) {
  Member& member = members_[place_by_uid_.at(pod.uid)];
  const Resources before = std::exchange(member.taken, taken_by(pod, &node));
  count(pod, member.taken, member.group, member.unit, member.standing, 1);
  count(pod, before, member.group, member.unit, member.standing, -1);
}

void PolicyUsage::add_guest(const Pod& pod, const Guest& guest) {
  CountedGuest& added =
      guests_[&pod] = {taken_by(pod), join(groups_, group_of(*pod.shape)), unit_at(nodes_->place_of(*guest.node))};
  // The pods of a deleted Node are soon deleted too, so their places are worth waiting for.
  if (!guest.is_nominee)
    added.standing = is_counted(standing_of(pod, *guest.node)) ? Standing::kTerminates : Standing::kIgnored;
  count(pod, added.taken, added.group, added.unit, added.standing, 1);
}

void PolicyUsage::remove_guest(const Pod& pod) {
  const CountedGuest guest = std::move(guests_.extract(&pod).mapped());
  count(pod, guest.taken, guest.group, guest.unit, guest.standing, -1);
  leave_count(groups_, guest.group);
}

void PolicyUsage::leave_out_guest(const Pod& pod, PodCount& count) const {
  if (const auto guest = guests_.find(&pod); guest != guests_.end())
    count.add(guest->second.taken, guest->second.unit, guest->second.standing, -1);
}

}  // namespace berth
