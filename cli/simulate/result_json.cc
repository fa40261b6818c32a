#include "cli/simulate/result_json.h"

#include <array>
#include <cmath>

#include "cli/simulate/result.h"

namespace berth {
namespace {

using Json = JsonWriter::Json;

Json placement_json(const simulation::Outcome::Placed& each) {
  Json placement = Json::object();
  placement["pod"] = each.pod->key();
  placement["node"] = each.pod->node_name;
  for (const auto& [name, value] : each.members) placement[name] = value;
  return placement;
}

Json workload_json(const simulation::Outcome::WorkloadRow& each) {
  return {{"workload", each.workload},      {"bound", each.bound},
          {"placed", each.placed},          {"pending", each.pending},
          {"notCreated", each.not_created}, {"displaced", each.displaced},
          {"deleted", each.deleted}};
}

Json pool_json(const simulation::Outcome::Pool& pool) {
  Json shares = Json::object();
  pool.allocatable.for_each([&](std::string_view name, std::int64_t room) {
    const double share = static_cast<double>(pool.requested.get(name)) / static_cast<double>(room);
    shares[std::string(name)] = std::round(share * 1e4) / 1e4;
  });
  return {{"name", pool.name},
          {"nodes", pool.nodes},
          {"nodesDown", pool.nodes_down},
          {"nodesInUse", pool.nodes_in_use},
          {"utilisation", std::move(shares)}};
}

}  // namespace

Json scenario_json(const simulation::Questions::Scenario& scenario) {
  Json harmed = Json::array();
  for (const simulation::Questions::Harm& each : scenario.harmed) {
    harmed.push_back(
        {{"workload", each.workload},
         {"outage", text_or_null(std::array{"", "brief", "lasting"}[static_cast<std::size_t>(each.outage)])},
         {"displaced", each.displaced},
         {"pending", each.pending},
         {"lost", each.lost},
         {"cause", text_or_null(each.cause)}});
  }
  return {{"name", scenario.name},
          {"nodes", scenario.nodes},
          {"displaced", scenario.displaced},
          {"pending", scenario.pending},
          {"newPending", scenario.new_pending},
          {"notCreated", scenario.not_created},
          {"outages", scenario.outages},
          {"lost", scenario.lost},
          {"preempted", scenario.preempted},
          {"cause", text_or_null(scenario.cause)},
          {"harmed", std::move(harmed)}};
}

void add_pending(JsonWriter& writer, std::string_view name, const std::vector<simulation::Outcome::Pending>& pending) {
  writer.add_list(name, pending, [](const auto& each) {
    return Json{{"pod", each.pod->key()}, {"message", each.message}};
  });
}

void add_remarks(JsonWriter& writer, std::string_view name, const std::vector<simulation::History::Remark>& remarks) {
  writer.add_list(name, remarks, [](const auto& each) {
    return Json{{"object", each.first}, {"reason", each.second}};
  });
}

void add_troubles(JsonWriter& writer, const simulation::Troubles& troubles) {
  writer.add_list("preempted", troubles.preempted, [](const auto& each) {
    return Json{{"pod", each.pod->key()}, {"node", each.pod->node_name}, {"by", each.preemptor->key()}};
  });
  writer.add_list("notCreated", troubles.not_created, [](const auto& each) {
    return Json{{"workload", each.workload}, {"pods", each.pods}, {"reason", each.reason}};
  });
  writer.add_list("stuck", troubles.stuck, [](const auto& each) {
    return Json{{"workload", each.workload}, {"updated", each.updated}, {"wanted", each.wanted}};
  });
  writer.add_list("outages", troubles.outages, [](const auto& each) {
    return Json{{"workload", each.workload}, {"recovers", each.recovers}};
  });
  writer.add_list("lost", troubles.lost, [](const auto& each) {
    return Json{{"pod", each.pod->key()}, {"reason", each.reason}};
  });
  writer.add_list("delayed", troubles.delayed, [](const auto& each) {
    return Json{{"pod", each.pod->key()}, {"node", each.node}, {"message", each.message}};
  });
  writer.add_list("blocked", troubles.blocked, [](const auto& each) {
    return Json{{"pod", each.pod->key()}, {"budget", each.budget}};
  });
}

void print_result_json(const SimulationResult& result, std::ostream& out) {
  JsonWriter writer(out);
  writer.add_list("placements", result.placements, placement_json);
  add_pending(writer, "unschedulable", result.pending);
  std::vector<std::string> new_pending;
  for (const simulation::Outcome::Pending& each : result.pending) {
    if (each.is_new) new_pending.push_back(each.pod->key());
  }
  writer.add_list("newPending", new_pending);
  add_troubles(writer, result);
  add_remarks(writer, "unmodelled", result.unmodelled);
  add_remarks(writer, "notices", result.notices);
  writer.add_list("workloads", result.workloads, workload_json);
  writer.add("poolLabel", text_or_null(result.pool_label));
  writer.add_list("pools", result.pools, pool_json);
  writer.add_list("scenarios", result.scenarios, scenario_json);
  for (const ResultSection& section : result.sections) writer.begin(section.name) << section.json;
  writer.add("stats", {{"loadSeconds", result.load_seconds},
                       {"scheduleSeconds", result.schedule_seconds},
                       {"scheduleCpuSeconds", result.schedule_cpu_seconds}});
}

}  // namespace berth
