#pragma once

#include <optional>

#include "cli/commands.h"
#include "cli/signals.h"
#include "framework/scheduler/scheduler.h"
#include "kube/client/connection.h"

namespace berth {

// The plugins depend on the server's release, so this comes before the scheduler is made. It tries until the server
// answers, and meanwhile serves the health routes, so that the kubelet does not restart a Berth that is only waiting.
// Nothing if told to stop first. Throws InputError rather than wait with a configuration that is wrong.
std::optional<KubernetesRelease> await_release(const RunFlags& flags, const Registry& registry,
                                               const SchedulerOptions& options, const Connection& connection,
                                               const StopSignal& stop);

// Logs the release, the profiles and the Lease, and warns if those clash with a running kube-scheduler.
void log_role(const RunFlags& flags, const SchedulerConfig& config);

}  // namespace berth
