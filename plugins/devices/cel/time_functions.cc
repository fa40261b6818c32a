// CEL's timestamps and durations.
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <re2/re2.h>

#include <array>
#include <charconv>
#include <limits>
#include <string>

#include "plugins/devices/cel/library.h"

namespace berth::cel {
namespace {

Value checked(absl::Time time) {
  const absl::civil_year_t year = absl::ToCivilYear(time, absl::UTCTimeZone()).year();
  return year >= 1 && year <= 9999 ? Value::of_timestamp(time) : Value::error("timestamp overflow");
}

Value checked(absl::Duration length) {
  const std::int64_t nanoseconds = absl::ToInt64Nanoseconds(length);
  const bool fits = absl::AbsDuration(length) <= absl::Nanoseconds(std::numeric_limits<std::int64_t>::max());
  return fits ? Value::of_duration(nanoseconds) : Value::error("integer overflow");
}

absl::Duration length_in(const Value& value) { return absl::Nanoseconds(value.as_int()); }

Value make_timestamp(const Call& c) {
  c.cost.add(20 + c[0].text().size());
  const std::optional<absl::Time> time = parse_timestamp(c[0].text());
  return time ? checked(*time) : Value::error("type conversion error from 'string' to 'google.protobuf.Timestamp'");
}

Value make_duration(const Call& c) {
  c.cost.add(5 + c[0].text().size());
  absl::Duration length;
  if (absl::ParseDuration(absl::StrReplaceAll(c[0].text(), {{"µ", "u"}, {"μ", "u"}}), &length)) return checked(length);
  return Value::error("type conversion error from 'string' to 'google.protobuf.Duration'");
}

Value duration_text(const Call& c) {
  std::array<char, 48> text{};
  char* end =
      std::to_chars(text.begin(), text.end(), absl::ToDoubleSeconds(length_in(c[0])), std::chars_format::fixed).ptr;
  return Value::of_string(std::string(text.data(), end) + 's');
}

Value timestamp_text(const Call& c) {
  c.cost.add(10);
  return Value::of_string(absl::FormatTime("%E4Y-%m-%dT%H:%M:%E*SZ", c[0].timestamp(), absl::UTCTimeZone()));
}

// An offset such as "-08:00", or a name. Abseil takes a name for a file's, so it may not have dots or begin with a
// slash.
std::optional<absl::TimeZone> zone_named(const std::string& text) {
  static const re2::RE2 offset(R"(([+-]?)(\d\d?):(\d\d))");
  static const re2::RE2 name(R"([A-Z][\w/+-]{0,63})");
  std::string sign;
  int hours = 0;
  int minutes = 0;
  if (re2::RE2::FullMatch(text, offset, &sign, &hours, &minutes))
    return absl::FixedTimeZone((sign == "-" ? -60 : 60) * (60 * hours + minutes));
  absl::TimeZone zone;
  if (text.empty() || (re2::RE2::FullMatch(text, name) && absl::LoadTimeZone(text, &zone))) return zone;
  return std::nullopt;
}

template <std::int64_t (*Part)(absl::CivilSecond)>
Value part_of_time(const Call& c) {
  c.cost.add(c.size() == 2 ? 1000 : 2);  // A zone may have to be read from disk.
  const std::optional<absl::TimeZone> zone = c.size() == 2 ? zone_named(c[1].text()) : absl::UTCTimeZone();
  if (!zone) return Value::error("unknown time zone " + c[1].text().substr(0, 64));
  return Value::of_int(Part(absl::ToCivilSecond(c[0].timestamp(), *zone)));
}

std::int64_t year_of(absl::CivilSecond time) { return time.year(); }
std::int64_t month_of(absl::CivilSecond time) { return time.month() - 1; }
std::int64_t date_of(absl::CivilSecond time) { return time.day(); }
std::int64_t day_of_month(absl::CivilSecond time) { return time.day() - 1; }
std::int64_t day_of_year(absl::CivilSecond time) { return absl::GetYearDay(time) - 1; }
std::int64_t day_of_week(absl::CivilSecond time) { return (static_cast<int>(absl::GetWeekday(time)) + 1) % 7; }
std::int64_t hour_of(absl::CivilSecond time) { return time.hour(); }
std::int64_t minute_of(absl::CivilSecond time) { return time.minute(); }
std::int64_t second_of(absl::CivilSecond time) { return time.second(); }

Value millisecond_of(const Call& c) {
  return Value::of_int(absl::ToUnixMillis(c[0].timestamp()) - 1000 * absl::ToUnixSeconds(c[0].timestamp()));
}

template <std::int64_t Milliseconds>
Value whole_units(const Call& c) {
  return Value::of_int(c[0].as_int() / (Milliseconds * 1'000'000));
}

constexpr Overload kTimeFunctions[] = {
    {"timestamp", "s", make_timestamp},
    {"timestamp", "i", [](const Call& c) { return checked(absl::FromUnixSeconds(c[0].as_int())); }},
    {"timestamp", "T", [](const Call& c) { return c[0]; }},
    {"duration", "s", make_duration},
    {"duration", "D", [](const Call& c) { return c[0]; }},
    {"int", "T", [](const Call& c) { return Value::of_int(absl::ToUnixSeconds(c[0].timestamp())); }},
    {"int", "D", [](const Call& c) { return Value::of_int(c[0].as_int()); }},
    {"string", "T", timestamp_text},
    {"string", "D", duration_text},
    {"+", "DD", [](const Call& c) { return checked(length_in(c[0]) + length_in(c[1])); }},
    {"+", "TD", [](const Call& c) { return checked(c[0].timestamp() + length_in(c[1])); }},
    {"+", "DT", [](const Call& c) { return checked(c[1].timestamp() + length_in(c[0])); }},
    {"-", "DD", [](const Call& c) { return checked(length_in(c[0]) - length_in(c[1])); }},
    {"-", "TD", [](const Call& c) { return checked(c[0].timestamp() - length_in(c[1])); }},
    {"-", "TT", [](const Call& c) { return checked(c[0].timestamp() - c[1].timestamp()); }},
    {".getHours", "D", whole_units<3'600'000>},
    {".getMinutes", "D", whole_units<60'000>},
    {".getSeconds", "D", whole_units<1000>},
    {".getMilliseconds", "D", whole_units<1>},
    {".getFullYear", "T", part_of_time<year_of>},
    {".getFullYear", "Ts", part_of_time<year_of>},
    {".getMonth", "T", part_of_time<month_of>},
    {".getMonth", "Ts", part_of_time<month_of>},
    {".getDate", "T", part_of_time<date_of>},
    {".getDate", "Ts", part_of_time<date_of>},
    {".getDayOfMonth", "T", part_of_time<day_of_month>},
    {".getDayOfMonth", "Ts", part_of_time<day_of_month>},
    {".getDayOfYear", "T", part_of_time<day_of_year>},
    {".getDayOfYear", "Ts", part_of_time<day_of_year>},
    {".getDayOfWeek", "T", part_of_time<day_of_week>},
    {".getDayOfWeek", "Ts", part_of_time<day_of_week>},
    {".getHours", "T", part_of_time<hour_of>},
    {".getHours", "Ts", part_of_time<hour_of>},
    {".getMinutes", "T", part_of_time<minute_of>},
    {".getMinutes", "Ts", part_of_time<minute_of>},
    {".getSeconds", "T", part_of_time<second_of>},
    {".getSeconds", "Ts", part_of_time<second_of>},
    {".getMilliseconds", "T", millisecond_of},
    {".getMilliseconds", "Ts", millisecond_of},
};

}  // namespace

std::span<const Overload> time_functions() { return kTimeFunctions; }

std::optional<absl::Time> parse_timestamp(const std::string& text) {
  static const re2::RE2 form(R"(\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:\d\d))");
  absl::Time time;
  if (re2::RE2::FullMatch(text, form) && absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) return time;
  return std::nullopt;
}

}  // namespace berth::cel
