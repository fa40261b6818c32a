#pragma once

#include "framework/config/config.h"

namespace berth {

// Each reads a KubeSchedulerConfiguration v1, and throws InputError.
SchedulerConfig read_scheduler_config(const std::string& path);
SchedulerConfig decode_scheduler_config(const Settings& file);
// Throws InputError if the durations cannot work together.
void check_leader_election(const LeaderElectionConfig& election);
// Throws InputError for a lock other than a Lease, if leader election is still on once the flags have been applied.
void check_resource_lock(const SchedulerConfig& config);

}  // namespace berth
