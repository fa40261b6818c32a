#pragma once

#include <absl/status/statusor.h>
#include <simdjson.h>

#include <string>
#include <string_view>

#include "framework/json/field.h"
#include "framework/support/input_error.h"

namespace berth {

// Parses what an API server sent. The server passes on some things that a strict parser refuses: bytes that are not
// UTF-8 (in the managedFields of an object that was made over protobuf), and in fields of raw JSON also huge numbers,
// half surrogate pairs and very deep nesting. They are mended here, since one such object would otherwise fail every
// list of its kind. Throws InputError.
simdjson::dom::element parse_server_json(simdjson::dom::parser& parser, std::string_view text);

// The same, unless the server has answered in protobuf, which it does only if it was offered. `wire_type` is then the
// layout of the answer.
Field parse_reply(simdjson::dom::parser& parser, std::string_view reply, const WireMember* wire_type);

// What `read` makes of a reply whose `outcome` is ok, and otherwise that outcome. An InputError becomes kDataLoss.
template <class Read>
auto read_if_ok(const absl::Status& outcome, Read read) -> absl::StatusOr<decltype(read())> try {
  if (!outcome.ok()) return outcome;
  return read();
} catch (const InputError& error) {
  return absl::DataLossError(error.what());
}

}  // namespace berth
