#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/config/config.h"
#include "kube/client/connection.h"

// What `explain` says of the scheduler that really runs. What cannot be read is left out.
namespace berth {

// How a bound pod got its node.
struct PastDecision {
  std::string time;
  std::string text;
};

// From a replica's folder, or from the pod's Scheduled event.
std::optional<PastDecision> decision_on_disk(const Pod& pod, const std::string& data_dir);
std::optional<PastDecision> decision_in_event(const Pod& pod, const Connection& connection);

// A sentence for each scheduler of these pending pods whose Lease nobody holds.
std::vector<std::string> absent_leaders(const std::vector<PodPtr>& pods, const SchedulerConfig& config,
                                        const Connection& connection, Time now);

}  // namespace berth
