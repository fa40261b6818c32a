#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "simulation/questions.h"

namespace berth {

// All that `simulate` reports.
struct SimulationResult : simulation::Outcome {
  std::string scenario_label;  // That of --fail-each.
  std::vector<simulation::Questions::Scenario> scenarios;
  double load_seconds = 0;
  double schedule_seconds = 0;
  double schedule_cpu_seconds = 0;
  bool has_unjudged_edits = false;
};

// The pending pods of one workload that have the same leading reason.
struct PendingGroup {
  std::string workload;
  std::string cause;
  std::string message;  // The first pod's.
  std::vector<PodPtr> pods;
};
// The largest first.
std::vector<PendingGroup> group_pending(const std::vector<simulation::Outcome::Pending>& pending);

// The workloads to which something has happened, those in trouble first.
std::vector<simulation::Outcome::WorkloadRow> changed_workloads(const simulation::Outcome& outcome);

// A summary. With `is_wide`, every pod and every row.
void print_result(const SimulationResult& result, bool is_wide, std::ostream& out);
void print_result_json(const SimulationResult& result, std::ostream& out);
// One page that needs nothing else.
std::string result_page(const SimulationResult& result, const std::vector<simulation::NodeLoad>& before,
                        const std::vector<simulation::NodeLoad>& after, const std::string& command_line);

// Parts that `capacity` prints too.
void print_pending(const std::vector<simulation::Outcome::Pending>& pending, bool is_wide, std::ostream& out);
void print_troubles(const simulation::Troubles& troubles, bool is_wide, std::ostream& out);
void print_section(const ResultSection& section, bool is_wide, std::ostream& out);
// "2 pods not created, 1 rollout stuck", or nothing.
std::string count_troubles(const simulation::Troubles& troubles, bool counts_victims);
void print_remarks(const char* heading, const std::vector<simulation::History::Remark>& remarks, bool is_wide,
                   std::ostream& out);
// Adds those that `remarks` does not have yet.
void merge_remarks(std::vector<simulation::History::Remark>& remarks, const simulation::History::Remarks& more);

}  // namespace berth
