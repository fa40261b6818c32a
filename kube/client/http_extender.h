#pragma once

#include <memory>
#include <vector>

#include "framework/plugin/extender.h"

namespace berth {

// Throws InputError if a certificate file cannot be read.
std::vector<std::shared_ptr<Extender>> make_extenders(const std::vector<ExtenderConfig>& configs);

}  // namespace berth
