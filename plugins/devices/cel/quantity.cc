#include "plugins/devices/cel/quantity.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <string>

namespace berth::cel {
namespace {

constexpr __int128 kBillion = 1'000'000'000;
constexpr __int128 kMostNanos = kBillion * kBillion * kBillion * kBillion;
constexpr __int128 kMostInt64 = std::numeric_limits<std::int64_t>::max();

struct Suffix {
  int tens = 0;
  int kibis = 0;
};

std::optional<Suffix> parse_suffix(std::string_view text) {
  if (text.empty()) return Suffix{};
  const std::size_t decimal = std::string_view("num kMGTPE").find(text[0]);
  if (text.size() == 1 && text != " " && decimal != std::string_view::npos)
    return Suffix{3 * (static_cast<int>(decimal) - 3)};
  const std::size_t binary = std::string_view("KMGTPE").find(text[0]);
  if (text.substr(1) == "i" && binary != std::string_view::npos) return Suffix{0, static_cast<int>(binary) + 1};
  if (text[0] != 'e' && text[0] != 'E') return std::nullopt;
  text.remove_prefix(text.substr(1, 1) == "+" && text.substr(2, 1) != "-" ? 2 : 1);
  std::int16_t tens = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), tens);
  return error == std::errc() && end == text.end() ? std::optional(Suffix{tens}) : std::nullopt;
}

void multiply_by_1024(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry += (*digit - '0') * 1024;
    *digit = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  digits.insert(0, std::to_string(carry));
}

// `digits` times ten to the power of `shift`, rounded up. Stops a little above kMostNanos.
__int128 shifted(std::string_view digits, int shift) {
  if (digits.find_first_not_of('0') == std::string_view::npos) return 0;
  const int kept = static_cast<int>(digits.size()) + shift;
  __int128 value = 0;
  for (int place = 0; place < kept && value <= kMostNanos; ++place)
    value = value * 10 + (place < static_cast<int>(digits.size()) ? digits[place] - '0' : 0);
  return value + (digits.find_first_not_of('0', std::max(kept, 0)) != std::string_view::npos ? 1 : 0);
}

}  // namespace

std::optional<Quantity> Quantity::parse(std::string_view text) {
  if (text.empty() || text.size() > kMostBytes) return std::nullopt;
  const bool negative = text[0] == '-';
  if (negative || text[0] == '+') text.remove_prefix(1);
  const auto take_digits = [&] {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    return digits;
  };
  std::string_view whole = take_digits();
  whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
  const bool has_point = text.starts_with('.');
  text.remove_prefix(has_point ? 1 : 0);
  const std::string_view fraction = has_point ? take_digits() : std::string_view();
  const std::optional<Suffix> suffix = parse_suffix(text);
  if (!suffix) return std::nullopt;

  std::string digits = std::string(whole) + std::string(fraction);
  for (int i = 0; i < suffix->kibis; ++i) multiply_by_1024(digits);
  const int exponent = suffix->tens - static_cast<int>(fraction.size());
  Quantity quantity;
  quantity.nanos_ = shifted(digits, exponent + 9);
  if (suffix->kibis != 0) quantity.nanos_ = std::min(quantity.nanos_, kMostInt64 * kBillion);
  if (quantity.nanos_ > kMostNanos) return std::nullopt;
  // Kubernetes keeps a quantity in 64 bits if its text is short enough, and only those ever convert to integers.
  const std::size_t length = std::max<std::size_t>(whole.size(), 1) + fraction.size();
  const bool too_long = suffix->kibis != 0 ? static_cast<int>(length) + 3 * suffix->kibis > 14 : length > 18;
  quantity.form_ = too_long ? Form::kTooLong : exponent < 0 ? Form::kFraction : Form::kWhole;
  return negative ? quantity.negated() : quantity;
}

Quantity Quantity::of(std::int64_t units) {
  Quantity quantity;
  quantity.nanos_ = units * kBillion;
  return quantity;
}

Quantity Quantity::canonical() const {
  Quantity stored = *this;
  if (form_ == Form::kFraction && nanos_ % kBillion == 0) stored.form_ = Form::kWhole;
  return stored;
}

std::optional<Quantity> Quantity::plus(const Quantity& other) const {
  Quantity sum;
  sum.nanos_ = nanos_ + other.nanos_;
  sum.form_ = std::max(form_, other.form_);
  return sum.nanos_ <= kMostNanos && sum.nanos_ >= -kMostNanos ? std::optional(sum) : std::nullopt;
}

Quantity Quantity::negated() const {
  Quantity opposite = *this;
  opposite.nanos_ = -nanos_;
  return opposite;
}

int Quantity::compare(const Quantity& other) const {
  return nanos_ < other.nanos_ ? -1 : nanos_ > other.nanos_ ? 1 : 0;
}

std::optional<std::int64_t> Quantity::as_integer() const {
  const __int128 units = nanos_ / kBillion;
  if (form_ != Form::kWhole || units > kMostInt64 || units < -kMostInt64 - 1) return std::nullopt;
  return static_cast<std::int64_t>(units);
}

double Quantity::as_double() const {
  const __int128 units = nanos_ / kBillion;
  return static_cast<double>(units) + static_cast<double>(nanos_ % kBillion) / 1e9;
}

}  // namespace berth::cel
