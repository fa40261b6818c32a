#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace berth {

// Time is always an argument: nothing in the framework reads a clock.
using Duration = std::chrono::nanoseconds;
using Time = std::chrono::sys_time<Duration>;

inline constexpr Time kNever = Time::max();

// Reads text such as "1h30m" or "250ms". Returns nothing for other text, a negative duration or more than a century.
std::optional<Duration> parse_duration(std::string_view text);
std::string format_duration(Duration duration);
// Times are read and written as in RFC 3339.
std::optional<Time> parse_time(std::string_view text);
Time time_from_seconds(std::int64_t since_epoch);
std::string format_time(Time time);
std::string format_micro_time(Time time);

inline double seconds_of(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace berth
