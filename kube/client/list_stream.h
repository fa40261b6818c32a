#pragma once

#include <absl/functional/function_ref.h>
#include <simdjson.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "framework/json/field.h"

namespace berth {

// Parses a long list in runs of items while it arrives. Parsing it whole would take several times its size in fresh
// memory, and touching that takes longer than the parsing. Not thread-safe.
class ListStream {
 public:
  // The array is valid during the call.
  using OnItems = absl::FunctionRef<void(const Field& items)>;

  // `wire_type` is as for parse_reply.
  explicit ListStream(const WireMember* wire_type, std::size_t run_bytes = std::size_t{128} << 10U)
      : wire_type_(wire_type), run_bytes_(run_bytes) {}

  void add(std::string_view bytes, OnItems on_items);
  // The list, with the items that add() has not passed on. Valid while this object lives. Throws InputError.
  [[nodiscard]] Field finish();

 private:
  bool take_head();
  void add_json(OnItems on_items);
  bool enter_envelope();
  void add_protobuf(OnItems on_items);

  const WireMember* wire_type_;
  std::size_t run_bytes_;
  std::size_t parse_at_ = run_bytes_;  // A size of rest_.
  std::string head_;                   // What comes before the items, once those have begun.
  std::string between_items_;          // What the end of one item and the start of the next look like.
  std::string rest_;                   // After the head, it starts with the array's bracket.
  simdjson::dom::parser parser_;
  std::optional<std::size_t> wire_bytes_left_;  // Of the list in the envelope, once that has begun.
};

}  // namespace berth
