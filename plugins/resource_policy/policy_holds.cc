#include "plugins/resource_policy/policy_holds.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

namespace berth {
namespace {

// By resource. Every resource that the pod requests has an entry.
std::map<std::string, std::int64_t> limits_in(const PolicyUsage& usage, UnitId id, const Resources& taken,
                                              bool may_overflow) {
  std::map<std::string, std::int64_t> limits;
  taken.for_each([&](std::string_view name, std::int64_t /*amount*/) { limits.emplace(name, kNoLimit); });
  std::int64_t& max_pods = limits.try_emplace(std::string(kPods), kNoLimit).first->second;
  if (id == usage.outside()) {
    if (usage.spec().required) max_pods = 0;
    return limits;
  }
  const PolicyUnit& unit = usage.spec().units[id];
  for (const auto& [name, cap] : unit.max_resources) limits[name] = may_overflow ? kNoLimit : cap;
  if (const auto count = may_overflow ? unit.overflow->max_count : unit.max_count)
    max_pods = std::min<std::int64_t>(max_pods, *count);
  return limits;
}

}  // namespace

const Holds& PolicyHolds::holds_in(const PolicyUsage& usage, const Pod& pod, const NodeInfo& node) {
  const UnitId id = usage.unit_of(node.id);
  HoldsOfShape& kept = kept_[pod.shape.get()];
  if (!kept.shape) kept.shape = pod.shape;
  const PolicyUnit* unit = id != usage.outside() ? &usage.spec().units[id] : nullptr;
  const PolicyUsage::Member* member = unit != nullptr && unit->overflow ? usage.find_member(pod.uid) : nullptr;
  const bool may_overflow = member != nullptr && member->overflows;
  Holds& holds = kept.holds[{usage.serial(), id, may_overflow}];
  const bool has_share = unit != nullptr && unit->max_percent;
  // Like pods may have unlike claims.
  if (usage.may_cap_devices()) holds.clear();
  if (holds.empty()) {
    const Resources taken = usage.taken_by(pod, &node);
    const std::string policy = usage.policy()->key();
    for (const auto& [name, limit] : limits_in(usage, id, taken, may_overflow)) {
      holds.push_back({fmt::format("{} {} {} {}", policy, usage.group_of(*pod.shape), name, usage.name_of(id)),
                       name == kPods ? 1 : taken.get(name), limit});
    }
    if (has_share) holds.push_back({fmt::format("{} {}/{}", policy, usage.workload_key(*pod.shape), unit->name), 1});
  }
  if (has_share && !may_overflow) {
    const PodCount* workload = usage.find_workload(*pod.shape);
    const std::int64_t desired = desired_replicas(index_.cluster(), *pod.shape).value_or(0);
    holds.back().limit = unit->share_of(std::max(desired, workload != nullptr ? workload->active : 1));
  }
  return holds;
}

std::span<const Hold> PolicyHolds::holds_of(const Pod& pod, const NodeInfo& node) {
  const PolicyIndex::Usages usages = index_.governing(pod);
  joined_.clear();
  for (const PolicyUsage* usage : usages) {
    if (!is_counted(usage->standing_of(pod, *node.node))) continue;
    const Holds& holds = holds_in(*usage, pod, node);
    if (usages.size() == 1) return holds;
    joined_.insert(joined_.end(), holds.begin(), holds.end());
  }
  return joined_;
}

std::optional<PodsOnNodes> PolicyHolds::possible_holders() const {
  PodsOnNodes pods;
  index_.for_each([&](const PolicyUsage& usage) {
    for (const PolicyUsage::Member& member : usage.members()) pods.emplace_back(member.node, member.pod);
  });
  return pods;
}

std::string PolicyHolds::contends_for(const Pod& pod) const {
  const PolicyIndex::Usages usages = index_.governing(pod);
  return usages.empty() ? "" : usages.front()->policy()->key() + usages.front()->group_of(*pod.shape);
}

void PolicyHolds::policies_changed() {
  kept_ = RecentCache<const PodShape*, HoldsOfShape>(kKeptShapes);
  recount();
}

}  // namespace berth
