#pragma once

#include <absl/status/status.h>

#include <functional>
#include <utility>

#include "framework/ledger/timers.h"

namespace berth {

// Asks the scheduler once a second whether it can work, from the thread that keeps the Lease. It counts its own ticks
// and not the time, so a pause of the whole process is not blamed on the scheduler.
class Watchdog {
 public:
  // A scheduler that has left a question unanswered for this many ticks is stuck.
  static constexpr int kPatience = 60;

  // `ask` has the scheduler answer on the watchdog's thread, with an error if it cannot bind. `on_trouble` is called
  // for each such error, and at each tick while the scheduler is stuck.
  Watchdog(Timers& timers, std::function<void(std::function<void(absl::Status)>)> ask,
           std::function<void(const absl::Status&)> on_trouble)
      : timers_(timers), ask_(std::move(ask)), on_trouble_(std::move(on_trouble)) {}

  void start() { tick(); }
  [[nodiscard]] bool is_stuck() const { return unanswered_ticks_ > kPatience; }

 private:
  void tick();

  Timers& timers_;
  std::function<void(std::function<void(absl::Status)>)> ask_;
  std::function<void(const absl::Status&)> on_trouble_;
  int unanswered_ticks_ = 0;
};

}  // namespace berth
