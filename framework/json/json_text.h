#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

namespace berth {

// On one line. Bytes that are not UTF-8 become U+FFFD, where dump() would throw.
std::string json_text(const nlohmann::json& value);
// The same for one string, with its quotes. It is also a YAML scalar.
std::string json_string(std::string_view text);

}  // namespace berth
