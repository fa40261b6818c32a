#pragma once

#include "framework/config/config.h"

namespace berth {

// Reads a KubeSchedulerConfiguration v1. Throws InputError.
SchedulerConfig decode_scheduler_config(const Settings& file);
// Throws InputError if the durations cannot work together.
void check_leader_election(const LeaderElectionConfig& election);

}  // namespace berth
