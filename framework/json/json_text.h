#pragma once

#include <string>
#include <string_view>

namespace berth {

// Appends `text` as a JSON string. For hot paths; elsewhere nlohmann-json builds the text.
void append_json_string(std::string& out, std::string_view text);

inline std::string json_string(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

}  // namespace berth
