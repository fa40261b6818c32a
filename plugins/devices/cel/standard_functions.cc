// CEL's operators and conversions, and its extensions for optional values and sets.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "plugins/devices/cel/library.h"

namespace berth::cel {
namespace {

Value overflow(Type type) {
  return Value::error(type == Type::kInt ? "integer overflow" : "unsigned integer overflow");
}

Value narrowed(Type type, __int128 wide) {
  const Value value = type == Type::kInt ? Value::of_int(static_cast<std::int64_t>(wide))
                                         : Value::of_uint(static_cast<std::uint64_t>(wide));
  return value.as_wide() == wide ? value : overflow(type);
}

Value add_integers(const Call& c) { return narrowed(c[0].type(), c[0].as_wide() + c[1].as_wide()); }
Value subtract_integers(const Call& c) { return narrowed(c[0].type(), c[0].as_wide() - c[1].as_wide()); }

Value multiply_integers(const Call& c) {
  std::uint64_t product = 0;
  if (c[0].is(Type::kUint) && __builtin_mul_overflow(c[0].as_uint(), c[1].as_uint(), &product))
    return overflow(Type::kUint);
  return narrowed(c[0].type(), c[0].as_wide() * c[1].as_wide());
}

Value divide_integers(const Call& c) {
  return c[1].as_uint() == 0 ? Value::error("division by zero")
                             : narrowed(c[0].type(), c[0].as_wide() / c[1].as_wide());
}

Value remainder_of(const Call& c) {
  if (c[1].as_uint() == 0) return Value::error("modulus by zero");
  const Value quotient = divide_integers(c);
  return quotient.is_error() ? quotient : narrowed(c[0].type(), c[0].as_wide() % c[1].as_wide());
}

Value join_lists(const Call& c) {
  c.cost.add(c[0].list().size() + c[1].list().size());
  Value::List items = c[0].list();
  items.insert(items.end(), c[1].list().begin(), c[1].list().end());
  return Value::of_list(std::move(items));
}

// True if the order of the arguments, -1, 0 or 1, lies in the range.
template <int Lowest, int Highest>
Value is_ordered(const Call& c) {
  if (c[0].is(Type::kSemver) || c[0].is(Type::kQuantity)) {
    const std::string sign = std::string(Lowest < 0 ? "<" : ">") + (Lowest != Highest ? "=" : "");
    return Value::error("no such overload: _" + sign + "_");
  }
  const Value order = compare(c[0], c[1], c.cost);
  return order.is_error() ? order : Value::of_bool(order.as_int() >= Lowest && order.as_int() <= Highest);
}

Value cannot_convert(Type target) {
  return Value::error("type conversion error from 'string' to '" + std::string(name_of(target)) + "'");
}

template <class T, Type Target, Value (*Make)(T)>
Value parse_number(const Call& c) {
  std::string_view text = c[0].text();
  c.cost.add_pass(text.size());
  if (Target != Type::kUint && text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? Make(number) : cannot_convert(Target);
}

Value parse_bool(const Call& c) {
  for (const char* word : {"1", "t", "T", "true", "True", "TRUE"}) {
    if (c[0].text() == word) return Value::of_bool(true);
  }
  for (const char* word : {"0", "f", "F", "false", "False", "FALSE"}) {
    if (c[0].text() == word) return Value::of_bool(false);
  }
  return cannot_convert(Type::kBool);
}

Value double_to_int(const Call& c) {
  const double value = c[0].as_double();
  return std::abs(value) < 0x1p63 ? Value::of_int(static_cast<std::int64_t>(value)) : overflow(Type::kInt);
}

Value double_to_uint(const Call& c) {
  const double value = c[0].as_double();
  return value >= 0 && value < 0x1p64 ? Value::of_uint(static_cast<std::uint64_t>(value)) : overflow(Type::kUint);
}

Value unchanged(const Call& c) { return c[0]; }
Value stringify(const Call& c) { return Value::of_string(to_text(c[0])); }
Value integer_to_double(const Call& c) { return Value::of_double(static_cast<double>(c[0].as_wide())); }

Value size_of(const Call& c) {
  return Value::of_int(c[0].is(Type::kList) ? std::ssize(c[0].list()) : std::ssize(c[0].map().entries));
}

Value unless_zero(const Call& c) {
  const Value& value = c[0];
  const bool zero = value.is(Type::kString) || value.is(Type::kBytes) ? value.text().empty()
                    : value.is(Type::kList)                           ? value.list().empty()
                    : value.is(Type::kMap)                            ? value.map().entries.empty()
                    : value.is(Type::kDouble)                         ? value.as_double() == 0
                    : value.is_number() || value.is(Type::kDuration)  ? value.as_uint() == 0
                                                                      : value.is_false() || value.is(Type::kNull);
  return zero ? Value::none() : Value::of_optional(value);
}

template <bool Last>
Value end_of_list(const Call& c) {
  if (c[0].list().empty()) return Value::none();
  return Value::of_optional(Last ? c[0].list().back() : c[0].list().front());
}

// How many of `items` are in `set`.
std::size_t count_in(const Value& set, const Value& items, Cost& cost) {
  cost.add(items.list().size());
  return std::ranges::count_if(items.list(), [&](const Value& item) { return list_contains(set.list(), item, cost); });
}

bool is_superset(const Value& set, const Value& items, Cost& cost) {
  return count_in(set, items, cost) == items.list().size();
}

constexpr Overload kStandardFunctions[] = {
    {"==", "**", [](const Call& c) { return equal(c[0], c[1], c.cost); }},
    {"!=", "**", [](const Call& c) { return Value::of_bool(!equal(c[0], c[1], c.cost).is_true()); }},
    {"<", "**", is_ordered<-1, -1>},
    {"<=", "**", is_ordered<-1, 0>},
    {">", "**", is_ordered<1, 1>},
    {">=", "**", is_ordered<0, 1>},
    {"in", "*l", [](const Call& c) { return Value::of_bool(list_contains(c[1].list(), c[0], c.cost)); }},
    {"in", "*m", [](const Call& c) { return Value::of_bool(find_key(c[1].map(), c[0], c.cost) != nullptr); }},
    {"!", "b", [](const Call& c) { return Value::of_bool(c[0].is_false()); }},
    {"+", "ii", add_integers},
    {"+", "uu", add_integers},
    {"+", "dd", [](const Call& c) { return Value::of_double(c[0].as_double() + c[1].as_double()); }},
    {"+", "ll", join_lists},
    {"-", "i", [](const Call& c) { return narrowed(Type::kInt, -c[0].as_wide()); }},
    {"-", "d", [](const Call& c) { return Value::of_double(-c[0].as_double()); }},
    {"-", "ii", subtract_integers},
    {"-", "uu", subtract_integers},
    {"-", "dd", [](const Call& c) { return Value::of_double(c[0].as_double() - c[1].as_double()); }},
    {"*", "ii", multiply_integers},
    {"*", "uu", multiply_integers},
    {"*", "dd", [](const Call& c) { return Value::of_double(c[0].as_double() * c[1].as_double()); }},
    {"/", "ii", divide_integers},
    {"/", "uu", divide_integers},
    {"/", "dd", [](const Call& c) { return Value::of_double(c[0].as_double() / c[1].as_double()); }},
    {"%", "ii", remainder_of},
    {"%", "uu", remainder_of},
    {"size", "l", size_of},
    {"size", "m", size_of},
    {".size", "l", size_of},
    {".size", "m", size_of},

    {"dyn", "*", unchanged},
    {"type", "*", [](const Call& c) { return Value::of_type(c[0].type()); }},
    {"bool", "b", unchanged},
    {"bool", "s", parse_bool},
    {"int", "i", unchanged},
    {"int", "u", [](const Call& c) { return narrowed(Type::kInt, c[0].as_wide()); }},
    {"int", "d", double_to_int},
    {"int", "s", parse_number<std::int64_t, Type::kInt, Value::of_int>},
    {"uint", "u", unchanged},
    {"uint", "i", [](const Call& c) { return narrowed(Type::kUint, c[0].as_wide()); }},
    {"uint", "d", double_to_uint},
    {"uint", "s", parse_number<std::uint64_t, Type::kUint, Value::of_uint>},
    {"double", "d", unchanged},
    {"double", "i", integer_to_double},
    {"double", "u", integer_to_double},
    {"double", "s", parse_number<double, Type::kDouble, Value::of_double>},
    {"string", "s", unchanged},
    {"string", "b", stringify},
    {"string", "i", stringify},
    {"string", "u", stringify},
    {"string", "d", stringify},

    {"optional.of", "*", [](const Call& c) { return Value::of_optional(c[0]); }},
    {"optional.ofNonZeroValue", "*", unless_zero},
    {"optional.none", "", [](const Call& /*c*/) { return Value::none(); }},
    {".hasValue", "o", [](const Call& c) { return Value::of_bool(c[0].held() != nullptr); }},
    {".value", "o",
     [](const Call& c) { return c[0].held() != nullptr ? *c[0].held() : Value::error("optional.none() dereference"); }},
    {".first", "l", end_of_list<false>},
    {".last", "l", end_of_list<true>},

    {"sets.contains", "ll", [](const Call& c) { return Value::of_bool(is_superset(c[0], c[1], c.cost)); }},
    {"sets.intersects", "ll", [](const Call& c) { return Value::of_bool(count_in(c[0], c[1], c.cost) != 0); }},
    {"sets.equivalent", "ll",
     [](const Call& c) { return Value::of_bool(is_superset(c[0], c[1], c.cost) && is_superset(c[1], c[0], c.cost)); }},
};

}  // namespace

std::span<const Overload> standard_functions() { return kStandardFunctions; }

}  // namespace berth::cel
