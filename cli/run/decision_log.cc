#include "cli/run/decision_log.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <vector>

#include "cli/table.h"
#include "framework/json/json_text.h"

namespace berth {
namespace {

// The plugins' facts and the runners-up, each member after a comma.
std::string choice_members(const Decision& decision) {
  std::string json;
  for (const auto& [name, value] : decision.facts) json += fmt::format(",{}:{}", json_string(name), json_string(value));
  json += R"(,"runnersUp":[)";
  for (std::size_t i = 1; i < decision.ranking.size(); ++i) {
    const auto& [node, total] = decision.ranking[i];
    json += fmt::format(R"({}{{"node":{},"pointsBehind":{}}})", i > 1 ? "," : "", json_string(node),
                        decision.ranking.front().second - total);
  }
  return json + "]";
}

}  // namespace

void DecisionLog::on_decision(const Decision& decision, Duration /*took*/) {
  if (spdlog::should_log(spdlog::level::debug))
    spdlog::debug("{}: {} {}{}", decision.pod->key(), name_of(decision.result), decision.message,
                  decision.message.empty() ? "on " + decision.node : "");
  if (!decision.victims.empty())
    spdlog::info("{} preempts {} for node {}", decision.pod->key(), counted(decision.victims.size(), "pod"),
                 decision.node);
  add(name_of(decision.result), decision);
}

void DecisionLog::add(const char* result, const Decision& decision) {
  const std::lock_guard lock(mutex_);
  recent_.push_front({std::chrono::system_clock::now(), result, decision});
  if (recent_.size() > kCapacity) recent_.pop_back();
}

std::string DecisionLog::to_json(const std::string& pod) const {
  std::vector<std::string> items;
  const std::lock_guard lock(mutex_);
  for (const auto& [time, result, decision] : recent_) {
    if (!pod.empty() && decision.pod->key() != pod) continue;
    const std::string victims = absl::StrJoin(
        decision.victims, ",", [](std::string* out, const PodPtr& victim) { *out += json_string(victim->key()); });
    items.push_back(fmt::format(
        R"({{"time":"{}","pod":{},"result":"{}","node":{},"message":{},"victims":[{}]{}}})", format_micro_time(time),
        json_string(decision.pod->key()), result, decision.node.empty() ? "null" : json_string(decision.node),
        decision.message.empty() ? "null" : json_string(decision.message), victims, choice_members(decision)));
  }
  return R"({"decisions":[)" + absl::StrJoin(items, ",\n") + "]}\n";
}

}  // namespace berth
