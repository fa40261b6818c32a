#pragma once

#include <string_view>

#include "framework/config/config.h"
#include "framework/model/objects.h"
#include "framework/plugin/decision.h"
#include "framework/plugin/plugin.h"

namespace berth {

// Follows the scheduler, on its thread. Timers and writes are to be had from its Handle.
class SchedulerObserver {
 public:
  virtual ~SchedulerObserver() = default;

  // Around the scheduler's own handling of each change, whichever scheduler the pod belongs to.
  virtual void before_change(const Change& /*change*/) {}
  virtual void after_change(const Change& /*change*/) {}
  // Once, when every first list has been applied.
  virtual void on_synced() {}
  // After each bout of work, before the scheduler's thread waits or takes its next message: the time to flush.
  virtual void on_pause() {}

  // `took` is zero without a stopwatch, here and below.
  virtual void on_decision(const Decision& /*decision*/, Duration /*took*/) {}
  // The node actor has refused a reservation that on_decision announced. The pod is tried again.
  virtual void on_refused_by_node(const Pod& /*pod*/) {}
  virtual void on_bound(const QueuedPod& /*pod*/, const std::string& /*node*/) {}
  // Only with a stopwatch.
  virtual void on_point(std::string_view /*profile*/, Point /*point*/, Status::Code /*code*/, Duration /*took*/) {}
  // A pod entered "active", "backoff", "unschedulable" or "gated". Both texts are literals.
  virtual void on_queued(std::string_view /*queue*/, std::string_view /*event*/) {}
};

}  // namespace berth
