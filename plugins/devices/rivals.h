#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>

#include "plugins/devices/model.h"

namespace berth::devices {

// Tells when another scheduler may be about to store an allocation, which it announces nowhere. That can only be so
// while it has a pending pod that needs devices, and shortly after something has happened that makes it decide or shows
// it at work.
class Rivals {
 public:
  // For each version of a pod. `waits` says that it is pending, needs devices and is another scheduler's.
  void pod_changed(const Pod& pod, bool waits, Time now);
  // `is_ours` says that a new allocation, if there is one, is one that this scheduler had announced.
  void claim_changed(const ResourceClaim* before, const ResourceClaim* after, bool is_ours, Time now);

  // Whether a step that has waited since `since` should go on waiting. It never waits for long.
  [[nodiscard]] bool should_wait(Time since, Time now) const;

 private:
  absl::flat_hash_set<std::string> pods_;  // UIDs.
  Time active_at_{};
  Time freed_at_{};
};

}  // namespace berth::devices
