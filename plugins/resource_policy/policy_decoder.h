#pragma once

#include <string_view>

#include "framework/json/field.h"
#include "plugins/resource_policy/policy.h"

namespace berth {

// If this throws, the policy has no units. It then selects its own pods or, if its selector is what cannot be read,
// every pod of its namespace, so that no pod escapes its caps. A cluster-wide policy with such a selector takes no pod,
// since it would stop the whole cluster.
void decode_policy(const Field& object, ResourcePolicy& policy);

// Whether a pod could request a resource of this name.
bool is_resource_name(std::string_view name);

}  // namespace berth
