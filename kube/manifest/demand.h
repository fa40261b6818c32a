#pragma once

#include "framework/model/resources.h"
#include "kube/manifest/field.h"

namespace berth {

// A pod's needs. `status` may be absent.
Demand decode_demand(const Field& spec, const Field& status);
Resources decode_resources(const Field& list);

}  // namespace berth
