#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plugins/devices/cel/expression.h"

namespace berth::devices {

// The names, without their domains, of all attributes and capacities that a selector can see. Nothing if that is not
// plain from the text, as when it computes a name or uses a whole map.
std::optional<std::vector<std::string>> names_read_by(const cel::Expression& selector);

}  // namespace berth::devices
