#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <tuple>

#include "cli/simulate/result.h"
#include "cli/simulate/result_json.h"
#include "framework/json/json_text.h"

namespace berth {
namespace {

using nlohmann::json;
using simulation::NodeLoad;

constexpr std::string_view kPage =
#include "page.inc"
    ;
constexpr std::size_t kMaxLabelValues = 64;
constexpr std::size_t kMaxNamesPerCause = 50;
constexpr std::size_t kMaxRowsOnPage = 2000;

// A column for each label with few enough values to group by.
json label_columns(const std::vector<NodeLoad>& nodes) {
  std::map<std::string, std::map<std::string, int>> values;
  for (const NodeLoad& load : nodes) {
    for (const auto& [key, value] : load.node->labels) {
      if (auto& known = values[key]; key != kHostnameLabel && known.size() <= kMaxLabelValues) known.emplace(value, 0);
    }
  }
  json columns = json::array();
  for (auto& [key, known] : values) {
    if (known.empty() || known.size() > kMaxLabelValues) continue;
    std::vector<std::string> names = {"(none)"};
    for (auto& [value, code] : known) {
      code = static_cast<int>(names.size());
      names.push_back(value);
    }
    std::vector<int> codes;
    codes.reserve(nodes.size());
    for (const NodeLoad& load : nodes) {
      const std::string* value = load.node->labels.find(key);
      codes.push_back(value != nullptr ? known.at(*value) : 0);
    }
    columns.push_back({{"key", key}, {"values", names}, {"codes", codes}});
  }
  return columns;
}

// Columns that go with `nodes`, and say what `loads` has for each. A node that `loads` lacks has no room.
json moment(const std::vector<NodeLoad>& nodes, const std::vector<NodeLoad>& loads,
            const std::vector<std::string>& resources) {
  std::vector<std::vector<std::int64_t>> used(resources.size());
  std::vector<std::vector<std::int64_t>> room(resources.size());
  std::string states;
  for (const NodeLoad& node : nodes) {
    const auto load = std::ranges::lower_bound(loads, node.id, {}, &NodeLoad::id);
    const bool exists = load != loads.end() && load->id == node.id;
    states += !exists ? 'a' : load->is_down ? 'd' : load->node->unschedulable ? 'c' : 'u';
    for (std::size_t i = 0; i < resources.size(); ++i) {
      used[i].push_back(exists && !load->is_down ? load->requested.get(resources[i]) : 0);
      room[i].push_back(exists && !load->is_down ? load->allocatable.get(resources[i]) : 0);
    }
  }
  return {{"used", used}, {"room", room}, {"states", states}};
}

json pending_by_cause(const SimulationResult& result) {
  std::map<std::string, json> causes;
  for (const PendingGroup& group : group_pending(result.pending)) {
    json& cause = causes[group.cause];
    if (cause.is_null()) cause = {{"cause", group.cause}, {"count", 0}, {"groups", json::array()}};
    cause["count"] = cause["count"].get<std::size_t>() + group.pods.size();
    if (cause["groups"].size() == kMaxNamesPerCause) continue;
    json names = json::array();
    for (std::size_t i = 0; i < std::min<std::size_t>(group.pods.size(), 5); ++i) names.push_back(group.pods[i]->name);
    cause["groups"].push_back({{"workload", group.workload},
                               {"count", group.pods.size()},
                               {"pods", names},
                               {"reasons", simulation::reasons_in(group.message)}});
  }
  json list = json::array();
  for (auto& [text, cause] : causes) list.push_back(std::move(cause));
  return list;
}

// The first rows of a table, and how many there are in all. A tuple or a pair becomes a list.
template <class Items, class Row>
json page_table(const Items& items, Row&& row) {
  json rows = json::array();
  for (const auto& item : items) {
    if (rows.size() < kMaxRowsOnPage) rows.emplace_back(row(item));
  }
  return {{"rows", rows}, {"count", items.size()}};
}

json page_tables(const SimulationResult& result) {
  json tables;
  tables["workloads"] = page_table(changed_workloads(result), [](const auto& each) {
    return std::tuple(each.workload, each.bound, each.placed, each.displaced, each.pending);
  });
  tables["preempted"] = page_table(result.preempted, [](const auto& each) {
    return std::tuple(each.pod->key(), each.pod->node_name, each.preemptor->key());
  });
  tables["notCreated"] = page_table(result.not_created,
                                    [](const auto& each) { return std::tuple(each.workload, each.pods, each.reason); });
  tables["stuck"] =
      page_table(result.stuck, [](const auto& each) { return std::tuple(each.workload, each.updated, each.wanted); });
  tables["blocked"] =
      page_table(result.blocked, [](const auto& each) { return std::tuple(each.pod->key(), each.budget); });
  tables["lost"] = page_table(result.lost, [](const auto& each) { return std::tuple(each.pod->key(), each.reason); });
  tables["outages"] = page_table(
      result.outages, [](const auto& each) { return std::tuple(each.workload, each.recovers ? "yes" : "no"); });
  tables["delayed"] =
      page_table(result.delayed, [](const auto& each) { return std::tuple(each.pod->key(), each.node, each.message); });
  tables["scenarios"] = page_table(result.scenarios, scenario_json);
  tables["unmodelled"] = page_table(result.unmodelled, std::identity());
  tables["notices"] = page_table(result.notices, std::identity());
  return tables;
}

}  // namespace

std::string result_page(const SimulationResult& result, const std::vector<NodeLoad>& before,
                        const std::vector<NodeLoad>& after, const std::string& command_line) {
  std::vector<NodeLoad> nodes;
  std::ranges::set_union(after, before, std::back_inserter(nodes), {}, &NodeLoad::id, &NodeLoad::id);
  std::vector<std::string> resources = {std::string(kCpu), std::string(kMemory), std::string(kPods)};
  json names = json::array();
  for (const NodeLoad& load : nodes) {
    names.push_back(load.node->name);
    for (const auto& [name, amount] : load.allocatable.scalars) {
      if (simulation::is_worth_a_column(name, load.requested.get(name) != 0) &&
          std::ranges::count(resources, name) == 0)
        resources.push_back(name);
    }
  }
  json sections = json::array();
  for (const ResultSection& section : result.sections) {
    if (section.table.size() > 1)
      sections.push_back({{"name", section.name}, {"table", section.table}, {"value", json::parse(section.json)}});
  }
  const json data = {{"command", command_line},
                     {"date", format_time(std::chrono::system_clock::now())},
                     {"nodes", std::move(names)},
                     {"labels", label_columns(nodes)},
                     {"poolLabel", result.pool_label},
                     {"resources", resources},
                     {"before", moment(nodes, before, resources)},
                     {"after", moment(nodes, after, resources)},
                     {"placed", result.placements.size()},
                     {"podsNotCreated", result.pods_not_created()},
                     {"pending", pending_by_cause(result)},
                     {"harmfulScenarios",
                      std::ranges::count_if(result.scenarios, [](const auto& each) { return !each.harmed.empty(); })},
                     {"scenarioLabel", result.scenario_label},
                     {"tables", page_tables(result)},
                     {"sections", sections}};
  // With no "<" in it, no name can end the script element that holds the data.
  const std::string text = absl::StrReplaceAll(json_text(data), {{"<", "\\u003c"}});
  constexpr std::string_view kSlot = "REPORT_DATA";
  return std::string(kPage).replace(kPage.find(kSlot), kSlot.size(), text);
}

}  // namespace berth
