#pragma once

#include "framework/model/policy.h"
#include "kube/manifest/field.h"

namespace berth {

// Refuses what the CRD refuses.
void decode_body(const Field& object, ResourcePolicy& policy);

}  // namespace berth
