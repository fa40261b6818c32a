#include "cli/run/decision_log.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <vector>

#include "cli/table.h"
#include "framework/json/json_text.h"

namespace berth {

void DecisionLog::on_decision(const Decision& decision, Duration /*took*/) {
  if (spdlog::should_log(spdlog::level::debug))
    spdlog::debug("{}: {} {}{}", decision.pod->key(), name_of(decision.result), decision.message,
                  decision.message.empty() ? "on " + decision.node : "");
  if (!decision.victims.empty())
    spdlog::info("{} preempts {} for node {}", decision.pod->key(), counted(decision.victims.size(), "pod"),
                 decision.node);
  const std::lock_guard lock(mutex_);
  recent_.emplace_front(std::chrono::system_clock::now(), decision);
  if (recent_.size() > kCapacity) recent_.pop_back();
}

std::string DecisionLog::to_json(const std::string& pod) const {
  std::vector<std::string> items;
  const std::lock_guard lock(mutex_);
  for (const auto& [time, decision] : recent_) {
    if (!pod.empty() && decision.pod->key() != pod) continue;
    const std::string victims = absl::StrJoin(
        decision.victims, ",", [](std::string* out, const PodPtr& victim) { *out += json_string(victim->key()); });
    items.push_back(fmt::format(R"({{"time":"{}","pod":{},"result":"{}","node":{},"message":{},"victims":[{}]}})",
                                format_micro_time(time), json_string(decision.pod->key()), name_of(decision.result),
                                decision.node.empty() ? "null" : json_string(decision.node),
                                decision.message.empty() ? "null" : json_string(decision.message), victims));
  }
  return R"({"decisions":[)" + absl::StrJoin(items, ",\n") + "]}\n";
}

}  // namespace berth
