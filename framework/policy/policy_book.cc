#include "framework/policy/policy_book.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <set>

#include "framework/policy/deletion_cost.h"
#include "framework/support/check.h"

namespace berth {

void UnitUse::add(const Pod& pod, int sign) {
  pods += sign;
  if (sign > 0) {
    requests += pod.requests();
  } else {
    requests -= pod.requests();
  }
}

bool UnitUse::is_within(const PolicyUnit& unit) const {
  const auto holds = [&](const auto& cap) {
    return requests.get(cap.first) >= 0 && requests.get(cap.first) <= cap.second;
  };
  return (!unit.max_count || pods <= *unit.max_count) && std::ranges::all_of(unit.max_resources, holds);
}

PolicyBook::PolicyBook(Ptr<ResourcePolicy> policy, std::uint64_t serial)
    : policy_(std::move(policy)), serial_(serial), node_counts_(outside() + 1) {
  BERTH_CHECK(spec().units.size() <= kMaxPolicyUnits);
  std::set<std::int32_t> priorities;
  for (const PolicyUnit& unit : spec().units) priorities.insert(unit.priority);
  for (const PolicyUnit& unit : spec().units)
    bands_.push_back(1 + static_cast<std::int32_t>(std::distance(priorities.begin(), priorities.find(unit.priority))));
  bands_.push_back(kOutsideBand);
}

bool PolicyBook::selects(const PodShape& shape) const {
  return shape.ns == policy_->ns && shape.controller.kind != "DaemonSet" && spec().pod_selector.matches(shape.labels);
}

std::string PolicyBook::group_of(const PodShape& shape) const {
  std::string group;
  for (const std::string& key : spec().match_label_keys) {
    group += group.empty() ? key : ',' + key;
    if (const std::string* value = shape.labels.find(key)) group += '=' + *value;
  }
  return group;
}

bool PolicyBook::counts(const Pod& pod) const {
  if (pod.terminating && spec().ignore_terminating_pods) return false;
  if (!spec().ignore_previous_pods || pod.node_name.empty() || pod.created >= policy_->created) return true;
  const std::string* placed_under = pod.annotations.find(kPlacedUnderAnnotation);
  return placed_under != nullptr && *placed_under == policy_->uid;
}

std::int32_t PolicyBook::promise_cost(const Pod& pod) {
  Member& member = members_.at(pod.uid);
  return member.promised_cost.emplace(deletion_cost(band_of(member.unit), lane_sizes_.at(member.lane) - 1));
}

void PolicyBook::node_changed(const NodeInfo& node, bool existed) {
  if (node.id >= unit_by_node_.size()) unit_by_node_.resize(node.id + 1);
  if (existed) --node_counts_[unit_by_node_[node.id]];
  if (node.node) ++node_counts_[unit_by_node_[node.id] = select_unit(node.labels())];
}

UnitId PolicyBook::select_unit(const Labels& node_labels) const {
  UnitId best = outside();
  for (UnitId unit = 0; unit < outside(); ++unit) {
    if (bands_[unit] > bands_[best] && spec().units[unit].node_selector.matches(node_labels)) best = unit;
  }
  return best;
}

PolicyBook::Groups::iterator PolicyBook::join(const PodShape& shape) {
  const auto group = groups_.try_emplace(group_of(shape)).first;
  group->second.units.resize(outside() + 1);
  ++group->second.users;
  return group;
}

void PolicyBook::leave(Groups::iterator group) {
  if (--group->second.users == 0) groups_.erase(group);
}

void PolicyBook::add(const Pod& pod, const NodeInfo& node) {
  const auto [entry, is_new] =
      members_.try_emplace(HashedView(pod.uid), Member{&pod, join(*pod.shape), unit_of(node.id), counts(pod)});
  BERTH_CHECK(is_new);
  Member& member = entry->second;
  const std::string* zone = node.labels().find(kZoneLabel);
  member.lane = absl::HashOf(member.group->first, pod.shape->controller.uid, band_of(member.unit),
                             zone != nullptr ? std::string_view(*zone) : "");
  if (member.counted) member.group->second.units[member.unit].add(pod, 1);
  if (!pod.terminating) ++lane_sizes_[member.lane];
}

void PolicyBook::remove(const Pod& pod) {
  const Member member = members_.extract(pod.uid).mapped();
  if (member.counted) member.group->second.units[member.unit].add(pod, -1);
  if (!pod.terminating && --lane_sizes_[member.lane] == 0) lane_sizes_.erase(member.lane);
  leave(member.group);
}

void PolicyBook::replace(const Pod& before, const Pod& after, const NodeInfo& node) {
  auto entry = members_.extract(before.uid);
  entry.key() = HashedView(after.uid);
  Member& member = members_.insert(std::move(entry)).position->second;
  member.pod = &after;
  if (member.counted == counts(after)) return;
  remove(before);
  add(after, node);
}

void PolicyBook::count_nominee(const Pod& pod, NodeId node, int sign) {
  const auto group = sign > 0 ? join(*pod.shape) : groups_.find(group_of(*pod.shape));
  group->second.units[unit_of(node)].add(pod, sign);
  if (sign < 0) leave(group);
}

}  // namespace berth
