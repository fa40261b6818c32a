#pragma once

#include <string_view>

#include "framework/json/field.h"

namespace berth::simulation {

// Throws InputError if the API server would refuse the update for a field that cannot be changed. `kind` is as
// qualified_kind gives it. Either version may lack the server's defaults, and `before` may be redacted.
void check_immutable_fields(std::string_view kind, const Field& before, const Field& after);

}  // namespace berth::simulation
