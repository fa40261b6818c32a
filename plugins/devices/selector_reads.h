#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plugins/devices/cel/expression.h"

namespace berth::devices {

// The names, without their domains, of all attributes and capacities that a selector can see. Nothing if that is not
// plain from the text, as when it computes a name or uses a whole map.
std::optional<std::vector<std::string>> names_read_by(const cel::Expression& selector);

// A selector is false for each device that has the attribute, as a string, with none of these values.
struct Pin {
  std::string attribute;  // "domain/name"
  std::vector<std::string> values;
};

// Those that are plain from the text, as in `device.attributes["gpu.example.com"].uuid == "GPU-1" && …`.
std::vector<Pin> pins_of(const cel::Expression& selector);

}  // namespace berth::devices
