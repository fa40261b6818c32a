#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "cli/simulate/result.h"
#include "cli/table.h"

namespace berth {
namespace {

using simulation::History;
using simulation::Outcome;

constexpr std::size_t kRowsInSummary = 20;

// A table that, in a summary, keeps its first rows and counts the rest.
class ShortTable {
 public:
  ShortTable(std::vector<std::string> heading, bool is_wide) : table_(std::move(heading)), is_wide_(is_wide) {}

  void add(std::vector<std::string> row) {
    if (++rows_ <= kRowsInSummary || is_wide_) table_.add(std::move(row));
  }
  void print(std::ostream& out) const {
    table_.print(out);
    if (rows_ > kRowsInSummary && !is_wide_) out << "and " << rows_ - kRowsInSummary << " more; -o wide lists all\n";
    if (rows_ != 0) out << '\n';
  }

 private:
  Table table_;
  bool is_wide_;
  std::size_t rows_ = 0;
};

std::string percent_of(std::int64_t used, std::int64_t room) {
  return room != 0 ? fmt::format("{:.0f}%", 100 * static_cast<double>(used) / static_cast<double>(room)) : "-";
}

void print_placements(const Outcome& outcome, std::ostream& out) {
  std::set<std::string> members;
  for (const Outcome::Placed& each : outcome.placements) {
    for (const auto& [name, value] : each.members) members.insert(name);
  }
  std::vector<std::string> heading = {"POD", "NODE"};
  for (const std::string& name : members) heading.push_back(absl::AsciiStrToUpper(name));
  ShortTable table(heading, true);
  for (const Outcome::Placed& each : outcome.placements) {
    std::vector<std::string> row = {each.pod->key(), each.pod->node_name};
    for (const std::string& name : members) row.push_back(each.members.contains(name) ? *each.members.find(name) : "");
    table.add(std::move(row));
  }
  table.print(out);
}

void print_workloads(const Outcome& outcome, bool is_wide, std::ostream& out) {
  ShortTable table({"WORKLOAD", "BOUND", "PLACED", "DISPLACED", "DELETED", "PENDING"}, is_wide);
  for (const Outcome::WorkloadRow& each : changed_workloads(outcome)) {
    table.add({each.workload, std::to_string(each.bound), std::to_string(each.placed), std::to_string(each.displaced),
               std::to_string(each.deleted), std::to_string(each.pending)});
  }
  table.print(out);
}

void print_pools(const Outcome& outcome, bool is_wide, std::ostream& out) {
  std::set<std::string> extended;
  for (const Outcome::Pool& each : outcome.pools) {
    each.allocatable.for_each([&](std::string_view name, std::int64_t /*room*/) {
      if (simulation::is_worth_a_column(name, each.requested.get(name) != 0)) extended.emplace(name);
    });
  }
  std::vector<std::string> heading = {"POOL", "NODES", "DOWN", "IN USE", "CPU", "MEMORY"};
  heading.insert(heading.end(), extended.begin(), extended.end());
  ShortTable table(std::move(heading), is_wide);
  for (const Outcome::Pool& each : outcome.pools) {
    const char* unnamed = outcome.pool_label.empty() ? "all" : "(none)";
    std::vector<std::string> row = {each.name.empty() ? unnamed : each.name,
                                    std::to_string(each.nodes),
                                    std::to_string(each.nodes_down),
                                    std::to_string(each.nodes_in_use),
                                    percent_of(each.requested.cpu_millis, each.allocatable.cpu_millis),
                                    percent_of(each.requested.memory_bytes, each.allocatable.memory_bytes)};
    for (const std::string& name : extended) {
      const std::int64_t room = each.allocatable.get(name);
      row.push_back(room != 0 ? fmt::format("{} of {}", each.requested.get(name), room) : "-");
    }
    table.add(std::move(row));
  }
  table.print(out);
}

void print_scenarios(const SimulationResult& result, bool is_wide, std::ostream& out) {
  if (result.scenarios.empty()) return;
  ShortTable table(
      {"IF THIS FAILS", "NODES", "DISPLACED", "PENDING", "NOT CREATED", "OUTAGES", "LOST", "PREEMPTED", "WHY"},
      is_wide);
  for (const auto& each : result.scenarios) {
    table.add({each.name, std::to_string(each.nodes), std::to_string(each.displaced), std::to_string(each.pending),
               std::to_string(each.not_created), std::to_string(each.outages), std::to_string(each.lost),
               std::to_string(each.preempted), each.cause});
  }
  table.print(out);
  const auto& worst = result.scenarios.front();
  ShortTable harmed({"HARMED IF " + worst.name + " FAILS", "OUTAGE", "PENDING", "LOST", "WHY"}, is_wide);
  for (const auto& each : worst.harmed) {
    harmed.add({each.workload, std::array{"-", "brief", "lasting"}[static_cast<std::size_t>(each.outage)],
                std::to_string(each.pending), std::to_string(each.lost), each.cause});
  }
  harmed.print(out);
}

void print_totals(const SimulationResult& result, std::ostream& out) {
  out << fmt::format("Placed {}, preempted {}, left {} pending, in {:.3f} s.\n",
                     counted(result.placements.size(), "pod"), result.preempted.size(), result.pending.size(),
                     result.schedule_seconds);
  std::string others = count_troubles(result, false);
  if (!result.unmodelled.empty())
    others += fmt::format("{}{} not modelled", others.empty() ? "" : ", ", counted(result.unmodelled.size(), "thing"));
  if (!others.empty()) out << "Also " << others << ".\n";
  if (result.has_unjudged_edits) out << "Some of what was applied may make pods, which were not judged.\n";
  if (result.scenarios.empty()) return;
  const auto harmful = std::ranges::count_if(result.scenarios, [](const auto& each) { return !each.harmed.empty(); });
  out << fmt::format("Workloads are harmed in {} of {}.\n", harmful, counted(result.scenarios.size(), "scenario"));
}

}  // namespace

std::vector<Outcome::WorkloadRow> changed_workloads(const Outcome& outcome) {
  std::vector<Outcome::WorkloadRow> rows;
  std::ranges::copy_if(outcome.workloads, std::back_inserter(rows), [](const Outcome::WorkloadRow& each) {
    return each.placed + each.pending + each.not_created + each.displaced + each.deleted != 0;
  });
  std::ranges::stable_sort(rows, std::greater(), [](const Outcome::WorkloadRow& each) {
    return std::tuple(each.pending + each.not_created, each.displaced, each.placed);
  });
  return rows;
}

std::vector<PendingGroup> group_pending(const std::vector<Outcome::Pending>& pending) {
  std::map<std::pair<std::string, std::string>, PendingGroup> groups;
  std::string cause;
  for (const Outcome::Pending& each : pending) {
    if (&each == pending.data() || each.message != (&each - 1)->message)
      cause = simulation::reasons_in(each.message).front().first;
    const std::string workload = each.workload.starts_with("Pod/") ? "Pod/" + each.pod->ns() + "/*" : each.workload;
    PendingGroup& group = groups[{workload, cause}];
    if (group.pods.empty()) group = {workload, cause, each.message};
    group.pods.push_back(each.pod);
  }
  std::vector<PendingGroup> list;
  list.reserve(groups.size());
  for (auto& [key, group] : groups) list.push_back(std::move(group));
  std::ranges::stable_sort(list, std::greater(), [](const PendingGroup& each) { return each.pods.size(); });
  return list;
}

void print_pending(const std::vector<Outcome::Pending>& pending, bool is_wide, std::ostream& out) {
  if (is_wide) {
    ShortTable table({"PENDING", "WHY"}, true);
    for (const Outcome::Pending& each : pending) table.add({each.pod->key(), each.message});
    return table.print(out);
  }
  ShortTable table({"PENDING", "PODS", "WHY"}, false);
  for (const PendingGroup& group : group_pending(pending)) {
    std::string why;
    for (const auto& [reason, nodes] : simulation::reasons_in(group.message))
      why += (why.empty() ? "" : "; ") + reason + (nodes != 0 ? " (" + counted(nodes, "node") + ")" : "");
    const bool is_lone_pod = group.pods.size() == 1 && group.workload.starts_with("Pod/");
    table.add({is_lone_pod ? group.pods.front()->key() : group.workload, std::to_string(group.pods.size()), why});
  }
  table.print(out);
}

void print_troubles(const simulation::Troubles& troubles, bool is_wide, std::ostream& out) {
  ShortTable preempted({"PREEMPTED", "NODE", "BY"}, is_wide);
  ShortTable not_created({"NOT CREATED", "PODS", "WHY"}, is_wide);
  ShortTable stuck({"STUCK ROLLOUT", "UPDATED"}, is_wide);
  ShortTable blocked({"NOT EVICTED", "BUDGET"}, is_wide);
  ShortTable delayed({"DELAYED", "WHILE DRAINING", "WHY"}, is_wide);
  ShortTable outages({"OUTAGE", "COMES BACK"}, is_wide);
  ShortTable lost({"LOST", "WHY"}, is_wide);
  for (const auto& each : troubles.preempted)
    preempted.add({each.pod->key(), each.pod->node_name, each.preemptor->key()});
  for (const auto& each : troubles.not_created)
    not_created.add({each.workload, std::to_string(each.pods), each.reason});
  for (const auto& each : troubles.stuck)
    stuck.add({each.workload, fmt::format("{} of {}", each.updated, each.wanted)});
  for (const auto& each : troubles.blocked) blocked.add({each.pod->key(), each.budget});
  for (const auto& each : troubles.delayed)
    delayed.add({each.pod->key(), each.node, simulation::reasons_in(each.message).front().first});
  for (const auto& each : troubles.outages) outages.add({each.workload, each.recovers ? "yes" : "no"});
  for (const auto& each : troubles.lost) lost.add({each.pod->key(), each.reason});
  for (const ShortTable* table : {&preempted, &not_created, &stuck, &blocked, &delayed, &outages, &lost})
    table->print(out);
}

std::string count_troubles(const simulation::Troubles& troubles, bool counts_victims) {
  const std::size_t not_created = troubles.pods_not_created();
  std::string text;
  for (const auto& [count, noun, state] :
       {std::tuple(counts_victims ? troubles.preempted.size() : 0, "pod", "preempted"),
        std::tuple(not_created, "pod", "not created"), std::tuple(troubles.stuck.size(), "rollout", "stuck"),
        std::tuple(troubles.blocked.size(), "eviction", "blocked"),
        std::tuple(troubles.delayed.size(), "pod", "delayed"),
        std::tuple(troubles.outages.size(), "workload", "with an outage"),
        std::tuple(troubles.lost.size(), "pod", "lost")}) {
    if (count != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", counted(count, noun), state);
  }
  return text;
}

// In a summary, objects about which there is the same to say share a row.
void print_remarks(const char* heading, const std::vector<History::Remark>& remarks, bool is_wide, std::ostream& out) {
  std::map<std::string_view, std::size_t> counts;
  for (const auto& [object, text] : remarks) ++counts[text];
  ShortTable table({heading, ""}, is_wide);
  for (const auto& [object, text] : remarks) {
    const std::size_t count = is_wide ? 1 : std::exchange(counts[text], 0);
    if (count != 0)
      table.add({(object.empty() ? "-" : object) + (count > 1 ? fmt::format(" and {} more", count - 1) : ""), text});
  }
  table.print(out);
}

void merge_remarks(std::vector<History::Remark>& remarks, const History::Remarks& more) {
  const std::set<History::Remark> known(remarks.begin(), remarks.end());
  std::ranges::copy_if(more.all(), std::back_inserter(remarks),
                       [&](const History::Remark& each) { return !known.contains(each); });
}

void print_section(const ResultSection& section, bool is_wide, std::ostream& out) {
  if (section.table.empty()) return;
  ShortTable table(section.table.front(), is_wide);
  for (std::size_t row = 1; row < section.table.size(); ++row) table.add(section.table[row]);
  table.print(out);
}

void print_result(const SimulationResult& result, bool is_wide, std::ostream& out) {
  if (is_wide || result.placements.size() <= kRowsInSummary) print_placements(result, out);
  print_workloads(result, is_wide, out);
  print_pending(result.pending, is_wide, out);
  print_troubles(result, is_wide, out);
  for (const ResultSection& section : result.sections) print_section(section, is_wide, out);
  print_pools(result, is_wide, out);
  print_scenarios(result, is_wide, out);
  print_remarks("NOT MODELLED", result.unmodelled, is_wide, out);
  print_remarks("NOTICE", result.notices, is_wide, out);
  print_totals(result, out);
}

}  // namespace berth
