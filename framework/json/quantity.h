#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace berth {

// Thousandths of a unit: the precision that the API server keeps.
using Millis = __int128;

// Reads text such as "1.5Gi", "250m" or "2e9", rounding up. Returns nothing for other text, a negative amount or more
// than 2^63 units.
std::optional<Millis> parse_quantity(std::string_view text);
// Converts to the unit that Resources uses for this resource, rounding up.
std::int64_t to_amount(std::string_view resource, Millis quantity);

}  // namespace berth
