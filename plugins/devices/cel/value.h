#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plugins/devices/cel/quantity.h"
#include "plugins/devices/cel/semver.h"

namespace berth::cel {

// The letters spell the signatures of functions.
enum class Type : char {
  kNull = 'n',
  kBool = 'b',
  kInt = 'i',
  kUint = 'u',
  kDouble = 'd',
  kString = 's',
  kList = 'l',
  kMap = 'm',
  kOptional = 'o',
  kQuantity = 'q',
  kSemver = 'v',
  kBytes = 'y',
  kTimestamp = 'T',
  kDuration = 'D',
  kIp = 'p',
  kCidr = 'c',
  kUrl = 'U',
  kFormat = 'f',
  kType = 't',
  kError = 'e',
};

// As CEL spells it.
std::string_view name_of(Type type);

struct Map;

// A CEL value. It is immutable, and copies share its contents. An error is a value too, because `&&` and `||` may
// absorb it. An accessor may be called only on a value of its type.
class Value {
 public:
  using List = std::vector<Value>;
  // A container that would nest deeper becomes an error, so that no walk over a value can overflow the stack.
  static constexpr std::uint8_t kMaxNesting = 64;

  Value() = default;
  static Value of_bool(bool value) { return {Type::kBool, value ? 1U : 0U}; }
  static Value of_int(std::int64_t value) { return {Type::kInt, static_cast<std::uint64_t>(value)}; }
  static Value of_uint(std::uint64_t value) { return {Type::kUint, value}; }
  static Value of_type(Type type) { return {Type::kType, static_cast<std::uint64_t>(type)}; }
  static Value none() { return {Type::kOptional, 0}; }
  static Value of_double(double value);
  static Value of_string(std::string value) { return of_text(Type::kString, std::move(value)); }
  // For a string, bytes, an IP address, a CIDR, a URL or a format. Two of one type are equal if their texts are.
  static Value of_text(Type type, std::string text);
  static Value of_duration(std::int64_t nanoseconds) {
    return {Type::kDuration, static_cast<std::uint64_t>(nanoseconds)};
  }
  static Value of_timestamp(absl::Time value);
  static Value of_list(List items);
  static Value of_map(Map map);
  static Value of_optional(const Value& value);
  static Value of_quantity(const Quantity& value);
  static Value of_semver(Semver value);
  static Value error(std::string message);

  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] bool is(Type type) const { return type_ == type; }
  [[nodiscard]] bool is_error() const { return is(Type::kError); }
  [[nodiscard]] bool is_true() const { return is(Type::kBool) && bits_ != 0; }
  [[nodiscard]] bool is_false() const { return is(Type::kBool) && bits_ == 0; }
  [[nodiscard]] bool is_number() const { return is(Type::kInt) || is(Type::kUint) || is(Type::kDouble); }

  [[nodiscard]] std::int64_t as_int() const { return static_cast<std::int64_t>(bits_); }
  [[nodiscard]] std::uint64_t as_uint() const { return bits_; }
  // For an int or a uint.
  [[nodiscard]] __int128 as_wide() const { return is(Type::kInt) ? __int128{as_int()} : __int128{as_uint()}; }
  [[nodiscard]] double as_double() const;
  // What of_text() was given, or the message of an error.
  [[nodiscard]] const std::string& text() const { return contents<std::string>(); }
  [[nodiscard]] const List& list() const { return contents<List>(); }
  [[nodiscard]] const Map& map() const { return contents<Map>(); }
  [[nodiscard]] const Quantity& quantity() const { return contents<Quantity>(); }
  [[nodiscard]] const Semver& semver() const { return contents<Semver>(); }
  [[nodiscard]] absl::Time timestamp() const { return contents<absl::Time>(); }
  // What an optional contains, or null.
  [[nodiscard]] const Value* held() const { return static_cast<const Value*>(contents_.get()); }

 private:
  Value(Type type, std::uint64_t bits) : type_(type), bits_(bits) {}
  template <class T>
  static Value holding(Type type, T contents, int nesting = 0);
  template <class T>
  [[nodiscard]] const T& contents() const {
    return *static_cast<const T*>(contents_.get());
  }

  Type type_ = Type::kNull;
  std::uint8_t nesting_ = 0;
  std::uint64_t bits_ = 0;
  std::shared_ptr<const void> contents_;
};

// Maps are small, so they are searched from the start.
struct Map {
  std::vector<std::pair<Value, Value>> entries;
  Value fallback;  // Unless null, what a look-up of any other key finds. `in` does not see it.

  [[nodiscard]] const Value* find(std::string_view key) const;
};

// Counts the work of one evaluation.
class Cost {
 public:
  struct Exceeded {};

  explicit Cost(std::uint64_t limit) : limit_(limit) {}

  // Throws Exceeded, which Program::evaluate turns into an error that no operator can absorb.
  void add(std::uint64_t units) {
    spent_ = std::min(spent_ + units, limit_ + 1);
    if (spent_ > limit_) throw Exceeded{};
  }
  // For a pass over this many bytes.
  void add_pass(std::uint64_t length) { add(length / 10); }
  [[nodiscard]] std::uint64_t spent() const { return spent_; }

 private:
  std::uint64_t limit_;
  std::uint64_t spent_ = 0;
};

Value no_overload();
// CEL's `==`: true, false, or an error if a quantity or version on the left meets another type.
Value equal(const Value& a, const Value& b, Cost& cost);
// -1, 0 or 1 as an int, or an error if the two have no order. Numbers of different types do have one.
Value compare(const Value& a, const Value& b, Cost& cost);
// Null if the map lacks the key. Does not use the map's fallback.
const Value* find_key(const Map& map, const Value& key, Cost& cost);
bool list_contains(const Value::List& list, const Value& item, Cost& cost);
// A string as it is, and any other scalar as CEL's string() gives it.
std::string to_text(const Value& value);

}  // namespace berth::cel
