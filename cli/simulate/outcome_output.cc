#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <ostream>
#include <string>
#include <string_view>
#include <utility>

#include "cli/simulate/outcome.h"
#include "cli/table.h"
#include "framework/json/json_text.h"

namespace berth {
namespace {

template <class Items, class Write>
void print_list(std::ostream& out, std::string_view name, const Items& items, Write&& write) {
  out << '"' << name << "\":[";
  const char* separator = "\n";
  for (const auto& item : items) out << std::exchange(separator, ",\n") << write(item);
  out << "],\n";
}

std::string unit_to_json(const PolicyStatus::Unit& unit) {
  return fmt::format(R"({{"name":{},"pods":{},"maxCount":{},"nodes":{}}})", json_string(unit.name), unit.pods,
                     unit.max_count ? std::to_string(*unit.max_count) : "null", unit.nodes);
}

}  // namespace

void print_outcome_json(const Outcome& outcome, std::ostream& out) {
  out << '{';
  print_list(out, "placements", outcome.placements, [](const Outcome::Placed& each) {
    return fmt::format(R"({{"pod":{},"node":{}{}}})", json_string(each.pod->key()), json_string(each.node),
                       each.unit.empty() ? "" : R"(,"unit":)" + json_string(each.unit));
  });
  print_list(out, "unschedulable", outcome.unschedulable, [](const Outcome::Pending& each) {
    return fmt::format(R"({{"pod":{},"message":{}}})", json_string(each.pod->key()), json_string(each.message));
  });
  print_list(out, "preempted", outcome.preempted, [](const Outcome::Preempted& each) {
    return fmt::format(R"({{"pod":{},"node":{},"by":{}}})", json_string(each.pod->key()), json_string(each.node),
                       json_string(each.by->key()));
  });
  print_list(out, "policies", outcome.policies, [](const auto& each) {
    const std::string units = absl::StrJoin(
        each.second.units, ",", [](std::string* text, const PolicyStatus::Unit& unit) { *text += unit_to_json(unit); });
    return fmt::format(R"({{"policy":{},"pendingPods":{},"units":[{}]}})", json_string(each.first),
                       each.second.pending_pods, units);
  });
  out << fmt::format(R"("stats":{{"loadSeconds":{:.6f},"scheduleSeconds":{:.6f},"scheduleCpuSeconds":{:.6f}}}}})",
                     outcome.load_seconds, outcome.schedule_seconds, outcome.schedule_cpu_seconds)
      << '\n';
}

void print_outcome(const Outcome& outcome, std::ostream& out) {
  const bool has_units = !outcome.policies.empty();
  Table placements({"POD", "NODE", has_units ? "UNIT" : ""});
  Table preempted({"PREEMPTED", "NODE", "BY"});
  Table pending({"PENDING", "WHY"});
  Table policies({"POLICY", "SPLIT", "PENDING"});
  for (const Outcome::Placed& each : outcome.placements)
    placements.add({each.pod->key(), each.node, std::string(each.unit)});
  for (const Outcome::Preempted& each : outcome.preempted) preempted.add({each.pod->key(), each.node, each.by->key()});
  for (const Outcome::Pending& each : outcome.unschedulable) pending.add({each.pod->key(), each.message});
  for (const auto& [name, status] : outcome.policies)
    policies.add({name, status.split, std::to_string(status.pending_pods)});
  for (const Table* table : {&placements, &preempted, &pending, &policies}) {
    table->print(out);
    if (!table->empty()) out << '\n';
  }
  out << fmt::format("Placed {}, preempted {}, left {} pending, in {:.3f} s.\n",
                     counted(outcome.placements.size(), "pod"), outcome.preempted.size(), outcome.unschedulable.size(),
                     outcome.schedule_seconds);
}

}  // namespace berth
