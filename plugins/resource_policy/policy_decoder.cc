#include "plugins/resource_policy/policy_decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "framework/json/selectors.h"
#include "framework/support/input_error.h"

namespace berth {
namespace {

using Paths = std::vector<std::string>;

// A file with another field is refused. A stored policy may come from a later release's CRD, so it is only flagged.
void check_fields(const Field& object, const std::string& names, Paths& unknown) {
  object.allow_only(names);
  object.for_each_member([&](std::string_view key, const Field& value) {
    if ((' ' + names + ' ').find(fmt::format(" {} ", key)) == std::string::npos) unknown.push_back(value.path());
  });
}

LabelSelector required_selector(const Field& selector) {
  if (!selector.present()) selector.reject("must be given; {} selects everything");
  return decode_label_selector(selector);
}

bool boolean_or(const Field& flag, bool fallback) { return flag.present() ? flag.boolean() : fallback; }

std::optional<std::int32_t> optional_count(const Field& count,
                                           std::int32_t most = std::numeric_limits<std::int32_t>::max()) {
  return count.present() ? std::optional(count.int32(0, 0, most)) : std::nullopt;
}

std::optional<Duration> optional_duration(const Field& text) {
  if (!text.present()) return std::nullopt;
  const std::optional<Duration> duration = parse_duration(text.view());
  if (!duration) text.reject("must be a duration such as 90s or 5m");
  return duration;
}

void decode_resource_caps(const Field& caps, PolicyUnit& unit) {
  std::string plausible;
  caps.for_each_member([&](std::string_view name, const Field& cap) {
    if (cap.present()) unit.max_resources.emplace_back(name, to_amount(name, cap.quantity()));
    if (is_resource_name(name)) plausible += fmt::format("{} ", name);
  });
  caps.expect_only(plausible);
  std::ranges::sort(unit.max_resources);
}

PolicyUnit::Overflow decode_overflow(const Field& overflow, const PolicyUnit& unit, Paths& unknown) {
  check_fields(overflow, "after maxCount", unknown);
  const PolicyUnit::Overflow decoded{optional_duration(overflow["after"]).value_or(Duration()),
                                     optional_count(overflow["maxCount"])};
  if (decoded.max_count && unit.max_count && *decoded.max_count < *unit.max_count)
    overflow["maxCount"].reject("is the unit's total with overflow, so it cannot be below the unit's maxCount");
  return decoded;
}

PolicyUnit decode_unit(const Field& unit, Paths& unknown) {
  check_fields(unit,
               "name nodeSelector priority maxCount maxPercent maxResources fallbackAfter overflow requestCapacity",
               unknown);
  PolicyUnit decoded{.name = unit["name"].required_text(),
                     .node_selector = required_selector(unit["nodeSelector"]),
                     .priority = unit["priority"].int32(0, 0),
                     .max_count = optional_count(unit["maxCount"]),
                     .fallback_after = optional_duration(unit["fallbackAfter"]),
                     .max_percent = optional_count(unit["maxPercent"], 100),
                     .requests_capacity = unit["requestCapacity"].boolean(),
                     .states_priority = unit["priority"].present()};
  if (decoded.name.size() > 63) unit["name"].reject("must have at most 63 characters");
  decode_resource_caps(unit["maxResources"], decoded);
  if (unit["overflow"].present()) decoded.overflow = decode_overflow(unit["overflow"], decoded, unknown);
  return decoded;
}

std::vector<PolicyUnit> decode_units(const Field& list, Paths& unknown) {
  std::vector<PolicyUnit> units;
  list.for_each([&](const Field& unit) {
    if (units.size() == kMaxPolicyUnits) unit.reject(fmt::format("a policy has at most {} units", kMaxPolicyUnits));
    PolicyUnit decoded = decode_unit(unit, unknown);
    if (std::ranges::count(units, decoded.name, &PolicyUnit::name) != 0)
      unit["name"].reject("another unit is called \"" + decoded.name + "\"");
    units.push_back(std::move(decoded));
  });
  if (units.empty()) list.reject("must list at least one unit");
  return units;
}

PolicySpec::Rebalance decode_rebalance(const Field& rebalance, Paths& unknown) {
  check_fields(rebalance, "maxUnavailable minAge", unknown);
  const PolicySpec::Rebalance defaults;
  return {rebalance["maxUnavailable"].int32(defaults.max_unavailable, 1),
          optional_duration(rebalance["minAge"]).value_or(defaults.min_age)};
}

void decode_match_policy(const Field& match, PolicySpec& spec, Paths& unknown) {
  check_fields(match, "ignoreTerminatingPod ignorePreviousPod waitForTerminating", unknown);
  const Field waits = match["waitForTerminating"];
  // Whether to wait for terminating pods is a question only if they count.
  spec.ignore_terminating_pods = boolean_or(match["ignoreTerminatingPod"], !waits.present());
  spec.ignore_previous_pods = match["ignorePreviousPod"].boolean();
  spec.waits_for_terminating = waits.boolean();
  spec.keeps_split = boolean_or(waits, true);
}

// If no unit is named as one that may grow, all may that do not say otherwise.
void choose_growing_units(const Field& units, PolicySpec& spec) {
  spec.names_growing_units = std::ranges::any_of(spec.units, &PolicyUnit::requests_capacity);
  auto decoded = spec.units.begin();
  units.for_each([&](const Field& unit) {
    (decoded++)->requests_capacity = boolean_or(unit["requestCapacity"], !spec.names_growing_units);
  });
}

// A status that cannot be read counts as empty, since it is about to be replaced.
PolicyStatus decode_policy_status(const Field& status) try {
  PolicyStatus decoded{status["observedGeneration"].int64(), status["pendingPods"].int64(), status["split"].text()};
  status["units"].for_each([&](const Field& unit) {
    PolicyStatus::Unit& added = decoded.units.emplace_back(PolicyStatus::Unit{unit["name"].text(),
                                                                              unit["pods"].int64(),
                                                                              optional_count(unit["maxCount"]),
                                                                              unit["nodes"].int64(),
                                                                              {},
                                                                              optional_count(unit["maxPercent"]),
                                                                              unit["overflowPods"].int64(),
                                                                              unit["waitingPods"].int64()});
    unit["groups"].for_each(
        [&](const Field& group) { added.groups.emplace_back(group["labels"].text(), group["pods"].int64()); });
  });
  status["conditions"].for_each([&](const Field& each) {
    decoded.conditions.push_back({each["type"].text(), each["status"].view() == "True", each["message"].text(),
                                  each["lastTransitionTime"].time({})});
  });
  return decoded;
} catch (const InputError&) {
  return {};
}

}  // namespace

bool is_resource_name(std::string_view name) {
  // These prefixes belong to a ResourceQuota's names.
  if (name.starts_with("requests.") || name.starts_with("limits.") || name.starts_with("count/")) return false;
  return name == kCpu || name == kMemory || name == kEphemeralStorage || name == kPods ||
         name.starts_with("hugepages-") || name.find('/') != std::string_view::npos;
}

void decode_policy(const Field& object, ResourcePolicy& policy) {
  policy.status = decode_policy_status(object["status"]);
  const Field spec = object["spec"];
  Paths& unknown = policy.unknown_fields;
  policy.spec.precedence = std::numeric_limits<std::int32_t>::max();
  if (policy.is_cluster_wide()) policy.spec.namespace_selector = LabelSelector::nothing();
  const std::string fields =
      "podSelector strategy matchLabelKeys matchPolicy forceMaxNum units precedence preemption rebalance "
      "perWorkload guardNodes";
  check_fields(spec, policy.is_cluster_wide() ? fields + " namespaceSelector" : fields, unknown);
  policy.spec.pod_selector = required_selector(spec["podSelector"]);
  if (policy.is_cluster_wide()) policy.spec.namespace_selector = required_selector(spec["namespaceSelector"]);
  policy.spec.precedence = spec["precedence"].int32();
  PolicySpec whole = policy.spec;
  whole.required = spec["strategy"].choice({"required", "prefer"}, 0) == 0;
  whole.match_label_keys = spec["matchLabelKeys"].texts();
  whole.force_max_num = spec["forceMaxNum"].boolean();
  whole.units = decode_units(spec["units"], unknown);
  whole.preempts_before_next_unit = spec["preemption"].choice({"AfterAllUnits", "BeforeNextUnit"}, 0) == 1;
  whole.caps_each_workload = spec["perWorkload"].boolean();
  whole.guards_nodes = boolean_or(spec["guardNodes"], true);
  decode_match_policy(spec["matchPolicy"], whole, unknown);
  choose_growing_units(spec["units"], whole);
  if (spec["rebalance"].present()) whole.rebalance = decode_rebalance(spec["rebalance"], unknown);
  policy.spec = std::move(whole);
}

}  // namespace berth
