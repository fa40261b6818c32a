#pragma once

#include "framework/json/field.h"
#include "framework/model/resources.h"

namespace berth {

// A pod's needs. `status` may be absent.
Demand decode_demand(const Field& spec, const Field& status);
Resources decode_resources(const Field& list);

}  // namespace berth
