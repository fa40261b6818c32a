#include <fmt/core.h>

#include "cli/simulate/json_lists.h"
#include "cli/simulate/result.h"

namespace berth {
namespace {

std::string placement_json(const simulation::Outcome::Placed& each) {
  std::string text =
      fmt::format(R"({{"pod":{},"node":{})", json_string(each.pod->key()), json_string(each.pod->node_name));
  for (const auto& [name, value] : each.members) text += fmt::format(",{}:{}", json_string(name), json_string(value));
  return text += '}';
}

std::string workload_json(const simulation::Outcome::WorkloadRow& each) {
  return fmt::format(
      R"({{"workload":{},"bound":{},"placed":{},"pending":{},"notCreated":{},"displaced":{},"deleted":{}}})",
      json_string(each.workload), each.bound, each.placed, each.pending, each.not_created, each.displaced,
      each.deleted);
}

std::string pool_json(const simulation::Outcome::Pool& pool) {
  std::string shares;
  pool.allocatable.for_each([&](std::string_view name, std::int64_t room) {
    shares += fmt::format("{}{}:{:.4f}", shares.empty() ? "" : ",", json_string(name),
                          static_cast<double>(pool.requested.get(name)) / static_cast<double>(room));
  });
  return fmt::format(R"({{"name":{},"nodes":{},"nodesDown":{},"nodesInUse":{},"utilisation":{{{}}}}})",
                     json_string(pool.name), pool.nodes, pool.nodes_down, pool.nodes_in_use, shares);
}

std::string scenario_json(const simulation::Questions::Scenario& each) {
  return fmt::format(R"({{"name":{},"nodes":{},"displaced":{},"pending":{},"newPending":{},"notCreated":{},)"
                     R"("lost":{},"preempted":{},"cause":{}}})",
                     json_string(each.name), each.nodes, each.displaced, each.pending, each.new_pending,
                     each.not_created, each.lost, each.preempted,
                     each.cause.empty() ? "null" : json_string(each.cause));
}

}  // namespace

void print_troubles_json(const simulation::Troubles& troubles, std::ostream& out) {
  print_json_list(out, "preempted", troubles.preempted, [](const auto& each) {
    return fmt::format(R"({{"pod":{},"node":{},"by":{}}})", json_string(each.pod->key()),
                       json_string(each.pod->node_name), json_string(each.preemptor->key()));
  });
  print_json_list(out, "notCreated", troubles.not_created, [](const auto& each) {
    return fmt::format(R"({{"workload":{},"pods":{},"reason":{}}})", json_string(each.workload), each.pods,
                       json_string(each.reason));
  });
  print_json_list(out, "stuck", troubles.stuck, [](const auto& each) {
    return fmt::format(R"({{"workload":{},"updated":{},"wanted":{}}})", json_string(each.workload), each.updated,
                       each.wanted);
  });
  print_json_list(out, "lost", troubles.lost, [](const auto& each) {
    return fmt::format(R"({{"pod":{},"reason":{}}})", json_string(each.pod->key()), json_string(each.reason));
  });
  print_json_list(out, "blocked", troubles.blocked, [](const auto& each) {
    return fmt::format(R"({{"pod":{},"budget":{}}})", json_string(each.pod->key()), json_string(each.budget));
  });
}

void print_result_json(const SimulationResult& result, std::ostream& out) {
  out << '{';
  print_json_list(out, "placements", result.placements, placement_json);
  print_json_list(out, "unschedulable", result.pending, pending_json);
  std::vector<std::string> new_pending;
  for (const simulation::Outcome::Pending& each : result.pending) {
    if (each.is_new) new_pending.push_back(each.pod->key());
  }
  print_json_list(out, "newPending", new_pending, json_string);
  print_troubles_json(result, out);
  print_json_list(out, "unmodelled", result.unmodelled, remark_json);
  print_json_list(out, "notices", result.notices, remark_json);
  print_json_list(out, "workloads", result.workloads, workload_json);
  out << R"("poolLabel":)" << (result.pool_label.empty() ? "null" : json_string(result.pool_label)) << ",\n";
  print_json_list(out, "pools", result.pools, pool_json);
  print_json_list(out, "scenarios", result.scenarios, scenario_json);
  for (const ResultSection& section : result.sections) out << json_string(section.name) << ':' << section.json << ",\n";
  out << fmt::format(R"("stats":{{"loadSeconds":{:.6f},"scheduleSeconds":{:.6f},"scheduleCpuSeconds":{:.6f}}}}})",
                     result.load_seconds, result.schedule_seconds, result.schedule_cpu_seconds)
      << '\n';
}

}  // namespace berth
