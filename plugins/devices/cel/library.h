#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "plugins/devices/cel/pattern.h"
#include "plugins/devices/cel/value.h"

namespace berth::cel {

// One call of a function. Its arguments have the overload's types, and a receiver counts as the first.
struct Call {
  std::span<const Value> arguments;
  Cost& cost;
  const Pattern* pattern = nullptr;  // The second argument, compiled, if it is a constant regular expression.

  const Value& operator[](std::size_t index) const { return arguments[index]; }
  [[nodiscard]] std::size_t size() const { return arguments.size(); }
};

struct Overload {
  // With a leading dot for a method. Operators are named by their signs.
  std::string_view name;
  // The letter of a Type for each argument, or `*` for any type.
  std::string_view signature;
  Value (*run)(const Call&);
};

// All overloads of a function, or none if Berth does not have it.
std::vector<const Overload*> find_overloads(std::string_view name);
// Runs the first overload that takes the arguments' types.
Value dispatch(std::span<const Overload* const> overloads, const Call& call);

// Whether the function's second argument is a regular expression.
bool takes_pattern(std::string_view name);

// The parts of the library.
std::span<const Overload> standard_functions();
std::span<const Overload> string_functions();
std::span<const Overload> kubernetes_functions();
std::span<const Overload> list_functions();
std::span<const Overload> network_functions();
std::span<const Overload> time_functions();

template <Value (*Make)(const Call&)>
Value succeeds(const Call& c) {
  return Value::of_bool(!Make(c).is_error());
}

// The items in the order of their keys, or an error unless all keys have one type that has an order.
Value sorted_by(const Value::List& items, const Value::List& keys, Cost& cost);
// An optional value, which is empty if there is no such format.
Value named_format(std::string_view name);
// Reads RFC 3339.
std::optional<absl::Time> parse_timestamp(const std::string& text);
// CEL's `string.format(list)` and `strings.quote`.
Value format_string(const Call& c);
Value quote_string(const Call& c);

}  // namespace berth::cel
