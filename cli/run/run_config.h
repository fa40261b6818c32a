#pragma once

#include <string>

#include "cli/commands.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// The configuration file with the flags laid over it. Throws InputError.
SchedulerOptions options_for_run(const RunFlags& flags);
// As a KubeSchedulerConfiguration. `redacted` leaves out extenders' private keys.
std::string config_to_json(const SchedulerConfig& config, bool redacted);

}  // namespace berth
