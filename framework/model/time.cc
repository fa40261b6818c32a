#include "framework/model/time.h"

#include <absl/time/time.h>

#include <algorithm>
#include <cstdint>

namespace berth {
namespace {

// Clamped, so that adding a duration cannot overflow.
Time clamped(absl::Time time) {
  return Time(Duration(std::clamp<std::int64_t>(absl::ToUnixNanos(time), 0, std::int64_t{5} << 60U)));
}

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  absl::Duration parsed;
  if (!absl::ParseDuration({text.data(), text.size()}, &parsed)) return std::nullopt;
  if (parsed < absl::ZeroDuration() || parsed > absl::Hours(100 * 366 * 24)) return std::nullopt;
  return absl::ToChronoNanoseconds(parsed);
}

std::string format_duration(Duration duration) { return absl::FormatDuration(absl::FromChrono(duration)); }

std::optional<Time> parse_time(std::string_view text) {
  absl::Time parsed;
  if (!absl::ParseTime(absl::RFC3339_full, {text.data(), text.size()}, &parsed, nullptr)) return std::nullopt;
  return clamped(parsed);
}

Time time_from_seconds(std::int64_t since_epoch) { return clamped(absl::FromUnixSeconds(since_epoch)); }

std::string format_time(Time time) {
  return absl::FormatTime("%Y-%m-%d%ET%H:%M:%SZ", absl::FromUnixNanos(time.time_since_epoch().count()),
                          absl::UTCTimeZone());
}

std::string format_micro_time(Time time) {
  return absl::FormatTime("%Y-%m-%d%ET%H:%M:%E6SZ", absl::FromUnixNanos(time.time_since_epoch().count()),
                          absl::UTCTimeZone());
}

}  // namespace berth
