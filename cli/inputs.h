#pragma once

#include <string>
#include <vector>

#include "framework/plugin/registry.h"
#include "framework/profile/enabled_plugins.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// The configuration file's settings and extenders; the defaults if `path` is empty.
SchedulerOptions options_from_config(const std::string& path);
// Logs what was skipped or looks wrong.
std::vector<Object> load_files(const std::vector<std::string>& paths, const Schema& schema, Time now);

// A scheduler that only looks at a cluster.
class Onlooker final : private Outbox {
 public:
  Onlooker(const Registry& registry, SchedulerOptions options, const std::vector<Object>& objects, Time now);

  Scheduler& scheduler() { return scheduler_; }
  Cluster& cluster() { return scheduler_.handle().cluster(); }

 private:
  void send(Write /*write*/, WriteDone /*done*/) override { BERTH_CHECK(!"no cycle runs, so nothing is written"); }

  Scheduler scheduler_;
};

void log_warnings(const Scheduler& scheduler);

}  // namespace berth
