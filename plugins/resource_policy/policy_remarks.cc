#include "plugins/resource_policy/policy_remarks.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <vector>

namespace berth {
namespace {

struct Refusals {
  std::size_t nodes = 0;
  std::map<std::string, std::size_t> reasons;
};

// Empty if the pod can go to the unit.
std::string why_passed_over(const UnitChoices& choices, UnitId unit, const Refusals& refusals) {
  const PolicyUsage& usage = choices.usage();
  const auto until = [](const char* words, Time time) { return time != kNever ? words + format_time(time) : ""; };
  if (choices.is_full(unit))
    return "at its cap" + until(" until the pod may overflow at ", choices.overflow_opens(unit));
  if (choices.is_held_above(unit))
    return fmt::format("the pod waits for {}{}", usage.name_of(choices.awaited()),
                       until(" until ", choices.waits_until()));
  if (usage.nodes_in(unit) == 0) return "it has no nodes";
  if (refusals.nodes < usage.nodes_in(unit)) return "";
  return "no node fits: " + absl::StrJoin(refusals.reasons, ", ", [](std::string* out, const auto& each) {
           *out += fmt::format("{} {}", each.second, each.first);
         });
}

}  // namespace

std::string units_passed_over(const UnitChoices& choices, UnitId chosen) {
  const PolicyUsage& usage = choices.usage();
  std::string text;
  for (const UnitId unit : usage.order()) {
    if (usage.tier_of(unit) <= usage.tier_of(chosen)) break;
    const char* why = !choices.has_room(unit) ? "at its cap" : usage.nodes_in(unit) == 0 ? "no nodes" : "no node fits";
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", usage.name_of(unit), why);
  }
  return text;
}

void add_unit_remarks(const Cluster& cluster, const UnitChoices& choices, const Explanation& explanation,
                      Remarks& remarks) {
  using Json = nlohmann::ordered_json;
  const PolicyUsage& usage = choices.usage();
  const auto unit_of = [&](const std::string& node) { return usage.unit_of(cluster.find_node(node)->id); };
  const auto text_or_null = [](std::string_view text) { return text.empty() ? Json() : Json(text); };
  std::vector<Refusals> refusals(usage.outside() + 1);
  for (const Explanation::Rejected& rejected : explanation.rejected) {
    Refusals& of_unit = refusals[unit_of(rejected.node)];
    ++of_unit.nodes;
    for (const std::string& reason : rejected.reasons) ++of_unit.reasons[reason];
  }
  const UnitId chosen = explanation.decision.node.empty() ? usage.outside() : unit_of(explanation.decision.node);
  Json details = {{"name", usage.policy()->key()}, {"unit", text_or_null(usage.name_of(chosen))}};
  if (choices.overflows(chosen)) details["overflow"] = true;
  Remarks::Table table{usage.policy()->kind() + ' ' + usage.policy()->key(), {"UNIT", "TAKEN", "PASSED OVER BECAUSE"}};
  for (const UnitId id : usage.order()) {
    const PolicyUnit& unit = usage.spec().units[id];
    const std::string why = why_passed_over(choices, id, refusals[id]);
    table.rows.push_back({unit.name, choices.describe_use(id), why.empty() ? "-" : why});
    details["units"].push_back({{"name", unit.name},
                                {"pods", choices.use_of(id).pods},
                                {"maxCount", unit.max_count ? Json(*unit.max_count) : Json()},
                                {"passedOver", text_or_null(why)}});
    if (unit.max_percent) details["units"].back()["maxPercent"] = *unit.max_percent;
  }
  remarks.tables.push_back(std::move(table));
  remarks.details.emplace_back("policy", details.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace berth
