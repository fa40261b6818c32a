#include "kube/client/server_json.h"

#include <nlohmann/json.hpp>

#include "framework/json/field.h"

namespace berth {

simdjson::dom::element parse_server_json(simdjson::dom::parser& parser, std::string_view text) {
  using nlohmann::json;
  simdjson::dom::element parsed;
  const simdjson::error_code error = parser.parse(text.data(), text.size()).get(parsed);
  if (error == simdjson::SUCCESS) return parsed;
  if (error != simdjson::UTF8_ERROR && error != simdjson::NUMBER_ERROR) return parse_json(parser, text);
  // Writing the text as a JSON string replaces each bad byte with U+FFFD, as the server does in ordinary strings.
  const auto valid_text =
      json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
  // This parser reads a huge integer as a floating-point number.
  const json mended = json::parse(valid_text, nullptr, false);
  return parse_json(parser, mended.is_discarded() ? valid_text : mended.dump());
}

}  // namespace berth
