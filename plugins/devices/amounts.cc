#include "plugins/devices/amounts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "plugins/devices/cel/quantity.h"

namespace berth::devices {
namespace {

constexpr Nanos kUnit = 1'000'000'000;
constexpr Nanos kLargestAmount = kUnit * std::numeric_limits<std::int64_t>::max();

Nanos rounded_up(Nanos amount, Nanos step) { return (amount + step - 1) / step * step; }

// Steps count in whole units.
Amount next_in_range(const Capacity::Range& range, const Amount& requested) {
  if (requested.nanos < range.min.nanos) return range.min;
  if (!range.step || range.step->nanos == 0) return requested;
  const Nanos min = rounded_up(range.min.nanos, kUnit);
  return {min + rounded_up(rounded_up(requested.nanos, kUnit) - min, rounded_up(range.step->nanos, kUnit)), true};
}

}  // namespace

std::optional<Amount> Amount::parse(std::string_view text) {
  const std::optional<cel::Quantity> quantity = cel::Quantity::parse(text);
  if (!quantity) return std::nullopt;
  return Amount{std::clamp(quantity->nanos(), -kLargestAmount, kLargestAmount), text.ends_with('i')};
}

std::string Amount::text() const {
  if (nanos == 0) return "0";
  const auto with_largest = [](Nanos number, int base, const auto& suffixes) {
    std::size_t place = 0;
    for (; number % base == 0 && place + 1 < suffixes.size(); ++place) number /= base;
    return fmt::format("{}{}", number, suffixes.at(place));
  };
  if (is_binary && nanos % kUnit == 0 && nanos / kUnit >= 1024)
    return with_largest(nanos / kUnit, 1024, std::array{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"});
  return with_largest(nanos, 1000, std::array{"n", "u", "m", "", "k", "M", "G", "T", "P", "E"});
}

const Amount* find_amount(const Amounts& amounts, std::string_view name) {
  const auto found = std::ranges::find(amounts, name, &NamedAmount::name);
  return found != amounts.end() ? &found->amount : nullptr;
}

std::optional<Amount> Capacity::consumed_by(const Amounts& requests) const {
  const Amount* requested = find_amount(requests, name);
  // A negative value must not give capacity back.
  if (requested == nullptr) return default_amount.value_or(value.nanos < 0 ? Amount() : value);
  if (valid_range) {
    const Amount amount = next_in_range(*valid_range, *requested);
    return valid_range->max && amount.nanos > valid_range->max->nanos ? std::nullopt : std::optional(amount);
  }
  if (valid_values.empty()) return *requested;
  const auto least = std::ranges::lower_bound(valid_values, requested->nanos, {}, &Amount::nanos);
  return least != valid_values.end() ? std::optional(*least) : std::nullopt;
}

}  // namespace berth::devices
