#include "cli/run/decision_log.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "cli/json_writer.h"
#include "cli/table.h"

namespace berth {
namespace {

// "unit spot; passed over on-demand (at its cap); scores n3 471, n5 469"
std::string why_this_node(const Decision& decision) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : decision.facts) {
    if (name != kPassedOverFact) parts.push_back(fmt::format("{} {}", name, value));
  }
  if (const std::string* units = decision.facts.find(kPassedOverFact)) parts.push_back("passed over " + *units);
  if (decision.ranking.size() > 1)
    parts.push_back("scores " + absl::StrJoin(decision.ranking, ", ", absl::PairFormatter(" ")));
  return absl::StrJoin(parts, "; ");
}

}  // namespace

std::string DecisionLog::Entry::json() const {
  using Json = nlohmann::ordered_json;
  Json out = Json::object();
  out["time"] = format_micro_time(time);
  out["pod"] = decision.pod->key();
  out["uid"] = decision.pod->uid;
  out["result"] = result;
  out["node"] = text_or_null(decision.node);
  out["message"] = text_or_null(decision.message);
  out["why"] = text_or_null(why);
  out["victims"] = Json::array();
  for (const PodPtr& victim : decision.victims) out["victims"].push_back(victim->key());
  for (const auto& [name, value] : decision.facts) out[name] = value;
  Json& runners_up = out["runnersUp"] = Json::array();
  for (std::size_t i = 1; i < decision.ranking.size(); ++i) {
    const auto& [node, total] = decision.ranking[i];
    runners_up.push_back({{"node", node}, {"pointsBehind", decision.ranking.front().second - total}});
  }
  return one_line(out);
}

void DecisionLog::keep_in(const std::string& data_dir) try {
  auto files = std::make_unique<DecisionFiles>(data_dir);
  const std::lock_guard lock(mutex_);
  files_ = std::move(files);
  data_dir_ = data_dir;
} catch (const std::exception& error) {
  spdlog::warn("decisions are kept in memory only: {}", error.what());
}

void DecisionLog::on_decision(const Decision& decision, Duration /*took*/) {
  if (spdlog::should_log(spdlog::level::debug))
    spdlog::debug("{}: {} {}{}", decision.pod->key(), name_of(decision.result), decision.message,
                  decision.message.empty() ? "on " + decision.node : "");
  if (!decision.victims.empty())
    spdlog::info("{} preempts {} for node {}", decision.pod->key(), counted(decision.victims.size(), "pod"),
                 decision.node);
  const bool is_placed = decision.result == Decision::Result::kScheduled;
  Entry entry{std::chrono::system_clock::now(), name_of(decision.result), decision, why_this_node(decision)};
  if (is_placed) on_choice_(*decision.pod, entry.why);
  // A pending pod's condition says why it waits, and its attempts would push all else off the disk.
  add(std::move(entry), is_placed || !decision.victims.empty());
}

void DecisionLog::add_difference(const char* verdict, const Decision& decision) {
  add({std::chrono::system_clock::now(), verdict, decision}, false);
}

void DecisionLog::add(Entry entry, bool is_kept) {
  const std::lock_guard lock(mutex_);
  if (is_kept && files_) unwritten_.append(entry.json()) += '\n';
  recent_.push_front(std::move(entry));
  if (recent_.size() > kCapacity) recent_.pop_back();
}

void DecisionLog::on_pause() {
  const std::lock_guard lock(mutex_);
  if (!unwritten_.empty()) files_->append(unwritten_);
  unwritten_.clear();
}

std::string DecisionLog::to_json(const std::string& pod) const {
  std::vector<Entry> entries;
  std::string data_dir;
  {
    const std::lock_guard lock(mutex_);
    std::ranges::copy_if(recent_, std::back_inserter(entries),
                         [&](const Entry& each) { return pod.empty() || each.decision.pod->key() == pod; });
    data_dir = data_dir_;
  }
  std::vector<std::string> lines;
  std::ranges::transform(entries, std::back_inserter(lines), &Entry::json);
  if (!pod.empty() && !data_dir.empty()) {
    for (std::string& line : DecisionFiles::about(pod, data_dir)) {
      if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
    }
  }
  return R"({"decisions":[)" + absl::StrJoin(lines, ",\n") + "]}\n";
}

}  // namespace berth
