#include "framework/json/json_text.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace berth {

void append_json_string(std::string& out, std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char letter) {
        return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
      })) {
    out.append(1, '"').append(text).append(1, '"');
  } else {
    out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

}  // namespace berth
