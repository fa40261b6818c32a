#include "plugins/resource_policy/policy_decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/json/selectors.h"

namespace berth {
namespace {

LabelSelector required_selector(const Field& selector) {
  if (!selector.present()) selector.reject("must be given; {} selects everything");
  return decode_label_selector(selector);
}

PolicyUnit decode_unit(const Field& unit) {
  unit.allow_only("name nodeSelector priority maxCount maxResources fallbackAfter");
  PolicyUnit decoded{unit["name"].required_text(), required_selector(unit["nodeSelector"]),
                     unit["priority"].int32(0, 0)};
  if (decoded.name.size() > 63) unit["name"].reject("must have at most 63 characters");
  if (unit["maxCount"].present()) decoded.max_count = unit["maxCount"].int32(0, 0);
  unit["maxResources"].for_each_member([&](std::string_view name, const Field& cap) {
    if (cap.present()) decoded.max_resources.emplace_back(name, to_amount(name, cap.quantity()));
  });
  std::ranges::sort(decoded.max_resources);
  if (const Field wait = unit["fallbackAfter"]; wait.present()) {
    decoded.fallback_after = parse_duration(wait.view());
    if (!decoded.fallback_after) wait.reject("must be a duration such as 90s or 5m");
  }
  return decoded;
}

PolicyStatus decode_policy_status(const Field& status) {
  PolicyStatus decoded{status["observedGeneration"].int64(), status["pendingPods"].int64(), status["split"].text()};
  status["units"].for_each([&](const Field& unit) {
    PolicyStatus::Unit& added = decoded.units.emplace_back(
        PolicyStatus::Unit{unit["name"].text(), unit["pods"].int64(), {}, unit["nodes"].int64()});
    if (unit["maxCount"].present()) added.max_count = unit["maxCount"].int32();
    unit["groups"].for_each(
        [&](const Field& group) { added.groups.emplace_back(group["labels"].text(), group["pods"].int64()); });
  });
  status["conditions"].for_each([&](const Field& each) {
    decoded.conditions.push_back({each["type"].text(), each["status"].view() == "True", each["message"].text(),
                                  each["lastTransitionTime"].time({})});
  });
  return decoded;
}

}  // namespace

void decode_policy(const Field& object, ResourcePolicy& policy) {
  const Field spec = object["spec"];
  spec.allow_only("podSelector strategy matchLabelKeys matchPolicy forceMaxNum units");
  const Field match = spec["matchPolicy"];
  match.allow_only("ignoreTerminatingPod ignorePreviousPod");
  policy.spec = {required_selector(spec["podSelector"]), spec["strategy"].choice({"required", "prefer"}, 0) == 0,
                 spec["matchLabelKeys"].texts(),         match["ignoreTerminatingPod"].boolean(),
                 match["ignorePreviousPod"].boolean(),   spec["forceMaxNum"].boolean()};
  std::vector<PolicyUnit>& units = policy.spec.units;
  spec["units"].for_each([&](const Field& unit) {
    if (units.size() == kMaxPolicyUnits) unit.reject(fmt::format("a policy has at most {} units", kMaxPolicyUnits));
    PolicyUnit decoded = decode_unit(unit);
    if (std::ranges::count(units, decoded.name, &PolicyUnit::name) != 0)
      unit["name"].reject("another unit is called \"" + decoded.name + "\"");
    units.push_back(std::move(decoded));
  });
  if (units.empty()) spec["units"].reject("must list at least one unit");
  policy.status = decode_policy_status(object["status"]);
}

}  // namespace berth
