#pragma once

#include <nlohmann/json_fwd.hpp>

namespace berth::simulation {

// Changes `current` as `kubectl apply` would. Members that `last_applied` has and `applied` lacks are removed, a null
// removes its member, and what neither names stays. With `has_merge_keys`, as for Kubernetes' own kinds, lists such as
// containers merge item by item; any other list is replaced. With a null `last_applied` this is a patch.
void merge_applied(nlohmann::json& current, const nlohmann::json& applied, const nlohmann::json& last_applied,
                   bool has_merge_keys);

}  // namespace berth::simulation
