#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string_view>

namespace berth::simulation {

// The value at a path such as ".spec.tasks.worker.replicas", or null. In a list, a step picks the item of that name.
const nlohmann::json& value_at(const nlohmann::json& object, std::string_view path);

// A copy of `pattern` in which each text that starts with a dot, keys included, is replaced from `object`. "A | B" is
// the first alternative that has a value. An alternative is a path, a literal, or "PATH ? LITERAL", which has a value
// only if the path has one other than false and zero. Members without a value are left out, and a map that thus loses
// all of them has no value.
nlohmann::json fill_pattern(const nlohmann::json& pattern, const nlohmann::json& object);

// Whether a value is neither null, false, zero nor an empty list or map.
bool is_set(const nlohmann::json& value);

}  // namespace berth::simulation
