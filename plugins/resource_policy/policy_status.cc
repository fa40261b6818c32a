#include "plugins/resource_policy/policy_status.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "framework/json/json_text.h"
#include "plugins/resource_policy/policy_decoder.h"
#include "plugins/resource_policy/unit_choices.h"
#include "plugins/resource_policy/waiters.h"

namespace berth {
namespace {

constexpr std::size_t kMaxListedGroups = 100;
constexpr std::size_t kMaxListedFindings = 10;
// Looking for room reads every node, so a policy has only this many searches.
constexpr std::size_t kMaxSearchesForRoom = 16;

using Findings = std::set<std::string>;
using Shapes = absl::flat_hash_set<const PodShape*>;

std::string list_of(const Findings& findings) {
  const std::size_t listed = std::min(findings.size(), kMaxListedFindings);
  const std::string text = absl::StrJoin(findings.begin(), std::next(findings.begin(), std::ptrdiff_t(listed)), ", ");
  return listed < findings.size() ? fmt::format("{} and {} more", text, findings.size() - listed) : text;
}

std::vector<PolicyStatus::Unit> count_units(const PolicyUsage& usage) {
  std::vector<std::map<std::string_view, std::int64_t>> pods(usage.outside() + 1);
  for (const PolicyUsage::Member& member : usage.members()) {
    if (member.counted()) ++pods[member.unit][usage.is_for_fleet() ? std::string_view() : member.group->first];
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
    if (!unit.overflow || group.staying_in(id).pods > unit.overflow->max_count.value_or(INT32_MAX))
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

std::string split_of(const PolicyUsage& usage, std::span<const PolicyStatus::Unit> units) {
  return absl::StrJoin(units, ", ", [&](std::string* out, const PolicyStatus::Unit& unit) {
    *out += fmt::format("{} {}", unit.name, unit.pods);
    if (unit.max_count)
      *out += usage.is_for_fleet() ? fmt::format("/{} each", *unit.max_count) : fmt::format("/{}", *unit.max_count);
    if (unit.max_percent) *out += fmt::format("/{}%", *unit.max_percent);
  });
}

// Calls visit(pod, unit, choices) for each unit that is under its caps for a pod that sits in a lower tier. One pod
// stands for those of its workload and unit.
template <class Visit>
void for_each_higher_unit(const PolicyIndex& index, const PolicyUsage& usage, Time now, Visit&& visit) {
  std::map<std::tuple<std::string_view, std::string_view, UnitId>, const PolicyUsage::Member*> samples;
  for (const PolicyUsage::Member& member : usage.members()) {
    if (member.pod->terminating || usage.order().empty() ||
        usage.tier_of(member.unit) == usage.tier_of(usage.order().front()))
      continue;
    const PolicyUsage::Member*& sample = samples[{member.pod->ns(), member.pod->shape->controller.name, member.unit}];
    if (sample == nullptr || member.uid_hash < sample->uid_hash) sample = &member;
  }
  for (const auto& [key, member] : samples) {
    UnitChoices choices(index, usage, *member->pod, now);
    choices.adjust(*member->pod, member->node, -1);
    for (const UnitId unit : usage.order()) {
      if (usage.tier_of(unit) > usage.tier_of(member->unit) && choices.has_room(unit))
        visit(*member->pod, unit, choices);
    }
  }
}

// Those of them that have a node with enough left.
Findings higher_units_with_room(const PolicyIndex& index, const PolicyUsage& usage, Time now) {
  Findings units;
  std::size_t searches = 0;
  for_each_higher_unit(index, usage, now, [&](const Pod& pod, UnitId unit, const UnitChoices& /*choices*/) {
    const std::string name(usage.name_of(unit));
    if (usage.nodes_in(unit) == 0 || units.contains(name) || ++searches > kMaxSearchesForRoom) return;
    const bool has_node = std::ranges::any_of(index.cluster().slots(), [&](const NodeInfo& node) {
      return node.node && usage.unit_of(node.id) == unit && has_free_resources(node, pod);
    });
    if (has_node) units.insert(name);
  });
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

Findings units_without_priority(const PolicySpec& spec) {
  Findings names;
  for (const PolicyUnit& unit : spec.units) {
    if (!unit.states_priority) names.insert(unit.name);
  }
  return names.size() > 1 ? names : Findings();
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
  status.split = split_of(usage, status.units);
  Shapes shapes;
  for (const PodPtr& pod : pending) shapes.insert(pod->shape.get());
  for (const PolicyUsage::Member& member : usage.members()) shapes.insert(member.pod->shape.get());
  const auto add = [&](std::string type, const char* lead, const Findings& findings) {
    const auto old = std::ranges::find(policy.status.conditions, type, &PolicyStatus::Condition::type);
    const bool holds = !findings.empty();
    const bool lasts = old != policy.status.conditions.end() && old->holds == holds;
    status.conditions.push_back({std::move(type), holds, holds ? lead + list_of(findings) : "",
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
      higher_units_with_room(index, usage, now));
  const std::string scope = policy.is_cluster_wide() ? "any namespace" : "namespace " + policy.ns;
  add("NoPodsSelected", "the policy governs no pod in ", shapes.empty() ? Findings{scope} : Findings());
  add("UnitsWithoutPriority", "the order of the list counts for nothing, so none goes first of ",
      units_without_priority(policy.spec));
  add("UnusedLabelKeys", "no selected pod has the label ", unused_label_keys(policy.spec, shapes));
  add("UnknownResources", "no pod can request, so nothing is capped by: ", unknown_resources(policy.spec));
  add("UnknownFields", "this release ignores ", {policy.unknown_fields.begin(), policy.unknown_fields.end()});
  add("Unreadable", "its pods are held: ", policy.unreadable.empty() ? Findings() : Findings{policy.unreadable});
  return status;
}

bool is_problem(const PolicyStatus::Condition& condition) {
  constexpr std::array<std::string_view, 8> kProblems = {
      "Overlapping",     "UnitsWithoutNodes", "NoPodsSelected", "UnitsWithoutPriority",
      "UnusedLabelKeys", "UnknownResources",  "UnknownFields",  "Unreadable"};
  return condition.holds && std::ranges::count(kProblems, condition.type) != 0;
}

std::string describe_lost_splits(const PolicyIndex& index, const PolicyUsage& usage, Time now) {
  if (!usage.has_caps()) return "";
  Findings lost;
  for_each_higher_unit(index, usage, now, [&](const Pod& pod, UnitId unit, const UnitChoices& choices) {
    const PodShape& shape = *pod.shape;
    if (!usage.splits_at(unit) || index.revisions().is_rolling_out(shape) ||
        desired_replicas(index.cluster(), shape) != usage.find_workload(shape)->active)
      return;
    lost.insert(fmt::format("{} in {} (unit {} has {})", whole_workload_of(shape), shape.ns, usage.name_of(unit),
                            choices.describe_use(unit)));
  });
  return lost.empty() ? "" : "a capped unit could not take pods, which now run in a lower one: " + list_of(lost);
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
  std::vector<std::string> problems;
  for (const PolicyStatus::Condition& each : status.conditions) {
    if (is_problem(each)) problems.push_back(each.type);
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
                        {"problems", absl::StrJoin(problems, ",")},
                        {"units", units},
                        {"conditions", conditions}}}};
  return json_text(patch);
}

}  // namespace berth
