#pragma once

#include <string>

#include "plugins/gangs/gang_index.h"

namespace berth::gangs {

// The patch that brings a PodGroup's status in line with its gang, in the terms of its API. Empty if there is nothing
// to say. The gang must have a group. For one `now`, equal states give equal text.
[[nodiscard]] std::string status_patch(const Gang& gang, Time now);

// Records an event on the gang's PodGroup, or on its pod if it is a lone one. It does nothing without either.
void record_event(Handle& handle, const Gang& gang, bool is_warning, std::string reason, std::string note);

}  // namespace berth::gangs
