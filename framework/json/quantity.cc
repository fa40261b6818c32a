#include "framework/json/quantity.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "framework/model/resources.h"

namespace berth {
namespace {

constexpr Millis kLargest = Millis{std::numeric_limits<std::int64_t>::max()} * 1000;
constexpr std::size_t kMaxLength = 128;

struct Scale {
  int tens = 0;
  int kibis = 0;
};

std::optional<Scale> scale_of(std::string_view suffix) {
  if (suffix.empty()) return Scale{};
  if (const std::size_t at = std::string_view("num kMGTPE").find(suffix[0]);
      suffix.size() == 1 && suffix != " " && at != std::string_view::npos)
    return Scale{3 * (static_cast<int>(at) - 3)};
  if (const std::size_t at = std::string_view("KMGTPE").find(suffix[0]);
      suffix.substr(1) == "i" && at != std::string_view::npos)
    return Scale{0, static_cast<int>(at) + 1};
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  suffix.remove_prefix(suffix.substr(1, 1) == "+" ? 2 : 1);
  std::int16_t tens = 0;
  const auto [end, error] = std::from_chars(suffix.begin(), suffix.end(), tens);
  return error == std::errc() && end == suffix.end() ? std::optional(Scale{tens}) : std::nullopt;
}

}  // namespace

std::optional<Millis> parse_quantity(std::string_view text) {
  if (text.size() > kMaxLength) return std::nullopt;
  if (text.starts_with('+')) text.remove_prefix(1);
  absl::InlinedVector<std::uint8_t, 32> digits;  // Least significant first.
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const std::optional<Scale> scale = scale_of(text.substr(number.size()));
  const std::size_t point = number.find('.');
  for (auto letter = number.rbegin(); letter != number.rend(); ++letter) {
    if (*letter != '.') digits.push_back(*letter - '0');
  }
  if (!scale || digits.empty() || point != number.rfind('.')) return std::nullopt;
  for (int i = 0; i < scale->kibis; ++i) {
    unsigned carry = 0;
    for (std::uint8_t& digit : digits) {
      carry += digit * 1024U;
      digit = carry % 10;
      carry /= 10;
    }
    for (; carry != 0; carry /= 10) digits.push_back(carry % 10);
  }
  const int shift =
      3 + scale->tens - (point == std::string_view::npos ? 0 : static_cast<int>(number.size() - point - 1));
  Millis value = 0;
  bool inexact = false;
  for (int place = static_cast<int>(digits.size()) - 1 + shift; place >= std::min(shift, 0) && value <= kLargest;
       --place) {
    const int digit = place >= shift ? digits[place - shift] : 0;
    if (place >= 0) value = value * 10 + digit;
    inexact |= place < 0 && digit != 0;
  }
  return value <= kLargest ? std::optional(value + (inexact ? 1 : 0)) : std::nullopt;
}

std::int64_t to_amount(std::string_view resource, Millis quantity) {
  return static_cast<std::int64_t>(std::min<Millis>(resource == kCpu ? quantity : (quantity + 999) / 1000,
                                                    std::numeric_limits<std::int64_t>::max()));
}

}  // namespace berth
