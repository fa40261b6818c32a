#include "plugins/moves/move_plan.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "framework/json/field.h"
#include "framework/json/json_text.h"
#include "framework/support/input_error.h"
#include "plugins/moves/workloads.h"

namespace berth {

// A StatefulSet's pods differ in their volumes, and each is replaced under its own name.
bool Move::is_replaced_by(const Pod& other) const {
  return other.ns() == ns && workload_of(*other.shape) == workload &&
         (other.shape->controller.kind != "StatefulSet" || other.name == pod);
}

std::string MovePlan::detail(std::string_view name) const {
  const std::string* value = details.find(name);
  return value != nullptr ? *value : "";
}

bool MovePlan::moves_pod(const std::string& uid) const { return std::ranges::count(moves, uid, &Move::pod_uid) != 0; }

std::string MovePlan::encode() const {
  nlohmann::json plan = {{"goal", goal}, {"subject", subject}, {"gain", gain}, {"closedNode", closed_node}};
  for (const Move& move : moves) {
    plan["moves"].push_back({{"namespace", move.ns},
                             {"pod", move.pod},
                             {"uid", move.pod_uid},
                             {"workload", move.workload},
                             {"fromNode", move.from_node},
                             {"toNode", move.to_node},
                             {"readyBefore", move.ready_before},
                             {"sizeBefore", move.size_before},
                             {"budget", move.budget}});
  }
  for (const auto& [uid, node] : waiting) plan["waiting"].push_back({{"uid", uid}, {"node", node}});
  for (const auto& [name, value] : details) plan["details"].push_back({{"name", name}, {"value", value}});
  if (!failure.empty()) plan["failure"] = failure;
  return json_text(plan);
}

std::optional<MovePlan> MovePlan::decode(const std::string& text) try {
  simdjson::dom::parser parser;
  const Field record(parse_json(parser, text));
  MovePlan plan{.goal = record["goal"].required_text(),
                .subject = record["subject"].text(),
                .gain = record["gain"].text(),
                .closed_node = record["closedNode"].text(),
                .failure = record["failure"].text()};
  record["moves"].for_each([&](const Field& each) {
    plan.moves.push_back({each["namespace"].text(), each["pod"].text(), each["uid"].required_text(),
                          each["workload"].text(), each["fromNode"].text(), each["toNode"].text(),
                          each["readyBefore"].int64(), each["sizeBefore"].int64(-1), each["budget"].text()});
  });
  record["waiting"].for_each([&](const Field& each) {
    plan.waiting.push_back({each["uid"].text(), each["node"].text()});
  });
  record["details"].for_each([&](const Field& each) { plan.details.set(each["name"].view(), each["value"].view()); });
  return plan.moves.empty() ? std::nullopt : std::optional(std::move(plan));
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace berth
