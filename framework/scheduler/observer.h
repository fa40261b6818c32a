#pragma once

#include <string_view>

#include "framework/config/config.h"
#include "framework/model/objects.h"
#include "framework/plugin/decision.h"
#include "framework/plugin/plugin.h"

namespace berth {

// Is told what the scheduler does, on its thread, and must not block. The scheduler does not own its observers. An
// observer that needs timers or writes uses the scheduler's Handle.
class SchedulerObserver {
 public:
  virtual ~SchedulerObserver() = default;

  // Called before and after the scheduler handles each change, also for other schedulers' pods.
  virtual void before_change(const Change& /*change*/) {}
  virtual void after_change(const Change& /*change*/) {}
  // Called once, when every first list has been applied.
  virtual void on_synced() {}
  // Called at the end of each Scheduler::run. An observer that gathers work should send it now.
  virtual void on_pause() {}

  // `took` is zero without a stopwatch, here and below.
  virtual void on_decision(const Decision& /*decision*/, Duration /*took*/) {}
  // The node actor has refused a reservation that on_decision announced. The pod is tried again.
  virtual void on_refused_by_node(const Pod& /*pod*/) {}
  virtual void on_bound(const QueuedPod& /*pod*/, const std::string& /*node*/) {}
  // An extension point has run. Called only if the scheduler has a stopwatch.
  virtual void on_point(std::string_view /*profile*/, Point /*point*/, Status::Code /*code*/, Duration /*took*/) {}
  // A pod entered "active", "backoff", "unschedulable" or "gated". Both texts are literals.
  virtual void on_queued(std::string_view /*queue*/, std::string_view /*event*/) {}
};

}  // namespace berth
