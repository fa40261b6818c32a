#include "plugins/resource_policy/policy_status.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "plugins/resource_policy/policy_decoder.h"
#include "plugins/resource_policy/unit_choices.h"
#include "plugins/resource_policy/waiters.h"

namespace berth {
namespace {

constexpr std::size_t kMaxListedGroups = 100;
// Looking for room reads every node, so only this many workloads of a policy are looked at.
constexpr std::size_t kMaxWorkloadsChecked = 16;

using Findings = std::set<std::string>;
using Shapes = absl::flat_hash_set<const PodShape*>;

std::vector<PolicyStatus::Unit> count_units(const PolicyUsage& usage) {
  std::vector<std::map<std::string_view, std::int64_t>> pods(usage.outside() + 1);
  for (const PolicyUsage::Member& member : usage.members()) {
    if (member.counted) ++pods[member.unit][member.group->first];
  }
  std::vector<PolicyStatus::Unit> units;
  for (UnitId id = 0; id < usage.outside(); ++id) {
    const PolicyUnit& spec = usage.spec().units[id];
    PolicyStatus::Unit& unit = units.emplace_back(PolicyStatus::Unit{
        spec.name, 0, spec.max_count, static_cast<std::int64_t>(usage.nodes_in(id)), {}, spec.max_percent});
    for (const auto& [group, count] : pods[id]) {
      unit.pods += count;
      if (!group.empty() && unit.groups.size() < kMaxListedGroups) unit.groups.emplace_back(group, count);
    }
  }
  return units;
}

// Counts the pods in overflow, and returns the units that have more pods than even their overflow allows.
Findings count_overflow(const PolicyUsage& usage, std::span<const PodRank> ranks, PolicyStatus& status) {
  Findings above;
  for (const PodRank& rank : ranks) {
    if (!rank.is_over_cap) continue;
    const UnitId id = rank.member->unit;
    const PolicyUnit& unit = usage.spec().units[id];
    const PodCount& group = rank.member->group->second;
    if (unit.overflow) ++status.units[id].overflow_pods;
    if (!unit.overflow ||
        group.units[id].pods - group.terminating[id].pods > unit.overflow->max_count.value_or(INT32_MAX))
      above.insert(unit.name);
  }
  return above;
}

Findings count_waiters(const PolicyUsage& usage, std::span<const Waiter> waiters, PolicyStatus& status) {
  std::map<UnitId, std::int64_t> counts;
  for (const Waiter& waiter : waiters) ++counts[waiter.unit];
  Findings findings;
  for (const auto& [unit, count] : counts) {
    if (unit != usage.outside()) status.units[unit].waiting_pods = count;
    findings.insert(unit != usage.outside() ? fmt::format("{} for a node in {}", count, usage.name_of(unit))
                                            : fmt::format("{} that no unit may take", count));
  }
  return findings;
}

std::string split_of(std::span<const PolicyStatus::Unit> units) {
  return absl::StrJoin(units, ", ", [](std::string* out, const PolicyStatus::Unit& unit) {
    *out += fmt::format("{} {}", unit.name, unit.pods);
    if (unit.max_count) *out += fmt::format("/{}", *unit.max_count);
    if (unit.max_percent) *out += fmt::format("/{}%", *unit.max_percent);
  });
}

bool has_free_resources(const NodeInfo& node, const Pod& pod) {
  bool fits = !node.node->unschedulable;
  pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
    fits &= amount == 0 || amount <= node.node->allocatable.get(name) - node.requested.get(name);
  });
  return fits;
}

// The units that are under their caps, and have a node with enough left, for a pod that sits in a lower tier.
Findings higher_units_with_room(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodRank> ranks,
                                Time now) {
  const Cluster& cluster = index.cluster();
  Findings units;
  std::set<std::pair<std::string_view, UnitId>> checked;
  for (const PodRank& rank : ranks) {
    if (checked.size() == kMaxWorkloadsChecked) break;
    if (!checked.insert({rank.member->shape->controller.name, rank.member->unit}).second) continue;
    const Pod& pod = *rank.member->pod;
    UnitChoices choices(index, usage, pod, now);
    choices.adjust(pod, cluster.find_placed(pod.uid)->node, -1);
    for (const UnitId unit : usage.order()) {
      if (usage.tier_of(unit) <= usage.tier_of(rank.member->unit) || !choices.has_room(unit)) continue;
      const bool has_node = std::ranges::any_of(cluster.slots(), [&](const NodeInfo& node) {
        return node.node && usage.unit_of(node.id) == unit && has_free_resources(node, pod);
      });
      if (has_node) units.emplace(usage.name_of(unit));
    }
  }
  return units;
}

Findings overlapping_policies(const PolicyIndex& index, const PolicyUsage& usage, const Shapes& shapes) {
  Findings names;
  for (const PodShape* shape : shapes) {
    for (const PolicyUsage* other : index.governing(*shape)) {
      if (other != &usage) names.insert(other->policy()->name);
    }
  }
  return names;
}

Findings unused_label_keys(const PolicySpec& spec, const Shapes& shapes) {
  Findings keys;
  for (const std::string& key : spec.match_label_keys) {
    const auto has_key = [&](const PodShape* shape) { return shape->labels.contains(key); };
    if (!shapes.empty() && std::ranges::none_of(shapes, has_key)) keys.insert(key);
  }
  return keys;
}

Findings unknown_resources(const PolicySpec& spec) {
  Findings names;
  for (const PolicyUnit& unit : spec.units) {
    for (const auto& [name, cap] : unit.max_resources) {
      if (!is_resource_name(name)) names.insert(name);
    }
  }
  return names;
}

template <class Test>
Findings units_where(const PolicyStatus& status, Test&& test) {
  Findings names;
  for (const PolicyStatus::Unit& unit : status.units) {
    if (test(unit)) names.insert(unit.name);
  }
  return names;
}

}  // namespace

PolicyStatus status_of(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodRank> ranks,
                       std::span<const PodPtr> pending, Time now) {
  const ResourcePolicy& policy = *usage.policy();
  PolicyStatus status{policy.generation, std::ssize(pending), "", count_units(usage)};
  status.split = split_of(status.units);
  Shapes shapes;
  for (const PodPtr& pod : pending) shapes.insert(pod->shape.get());
  for (const PolicyUsage::Member& member : usage.members()) shapes.insert(member.shape);
  const auto add = [&](std::string type, const char* lead, const Findings& findings) {
    const auto old = std::ranges::find(policy.status.conditions, type, &PolicyStatus::Condition::type);
    const bool holds = !findings.empty();
    const bool lasts = old != policy.status.conditions.end() && old->holds == holds;
    status.conditions.push_back({std::move(type), holds, holds ? lead + absl::StrJoin(findings, ", ") : "",
                                 lasts ? old->since : std::chrono::floor<std::chrono::seconds>(now)});
  };
  add("Overlapping", "some pods are also selected by ", overlapping_policies(index, usage, shapes));
  add("UnitsWithoutNodes", "no node belongs to ",
      units_where(status, [](const auto& unit) { return unit.nodes == 0; }));
  add("UnitsAboveCap", "above the cap: ", count_overflow(usage, ranks, status));
  add("OverflowInUse", "pods have passed the cap of ",
      units_where(status, [](const auto& unit) { return unit.overflow_pods > 0; }));
  add("PodsWaiting", "pods wait: ", count_waiters(usage, assign_waiters(index, usage, pending, now), status));
  add("HigherUnitHasRoom", "pods sit in lower units while there is room in ",
      higher_units_with_room(index, usage, ranks, now));
  add("NoPodsSelected", "the policy governs no pod in namespace ", shapes.empty() ? Findings{policy.ns} : Findings());
  add("UnusedLabelKeys", "no selected pod has the label ", unused_label_keys(policy.spec, shapes));
  add("UnknownResources", "no pod can request, so nothing is capped by: ", unknown_resources(policy.spec));
  add("UnknownFields", "this release ignores ", {policy.unknown_fields.begin(), policy.unknown_fields.end()});
  add("Unreadable", "its pods are held: ", policy.unreadable.empty() ? Findings() : Findings{policy.unreadable});
  return status;
}

std::string status_patch_for(const PolicyStatus& status, Time now) {
  using nlohmann::json;
  json units = json::array();
  json conditions = json::array();
  for (const PolicyStatus::Unit& unit : status.units) {
    json& added = units.emplace_back(json{{"name", unit.name}, {"pods", unit.pods}, {"nodes", unit.nodes}});
    if (unit.max_count) added["maxCount"] = *unit.max_count;
    if (unit.max_percent) added["maxPercent"] = *unit.max_percent;
    if (unit.overflow_pods != 0) added["overflowPods"] = unit.overflow_pods;
    if (unit.waiting_pods != 0) added["waitingPods"] = unit.waiting_pods;
    for (const auto& [labels, pods] : unit.groups) added["groups"].push_back({{"labels", labels}, {"pods", pods}});
  }
  for (const PolicyStatus::Condition& each : status.conditions) {
    conditions.push_back({{"type", each.type},
                          {"status", each.holds ? "True" : "False"},
                          {"reason", each.holds ? "Found" : "NoneFound"},
                          {"message", each.message},
                          {"lastTransitionTime", format_time(each.since)}});
  }
  const json patch = {{"status",
                       {{"observedGeneration", status.observed_generation},
                        {"lastUpdateTime", format_time(now)},
                        {"pendingPods", status.pending_pods},
                        {"split", status.split},
                        {"units", units},
                        {"conditions", conditions}}}};
  return patch.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace berth
