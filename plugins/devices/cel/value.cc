#include "plugins/devices/cel/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

namespace berth::cel {
namespace {

template <class T>
Value order_of(const T& a, const T& b) {
  return Value::of_int(a < b ? -1 : b < a ? 1 : 0);
}

Value compare_numbers(const Value& a, const Value& b) {
  if (!a.is(Type::kDouble) && !b.is(Type::kDouble)) return order_of(a.as_wide(), b.as_wide());
  const auto real = [](const Value& value) {
    return value.is(Type::kDouble) ? value.as_double() : static_cast<double>(value.as_wide());
  };
  if (std::isnan(real(a)) || std::isnan(real(b))) return Value::error("NaN values cannot be ordered");
  return order_of(real(a), real(b));
}

bool lists_equal(const Value::List& a, const Value::List& b, Cost& cost) {
  return std::ranges::equal(a, b, [&](const Value& x, const Value& y) {
    cost.add(1);
    return !equal(x, y, cost).is_false();
  });
}

bool maps_equal(const Map& a, const Map& b, Cost& cost) {
  return a.entries.size() == b.entries.size() && std::ranges::all_of(a.entries, [&](const auto& entry) {
           cost.add(1);
           const Value* other = find_key(b, entry.first, cost);
           return other != nullptr && !equal(entry.second, *other, cost).is_false();
         });
}

// The shortest digits that give the number back, with an exponent below 1e-4 and from 1e6 on, like Go's %g.
std::string double_text(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  const bool plain = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e6);
  std::array<char, 48> text{};
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  return {text.data(), std::to_chars(text.begin(), text.end(), value, format).ptr};
}

}  // namespace

std::string_view name_of(Type type) {
  constexpr std::string_view kLetters = "nbiudslmoqvyTDpcUfte";
  constexpr std::array kNames = {"null_type",
                                 "bool",
                                 "int",
                                 "uint",
                                 "double",
                                 "string",
                                 "list",
                                 "map",
                                 "optional_type",
                                 "kubernetes.Quantity",
                                 "kubernetes.Semver",
                                 "bytes",
                                 "google.protobuf.Timestamp",
                                 "google.protobuf.Duration",
                                 "net.IP",
                                 "net.CIDR",
                                 "kubernetes.URL",
                                 "kubernetes.NamedFormat",
                                 "type",
                                 "error"};
  return kNames.at(kLetters.find(static_cast<char>(type)));
}

template <class T>
Value Value::holding(Type type, T contents, int nesting) {
  if (nesting > kMaxNesting) return error("values are nested too deeply");
  Value value(type, 0);
  value.nesting_ = static_cast<std::uint8_t>(nesting);
  value.contents_ = std::make_shared<const T>(std::move(contents));
  return value;
}

Value Value::of_double(double value) { return {Type::kDouble, std::bit_cast<std::uint64_t>(value)}; }
Value Value::of_text(Type type, std::string text) { return holding(type, std::move(text)); }
Value Value::of_timestamp(absl::Time value) { return holding(Type::kTimestamp, value); }
Value Value::of_optional(const Value& value) { return holding(Type::kOptional, value, value.nesting_ + 1); }
Value Value::of_quantity(const Quantity& value) { return holding(Type::kQuantity, value); }
Value Value::of_semver(Semver value) { return holding(Type::kSemver, std::move(value)); }
Value Value::error(std::string message) { return holding(Type::kError, std::move(message)); }
double Value::as_double() const { return std::bit_cast<double>(bits_); }

Value Value::of_list(List items) {
  std::uint8_t deepest = 0;
  for (const Value& item : items) deepest = std::max(deepest, item.nesting_);
  return holding(Type::kList, std::move(items), deepest + 1);
}

Value Value::of_map(Map map) {
  std::uint8_t deepest = 0;
  for (const auto& [key, value] : map.entries) deepest = std::max({deepest, key.nesting_, value.nesting_});
  return holding(Type::kMap, std::move(map), deepest + 1);
}

const Value* Map::find(std::string_view key) const {
  for (const auto& [name, value] : entries) {
    if (name.is(Type::kString) && name.text() == key) return &value;
  }
  return nullptr;
}

Value no_overload() {
  static const Value error = Value::error("no such overload");
  return error;
}

Value equal(const Value& a, const Value& b, Cost& cost) {
  if (a.is_number() && b.is_number()) {
    const Value order = compare_numbers(a, b);
    return Value::of_bool(!order.is_error() && order.as_int() == 0);
  }
  if (a.type() != b.type()) {
    const bool strict = (a.is(Type::kQuantity) || a.is(Type::kSemver)) && !b.is(Type::kNull);
    return strict ? no_overload() : Value::of_bool(false);
  }
  switch (a.type()) {
    case Type::kTimestamp:
      return Value::of_bool(a.timestamp() == b.timestamp());
    case Type::kString:
    case Type::kBytes:
    case Type::kIp:
    case Type::kCidr:
    case Type::kUrl:
    case Type::kFormat:
      cost.add_pass(std::min(a.text().size(), b.text().size()));
      return Value::of_bool(a.text() == b.text());
    case Type::kList:
      return Value::of_bool(lists_equal(a.list(), b.list(), cost));
    case Type::kMap:
      return Value::of_bool(maps_equal(a.map(), b.map(), cost));
    case Type::kOptional:
      if (a.held() == nullptr || b.held() == nullptr) return Value::of_bool(a.held() == b.held());
      cost.add(1);
      return equal(*a.held(), *b.held(), cost);
    case Type::kQuantity:
      return Value::of_bool(a.quantity().compare(b.quantity()) == 0);
    case Type::kSemver:
      cost.add((a.semver().text.size() + b.semver().text.size()) / 4);
      return Value::of_bool(a.semver().compare(b.semver()) == 0);
    default:
      return Value::of_bool(a.as_uint() == b.as_uint());
  }
}

Value compare(const Value& a, const Value& b, Cost& cost) {
  if (a.is_number() && b.is_number()) return compare_numbers(a, b);
  if (a.type() != b.type()) return no_overload();
  if (a.is(Type::kBool) || a.is(Type::kDuration)) return order_of(a.as_int(), b.as_int());
  if (a.is(Type::kTimestamp)) return order_of(a.timestamp(), b.timestamp());
  if (!a.is(Type::kString) && !a.is(Type::kBytes)) return no_overload();
  cost.add_pass(std::min(a.text().size(), b.text().size()));
  return order_of(a.text(), b.text());
}

const Value* find_key(const Map& map, const Value& key, Cost& cost) {
  cost.add(map.entries.size() / 3);
  for (const auto& [name, value] : map.entries) {
    if (equal(name, key, cost).is_true()) return &value;
  }
  return nullptr;
}

bool list_contains(const Value::List& list, const Value& item, Cost& cost) {
  cost.add(list.size() / 2);
  return std::ranges::any_of(list, [&](const Value& each) { return equal(item, each, cost).is_true(); });
}

std::string to_text(const Value& value) {
  switch (value.type()) {
    case Type::kString:
      return value.text();
    case Type::kBool:
      return value.is_true() ? "true" : "false";
    case Type::kInt:
      return std::to_string(value.as_int());
    case Type::kUint:
      return std::to_string(value.as_uint());
    case Type::kDouble:
      return double_text(value.as_double());
    default:
      return std::string(name_of(value.type()));
  }
}

}  // namespace berth::cel
