#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "framework/scheduler/scheduler.h"

namespace berth {

// An Explanation, with what helps a person to act on it.
struct Findings {
  struct Miss {
    std::string node;
    std::vector<std::string> shortfalls;
  };
  struct Unit {
    std::string name;
    std::int64_t pods = 0;
    std::optional<std::int32_t> max_count;
    std::string use;
    std::string passed_over;  // Why the pod cannot go there; empty if it can.
  };

  Explanation explanation;
  std::string bound_to;
  std::vector<Miss> nearest;  // If no node fits.
  std::string policy;
  std::vector<Unit> units;  // In the order in which they are tried.
  std::string chosen_unit;
};

// A bound pod is judged as if it were pending.
Findings examine(Scheduler& scheduler, const PodPtr& pod, Time now);

void print_findings(const Findings& findings, std::ostream& out);
std::string findings_to_json(const Findings& findings);

}  // namespace berth
