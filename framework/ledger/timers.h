#pragma once

#include <functional>

#include "framework/model/time.h"

namespace berth {

// The clock of the thread that keeps the Lease. It reads the same as the scheduler's.
class Timers {
 public:
  virtual ~Timers() = default;
  [[nodiscard]] virtual Time now() const = 0;
  // Runs `task` on that thread once `when` has come.
  virtual void at(Time when, std::function<void()> task) = 0;
};

}  // namespace berth
