#pragma once

#include <absl/functional/function_ref.h>
#include <simdjson.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "framework/json/quantity.h"
#include "framework/json/wire_member.h"
#include "framework/model/labels.h"
#include "framework/model/time.h"

namespace berth {

// With U+FFFD in place of the bytes that are not UTF-8.
std::string valid_utf8(std::string_view text);

// A value in a parsed JSON object or a protobuf message, which knows its own path. Absent and null values read as
// empty; a value of the wrong type throws an InputError. A field must not outlive the one that it came from.
class Field {
 public:
  using Warn = std::function<void(const std::string&)>;

  // With `warn`, the object is a user's own and is checked as the API server would have checked it.
  explicit Field(simdjson::dom::element root, const Warn* warn = nullptr)
      : value_(root), present_(!root.is_null()), warn_(warn) {}
  // A protobuf message, of which only the members that `type` lists may be asked for, and only as their own types.
  Field(std::string_view message, const WireMember& type) : present_(true), warn_(nullptr), wire_{&type, message} {}

  [[nodiscard]] bool present() const { return present_; }
  [[nodiscard]] bool is_checked() const { return warn_ != nullptr; }
  [[nodiscard]] bool is_json() const { return wire_.member == nullptr; }
  [[nodiscard]] simdjson::dom::element raw() const { return value_; }  // Of JSON only.
  [[nodiscard]] std::string json() const { return is_json() ? simdjson::minify(value_) : wire_json(); }
  // The same value as a root, which may outlive the field that this one came from.
  [[nodiscard]] Field detached() const { return is_json() ? Field(value_, warn_) : Field(wire_.bytes, *wire_.member); }
  [[nodiscard]] Field operator[](std::string_view key) const;

  [[nodiscard]] std::string_view view(std::string_view fallback = {}) const {
    return !present_ ? fallback : is_json() ? as<std::string_view>("text (put it in quotes)") : wire_.bytes;
  }
  [[nodiscard]] std::string text(std::string_view fallback = {}) const {
    return is_json() ? std::string(view(fallback)) : valid_utf8(view(fallback));
  }
  [[nodiscard]] std::string required_text() const;
  [[nodiscard]] bool boolean() const { return present_ && (is_json() ? as<bool>("true or false") : wire_.number != 0); }
  [[nodiscard]] std::int64_t int64(std::int64_t fallback = 0) const {
    return !present_ ? fallback : is_json() ? as<std::int64_t>("a whole number") : wire_.number;
  }
  [[nodiscard]] std::int32_t int32(std::int32_t fallback = 0,
                                   std::int32_t least = std::numeric_limits<std::int32_t>::min(),
                                   std::int32_t most = std::numeric_limits<std::int32_t>::max()) const;
  [[nodiscard]] std::size_t choice(std::initializer_list<std::string_view> choices, std::size_t fallback) const;
  [[nodiscard]] Millis quantity() const;
  [[nodiscard]] Time time(Time fallback) const;
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] Labels labels() const;

  template <class Visit>
  void for_each(Visit&& visit) const {
    if (!present_) return;
    if (!is_json()) return for_each_on_wire([&](std::string_view /*key*/, const Field& item) { visit(item); });
    std::size_t index = 0;
    for (const simdjson::dom::element item : as<simdjson::dom::array>("a list")) visit(Field(*this, item, {}, index++));
  }
  template <class Visit>
  void for_each_member(Visit&& visit) const {
    if (!present_) return;
    if (!is_json()) return for_each_on_wire([&](std::string_view key, const Field& value) { visit(key, value); });
    for (const auto [key, value] : as<simdjson::dom::object>("a map")) visit(key, Field(*this, value, key, kNoIndex));
  }

  // In a checked object, warns of other fields, which are most likely misspelt. `names` are separated by spaces.
  void expect_only(std::string_view names) const;
  // The same, but throws an InputError instead of warning.
  void allow_only(std::string_view names) const;
  [[noreturn]] void reject(std::string_view cause) const;
  [[nodiscard]] std::string path() const;

 private:
  static constexpr std::size_t kNoIndex = -1;

  struct Wire {
    const WireMember* member = nullptr;
    std::string_view bytes;  // For a list or a map, the whole message that it is in.
    std::int64_t number = 0;
    bool is_collection = false;  // A list or a map, and not one of its values.
  };

  Field(const Field& parent, simdjson::dom::element value, std::string_view key, std::size_t index)
      : value_(value), present_(!value.is_null()), warn_(parent.warn_), parent_(&parent), key_(key), index_(index) {}
  Field(const Field& parent, std::string_view key)
      : present_(false), warn_(parent.warn_), parent_(&parent), key_(key) {}

  template <class T>
  T as(const char* wanted) const {
    T value{};
    if (value_.get(value) != simdjson::SUCCESS) reject_type(wanted);
    return value;
  }
  [[noreturn]] void reject_type(const char* wanted) const;
  template <class Report>
  void find_strangers(std::string_view names, Report&& report) const;

  [[nodiscard]] Field wire_member(std::string_view key) const;
  [[nodiscard]] Field wire_entry(std::string_view key) const;
  [[nodiscard]] Field wire_value(std::string_view bytes, std::string_view key, std::size_t index) const;
  void for_each_on_wire(absl::FunctionRef<void(std::string_view, const Field&)> visit) const;
  [[nodiscard]] Time wire_time() const;
  [[nodiscard]] std::string wire_json() const;

  simdjson::dom::element value_;
  bool present_;
  const Warn* warn_;
  const Field* parent_ = nullptr;
  std::string_view key_;
  std::size_t index_ = kNoIndex;
  Wire wire_;
};

// The first member of a protobuf message that has this number and is text or a message. Empty if there is none. Throws
// InputError.
std::string_view wire_bytes(std::string_view message, std::uint32_t number);

// Throws InputError. The result lives until `parser` is used again.
simdjson::dom::element parse_json(simdjson::dom::parser& parser, std::string_view text);

}  // namespace berth
