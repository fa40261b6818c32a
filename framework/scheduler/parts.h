#pragma once

#include "framework/scheduler/cycle.h"

namespace berth {

// What the scheduler's parts share. The Scheduler owns all of it.
struct Parts {
  Handle& handle;
  Queue& queue;
  Cycle& cycle;
  const Profile& first_profile;
  const Observers& observers;

  // The pod's own profile, or else the first.
  [[nodiscard]] const Profile& profile_to_judge(const Pod& pod) const {
    const Profile* own = handle.profile_for(pod);
    return own != nullptr ? *own : first_profile;
  }
};

}  // namespace berth
