#pragma once

#include "framework/plugin/registry.h"

// Whether and when pods end by themselves.
namespace berth::gangs {

// A Job, of which only the deadline is read.
struct JobDeadline : Meta {
  std::optional<Duration> limit;
  Time started = kNever;
};

// Whether the pod is ending, has a deadline of its own, or is not restarted once it has succeeded.
[[nodiscard]] bool will_end(const Pod& pod);
// When the pod's own activeDeadlineSeconds or its Job's ends it, or kNever. One that has not started starts `now`.
[[nodiscard]] Time deadline_of(const Cluster& cluster, const Pod& pod, Time now);

void add_pod_end_fields(Registry& registry);

}  // namespace berth::gangs
