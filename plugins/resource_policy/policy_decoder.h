#pragma once

#include "framework/json/field.h"
#include "framework/model/policy.h"

namespace berth {

// Refuses what the CRD refuses.
void decode_policy(const Field& object, ResourcePolicy& policy);

}  // namespace berth
