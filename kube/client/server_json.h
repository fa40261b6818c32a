#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>

namespace berth {

// Parses what an API server sent. The server passes on some things that a strict parser refuses: bytes that are not
// UTF-8 (in the managedFields of an object that was made over protobuf), and in fields of raw JSON also huge numbers,
// half surrogate pairs and very deep nesting. They are mended here, since one such object would otherwise fail every
// list of its kind. Throws InputError.
simdjson::dom::element parse_server_json(simdjson::dom::parser& parser, std::string_view text);

}  // namespace berth
