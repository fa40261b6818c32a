#pragma once

#include <chrono>

namespace berth {

// Time is always an argument: nothing in the framework reads a clock.
using Duration = std::chrono::nanoseconds;
using Time = std::chrono::sys_time<Duration>;

inline constexpr Time kNever = Time::max();

}  // namespace berth
