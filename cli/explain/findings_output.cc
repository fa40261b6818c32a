#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <ostream>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "cli/decision_files.h"
#include "cli/explain/findings.h"
#include "cli/json_writer.h"
#include "cli/logging.h"
#include "cli/table.h"

namespace berth {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kBestShown = 5;
constexpr std::size_t kNodesInJson = 32;

bool is_of_interest(const Findings& findings, const std::string& node) {
  return node == findings.bound_to || (findings.asked && node == findings.asked->node);
}

std::vector<std::string> facts_of(const Findings::Miss& miss) {
  std::vector<std::string> facts;
  facts.reserve(miss.obstacles.size());
  for (const Obstacle& obstacle : miss.obstacles) facts.push_back(obstacle.fact);
  return facts;
}

void print_outcome_of(const Findings& findings, std::ostream& out) {
  const Decision& decision = findings.explanation.decision;
  std::string place = decision.node;
  for (const auto& [name, value] : findings.facts) {
    if (name != kPassedOverFact) place += fmt::format(" in {} {}", name, value);
  }
  if (!findings.bound_to.empty()) out << printable(" is on " + findings.bound_to + "; placed afresh, it");
  if (decision.result == Decision::Result::kScheduled) {
    out << printable(fmt::format(" would go to {}, the best of {}.", place,
                                 counted(findings.explanation.feasible.size(), "feasible node")))
        << '\n';
    return;
  }
  out << " fits nowhere: " << printable(decision.message) << '\n';
  if (decision.node.empty()) return;
  const auto name = [](std::string* text, const PodPtr& victim) { *text += victim->key(); };
  out << printable(fmt::format("It would get {} by preempting {}.", place, absl::StrJoin(decision.victims, ", ", name)))
      << '\n';
}

void print_asked_node(const Findings& findings, std::ostream& out) {
  const Findings::Miss& asked = *findings.asked;
  const bool is_outranked = std::ranges::count(findings.explanation.outranked, asked.node) != 0;
  out << "\n  " << printable(asked.node)
      << (!asked.obstacles.empty() ? " refuses the pod:\n"
          : is_outranked           ? " passes every filter, but a node of a higher tier has room.\n"
                                   : " passes every filter.\n");
  for (const Obstacle& each : asked.obstacles)
    out << "  - " << printable(each.remedy.empty() ? each.fact : each.fact + ": " + each.remedy) << '\n';
}

void print_scores(const Findings& findings, bool all_nodes, std::ostream& out) {
  const std::vector<Explanation::Feasible>& feasible = findings.explanation.feasible;
  std::vector<std::string> heading = {"RANK", "NODE", "TOTAL"};
  for (const auto& [plugin, score] : feasible.front().scores) heading.push_back(plugin);
  Table table(heading);
  for (std::size_t i = 0; i < feasible.size(); ++i) {
    const std::string& node = feasible[i].node;
    if (i >= kBestShown && !all_nodes && !is_of_interest(findings, node)) continue;
    std::vector<std::string> row = {std::to_string(i + 1), node, std::to_string(feasible[i].total)};
    for (const auto& [plugin, score] : feasible[i].scores) row.push_back(std::to_string(score));
    table.add(std::move(row));
  }
  table.print(out << '\n', "  ");
}

Json miss_to_json(const Findings::Miss& miss) { return {{"node", miss.node}, {"shortfalls", facts_of(miss)}}; }

}  // namespace

std::string findings_to_text(const Findings& findings, bool all_nodes) {
  std::ostringstream out;
  print_outcome_of(findings, out);
  if (findings.past)
    out << printable(fmt::format("Decided at {}: {}", findings.past->time, findings.past->text)) << '\n';
  if (!findings.remarks.advice.empty()) out << '\n';
  for (const std::string& advice : findings.remarks.advice) out << "  * " << printable(advice) << '\n';
  if (findings.asked) print_asked_node(findings, out);
  for (const Remarks::Table& each : findings.remarks.tables) {
    Table table(each.heading);
    for (const std::vector<std::string>& row : each.rows) table.add(row);
    table.print(out << "\n  " << printable(each.title) << '\n', "  ");
  }
  if (!findings.explanation.feasible.empty()) print_scores(findings, all_nodes, out);
  Table misses({"NEAREST MISS", "SHORTFALL"});
  for (const Findings::Miss& miss : findings.nearest) misses.add({miss.node, absl::StrJoin(facts_of(miss), "; ")});
  if (!misses.empty()) misses.print(out << '\n', "  ");
  return out.str();
}

Json findings_to_json(const Findings& findings, const Pod& pod, bool all_nodes) {
  const Explanation& explanation = findings.explanation;
  const Decision& decision = explanation.decision;
  const bool fits = decision.result == Decision::Result::kScheduled;
  Json out = {{"pod", pod.key()},
              {"node", text_or_null(fits ? decision.node : "")},
              {"message", text_or_null(decision.message)},
              {"preemption", nullptr},
              {"feasible", Json::array()},
              {"rejected", Json::array()},
              {"outranked", Json::array()},
              {"nodeCounts",
               {{"feasible", explanation.feasible.size()},
                {"rejected", explanation.rejected.size()},
                {"outranked", explanation.outranked.size()}}},
              {"nearestMisses", Json::array()},
              {"boundTo", text_or_null(findings.bound_to)},
              {"policy", nullptr},  // Documented as always present. A plugin's detail fills it.
              {"profile", findings.profile},
              {"advice", findings.remarks.advice}};
  if (!fits && !decision.node.empty()) {
    out["preemption"] = {{"node", decision.node}, {"victims", Json::array()}};
    for (const PodPtr& victim : decision.victims) out["preemption"]["victims"].push_back(victim->key());
  }
  if (findings.past) out["decided"] = {{"time", findings.past->time}, {"text", findings.past->text}};
  const auto lists = [&](const char* list, const std::string& node) {
    return all_nodes || out[list].size() < kNodesInJson || is_of_interest(findings, node);
  };
  for (const std::string& node : explanation.outranked) {
    if (lists("outranked", node)) out["outranked"].push_back(node);
  }
  for (const Explanation::Feasible& each : explanation.feasible) {
    if (!lists("feasible", each.node)) continue;
    Json scores = Json::object();
    for (const auto& [plugin, score] : each.scores) scores[plugin] = scores.value(plugin, std::int64_t{0}) + score;
    out["feasible"].push_back({{"node", each.node}, {"total", each.total}, {"scores", std::move(scores)}});
  }
  for (const Explanation::Rejected& each : explanation.rejected) {
    if (lists("rejected", each.node))
      out["rejected"].push_back({{"node", each.node}, {"plugin", each.plugin}, {"reasons", each.reasons}});
  }
  for (const Findings::Miss& miss : findings.nearest) out["nearestMisses"].push_back(miss_to_json(miss));
  if (findings.asked) out["askedNode"] = miss_to_json(*findings.asked);
  for (const auto& [name, text] : findings.remarks.details) {
    const Json value = Json::parse(text, nullptr, false);
    out[name] = value.is_discarded() ? Json(text) : value;
  }
  return out;
}

}  // namespace berth
