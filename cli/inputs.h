#pragma once

#include <string>
#include <vector>

#include "cli/release.h"
#include "framework/plugin/registry.h"
#include "framework/profile/enabled_plugins.h"
#include "framework/scheduler/scheduler.h"
#include "kube/client/connection.h"

namespace berth {

namespace simulation {
struct Input;
}

// The configuration file's settings and extenders; the defaults if `path` is empty.
SchedulerOptions options_from_config(const std::string& path);
// The same for `simulate`, `capacity` and `explain`, whose defaults are those of the chart.
SchedulerOptions options_for_questions(const std::string& path, const Registry& registry);
// Connects to the cluster of `kubeconfig`, or else of the configuration, and sets `config.release` from it.
Connection connect_to(const std::string& kubeconfig, const std::string& context, const ReleaseFlags& release,
                      SchedulerConfig& config);
// The objects of the files as they are, with the pods that their workloads lack. Nothing is removed or scheduled.
std::vector<Object> load_files(const std::vector<std::string>& paths, const Registry& registry,
                               const SchedulerConfig& config, Time now);
// Logs what was replaced, was skipped or looks wrong.
void log_remarks(const simulation::Input& input, const KubernetesRelease& release);

// A scheduler that only looks at a cluster.
class ReadOnlyScheduler final : private Outbox {
 public:
  ReadOnlyScheduler(const Registry& registry, SchedulerOptions options, const std::vector<Object>& objects, Time now);

  Scheduler& scheduler() { return scheduler_; }
  Cluster& cluster() { return scheduler_.handle().cluster(); }

 private:
  void send(Write /*write*/, WriteDone /*done*/) override { BERTH_CHECK(!"no cycle runs, so nothing is written"); }

  Scheduler scheduler_;
};

// The profile with which Scheduler::explain judges the pod: its own, or else the first.
const Profile& judging_profile(const Scheduler& scheduler, const Pod& pod);
void log_warnings(const Scheduler& scheduler);

}  // namespace berth
