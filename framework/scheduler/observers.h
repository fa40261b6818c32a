#pragma once

#include <functional>
#include <vector>

#include "framework/profile/profile.h"
#include "framework/scheduler/observer.h"

namespace berth {

// Calls all of a scheduler's observers, and reads the stopwatch for their timings.
class Observers {
 public:
  explicit Observers(std::function<Duration()> stopwatch) : stopwatch_(std::move(stopwatch)) {}

  void add(SchedulerObserver* observer) { observers_.push_back(observer); }

  template <class Hook, class... Args>
  void tell(Hook hook, const Args&... args) const {
    for (SchedulerObserver* observer : observers_) (observer->*hook)(args...);
  }
  [[nodiscard]] Duration reading() const { return stopwatch_ ? stopwatch_() : Duration(); }
  void point_done(const Profile& profile, Point point, Status::Code code, Duration began) const {
    if (stopwatch_) tell(&SchedulerObserver::on_point, profile.name(), point, code, reading() - began);
  }

 private:
  std::function<Duration()> stopwatch_;
  std::vector<SchedulerObserver*> observers_;
};

}  // namespace berth
