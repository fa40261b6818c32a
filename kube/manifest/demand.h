#pragma once

#include "framework/config/release.h"
#include "framework/json/field.h"
#include "framework/model/resources.h"

namespace berth {

// A pod's needs. `status` may be absent, and the release matters only if it is not.
Demand decode_demand(const Field& spec, const Field& status, const KubernetesRelease& release = {});
Resources decode_resources(const Field& list);

}  // namespace berth
