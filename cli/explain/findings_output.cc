#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cstdint>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "cli/explain/findings.h"
#include "cli/logging.h"
#include "cli/table.h"

namespace berth {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kBestShown = 5;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void print_scores(const Findings& findings, std::ostream& out) {
  const std::vector<Explanation::Feasible>& feasible = findings.explanation.feasible;
  std::vector<std::string> heading = {"RANK", "NODE", "TOTAL"};
  for (const auto& [plugin, score] : feasible.front().scores) heading.push_back(plugin);
  Table table(heading);
  for (std::size_t i = 0; i < feasible.size(); ++i) {
    if (i >= kBestShown && feasible[i].node != findings.bound_to) continue;
    std::vector<std::string> row = {std::to_string(i + 1), feasible[i].node, std::to_string(feasible[i].total)};
    for (const auto& [plugin, score] : feasible[i].scores) row.push_back(std::to_string(score));
    table.add(std::move(row));
  }
  out << '\n';
  table.print(out, "  ");
}

}  // namespace

void print_findings(const Findings& findings, std::ostream& out) {
  const auto& [decision, feasible, outranked, rejected] = findings.explanation;
  const bool fits = decision.result == Decision::Result::kScheduled;
  const std::string subject =
      decision.pod->key() + (findings.bound_to.empty() ? "" : " is on " + findings.bound_to + "; placed afresh, it");
  const std::string unit = findings.chosen_unit.empty() ? "" : " in unit " + findings.chosen_unit;
  out << printable(fits ? fmt::format("{} would go to {}{}, the best of {}.", subject, decision.node, unit,
                                      counted(feasible.size(), "feasible node"))
                        : subject + " fits nowhere: " + decision.message)
      << '\n';
  if (!fits && !decision.node.empty()) {
    const auto name = [](std::string* text, const PodPtr& victim) { *text += victim->key(); };
    out << printable(fmt::format("It would get {}{} by preempting {}.", decision.node, unit,
                                 absl::StrJoin(decision.victims, ", ", name)))
        << '\n';
  }
  if (!findings.policy.empty()) {
    Table units({"UNIT", "TAKEN", "PASSED OVER BECAUSE"});
    for (const Findings::Unit& each : findings.units)
      units.add({each.name, each.use, each.passed_over.empty() ? "-" : each.passed_over});
    out << "\n  ResourcePolicy " << printable(findings.policy) << '\n';
    units.print(out, "  ");
  }
  if (!feasible.empty()) print_scores(findings, out);
  Table misses({"NEAREST MISS", "SHORTFALL"});
  for (const Findings::Miss& miss : findings.nearest) misses.add({miss.node, absl::StrJoin(miss.shortfalls, "; ")});
  if (!findings.nearest.empty()) misses.print(out << '\n', "  ");
}

std::string findings_to_json(const Findings& findings) {
  const auto& [decision, feasible, outranked, rejected] = findings.explanation;
  const bool fits = decision.result == Decision::Result::kScheduled;
  Json out = {{"pod", decision.pod->key()},
              {"node", or_null(fits ? decision.node : "")},
              {"message", or_null(decision.message)},
              {"preemption", nullptr},
              {"feasible", Json::array()},
              {"rejected", Json::array()},
              {"outranked", outranked},
              {"nearestMisses", Json::array()},
              {"boundTo", or_null(findings.bound_to)},
              {"policy", nullptr}};
  if (!fits && !decision.node.empty()) {
    out["preemption"] = {{"node", decision.node}, {"victims", Json::array()}};
    for (const PodPtr& victim : decision.victims) out["preemption"]["victims"].push_back(victim->key());
  }
  for (const Explanation::Feasible& each : feasible) {
    Json scores = Json::object();
    for (const auto& [plugin, score] : each.scores) scores[plugin] = scores.value(plugin, std::int64_t{0}) + score;
    out["feasible"].push_back({{"node", each.node}, {"total", each.total}, {"scores", std::move(scores)}});
  }
  for (const Explanation::Rejected& each : rejected)
    out["rejected"].push_back({{"node", each.node}, {"plugin", each.plugin}, {"reasons", each.reasons}});
  for (const Findings::Miss& miss : findings.nearest)
    out["nearestMisses"].push_back({{"node", miss.node}, {"shortfalls", miss.shortfalls}});
  if (!findings.policy.empty()) out["policy"] = {{"name", findings.policy}, {"unit", or_null(findings.chosen_unit)}};
  for (const Findings::Unit& unit : findings.units) {
    out["policy"]["units"].push_back({{"name", unit.name},
                                      {"pods", unit.pods},
                                      {"maxCount", unit.max_count ? Json(*unit.max_count) : Json()},
                                      {"passedOver", or_null(unit.passed_over)}});
  }
  return out.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace berth
