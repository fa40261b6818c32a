#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace berth {

// Thousandths of a unit: the precision that the API server keeps.
using Millis = __int128;

// "1.5Gi", "250m", "2e9", rounded up. Nothing for other text, a negative amount or more than 2^63 units.
std::optional<Millis> parse_quantity(std::string_view text);
// In the units of Resources, rounded up.
std::int64_t to_amount(std::string_view resource, Millis quantity);

}  // namespace berth
