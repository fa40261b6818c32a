#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/simulate/outcome.h"

namespace berth {
namespace {

using nlohmann::json;

constexpr std::string_view kPage =
#include "page.inc"
    ;
constexpr std::size_t kMaxLabelValues = 64;
constexpr std::size_t kMaxNamesPerCause = 50;

// A column for each label with few enough values to group by.
json label_columns(const std::vector<const NodeInfo*>& nodes) {
  std::map<std::string, std::map<std::string, int>> values;
  for (const NodeInfo* node : nodes) {
    for (const auto& [key, value] : node->labels()) {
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
    for (const NodeInfo* node : nodes)
      codes.push_back(node->labels().contains(key) ? known.at(*node->labels().find(key)) : 0);
    columns.push_back({{"key", key}, {"values", names}, {"codes", codes}});
  }
  return columns;
}

json resource_columns(const std::vector<const NodeInfo*>& nodes) {
  std::vector<std::string> names = {std::string(kCpu), std::string(kMemory), std::string(kPods)};
  for (const NodeInfo* node : nodes) {
    for (const auto& [name, amount] : node->requested.scalars) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  json columns = json::array();
  for (const std::string& name : names) {
    std::vector<std::int64_t> used;
    std::vector<std::int64_t> room;
    for (const NodeInfo* node : nodes) {
      used.push_back(node->requested.get(name));
      room.push_back(node->node->allocatable.get(name));
    }
    columns.push_back({{"name", name}, {"used", used}, {"room", room}});
  }
  return columns;
}

// A message without its counts and its preemption clause, so that like failures fall together.
std::string cause_in(const std::string& message) {
  constexpr std::string_view kLead = " nodes are available: ";
  const std::size_t lead = message.find(kLead);
  if (!message.starts_with("0/") || lead == std::string::npos) return message;
  const std::string list = message.substr(lead + kLead.size(), message.find(". ", lead) - lead - kLead.size());
  std::set<std::string> reasons;
  for (const absl::string_view item : absl::StrSplit(list, ", "))
    reasons.emplace(item.substr(std::min(item.find_first_not_of("0123456789 "), item.size())));
  return absl::StrJoin(reasons, "; ");
}

json pending_by_cause(const Outcome& outcome) {
  std::map<std::string, json> causes;
  for (const Outcome::Pending& each : outcome.unschedulable) {
    const std::string cause = cause_in(each.message);
    json& group =
        causes
            .try_emplace(cause,
                         json{{"cause", cause}, {"message", each.message}, {"count", 0}, {"pods", json::array()}})
            .first->second;
    group["count"] = group["count"].get<int>() + 1;
    if (group["pods"].size() < kMaxNamesPerCause) group["pods"].push_back(each.pod->key());
  }
  json list = json::array();
  for (auto& [cause, group] : causes) list.push_back(std::move(group));
  return list;
}

}  // namespace

std::string outcome_page(const Outcome& outcome, const Cluster& cluster) {
  std::vector<const NodeInfo*> nodes;
  json data = {{"nodes", json::array()},
               {"policies", json::array()},
               {"placed", outcome.placements.size()},
               {"preempted", outcome.preempted.size()},
               {"pending", pending_by_cause(outcome)}};
  cluster.for_each_node([&](const NodeInfo& node) { data["nodes"].push_back(nodes.emplace_back(&node)->name()); });
  data["labels"] = label_columns(nodes);
  data["resources"] = resource_columns(nodes);
  for (const auto& [name, status] : outcome.policies) {
    json& policy = data["policies"].emplace_back(json{{"name", name}, {"pending", status.pending_pods}});
    for (const PolicyStatus::Unit& unit : status.units) {
      policy["units"].push_back({{"name", unit.name},
                                 {"pods", unit.pods},
                                 {"cap", unit.max_count ? json(*unit.max_count) : json()},
                                 {"nodes", unit.nodes},
                                 {"groups", unit.groups.size()}});
    }
  }
  // With no "<" in it, no name can end the script element that holds the data.
  const std::string text =
      absl::StrReplaceAll(data.dump(-1, ' ', false, json::error_handler_t::replace), {{"<", "\\u003c"}});
  constexpr std::string_view kSlot = "REPORT_DATA";
  return std::string(kPage).replace(kPage.find(kSlot), kSlot.size(), text);
}

}  // namespace berth
