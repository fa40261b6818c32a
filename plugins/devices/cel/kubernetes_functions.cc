// Kubernetes' CEL libraries for quantities, versions and lists.
#include <algorithm>
#include <array>
#include <string>

#include "plugins/devices/cel/library.h"

namespace berth::cel {
namespace {

Value make_quantity(const Call& c) {
  c.cost.add(5 + std::min<std::size_t>(c[0].text().size(), Quantity::kMostBytes));
  const std::optional<Quantity> quantity = Quantity::parse(c[0].text());
  if (quantity) return Value::of_quantity(*quantity);
  return Value::error("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'");
}

template <bool Subtract>
Value add_quantities(const Call& c) {
  const Quantity other = c[1].is(Type::kInt) ? Quantity::of(c[1].as_int()) : c[1].quantity();
  const std::optional<Quantity> sum = c[0].quantity().plus(Subtract ? other.negated() : other);
  return sum ? Value::of_quantity(*sum) : Value::error("quantities above 1e27 are not supported");
}

Value quantity_as_integer(const Call& c) {
  const std::optional<std::int64_t> units = c[0].quantity().as_integer();
  return units ? Value::of_int(*units) : Value::error("cannot convert value to integer");
}

Value quantity_sign(const Call& c) { return Value::of_int(c[0].quantity().compare({})); }

Value make_semver(const Call& c) {
  c.cost.add(10 + c[0].text().size());
  const bool loosely = c.size() == 2 && c[1].is_true();
  std::optional<Semver> version = loosely ? Semver::parse_loosely(c[0].text()) : Semver::parse(c[0].text());
  return version ? Value::of_semver(std::move(*version))
                 : Value::error("\"" + c[0].text().substr(0, 64) + "\" is not a semantic version");
}

template <std::size_t Index>
Value version_part(const Call& c) {
  return Value::of_int(static_cast<std::int64_t>(c[0].semver().numbers[Index]));
}

Value compare_to(const Call& c) {
  if (c[0].is(Type::kQuantity)) return Value::of_int(c[0].quantity().compare(c[1].quantity()));
  c.cost.add((c[0].semver().text.size() + c[1].semver().text.size()) / 4);
  return Value::of_int(c[0].semver().compare(c[1].semver()));
}

template <int Order>
Value has_order(const Call& c) {
  return Value::of_bool(compare_to(c).as_int() == Order);
}

// As in Kubernetes, two items that have no order count as equal.
bool is_in_order(const Value& a, const Value& b, int order, Cost& cost) {
  cost.add(1);
  const Value found = compare(a, b, cost);
  return !found.is_error() && found.as_int() == order;
}

Value is_sorted(const Call& c) {
  const Value::List& items = c[0].list();
  for (std::size_t i = 1; i < items.size(); ++i) {
    if (is_in_order(items[i - 1], items[i], 1, c.cost)) return Value::of_bool(false);
  }
  return Value::of_bool(true);
}

template <int Order>
Value extreme(const Call& c) {
  if (c[0].list().empty()) return Value::error(std::string(Order > 0 ? "max" : "min") + " called on empty list");
  const Value* best = c[0].list().data();
  for (const Value& item : c[0].list()) best = is_in_order(item, *best, Order, c.cost) ? &item : best;
  return *best;
}

Value sum(const Call& c) {
  static const std::vector<const Overload*> plus = find_overloads("+");
  const Value::List& items = c[0].list();
  if (items.empty()) return Value::of_int(0);
  Value total = items.front().is_number() || items.front().is(Type::kDuration) ? items.front() : no_overload();
  for (std::size_t i = 1; i < items.size() && !total.is_error(); ++i) {
    c.cost.add(1);
    total = dispatch(plus, {std::array{total, items[i]}, c.cost});
  }
  return total;
}

template <bool Last>
Value index_in_list(const Call& c) {
  const Value::List& items = c[0].list();
  c.cost.add(items.size());
  for (std::int64_t step = 0; step < std::ssize(items); ++step) {
    const std::int64_t index = Last ? std::ssize(items) - 1 - step : step;
    if (equal(items[index], c[1], c.cost).is_true()) return Value::of_int(index);
  }
  return Value::of_int(-1);
}

constexpr Overload kKubernetesFunctions[] = {
    {"quantity", "s", make_quantity},
    {"isQuantity", "s", succeeds<make_quantity>},
    {"sign", "q", quantity_sign},
    {".sign", "q", quantity_sign},
    {".asInteger", "q", quantity_as_integer},
    {".isInteger", "q", succeeds<quantity_as_integer>},
    {".asApproximateFloat", "q", [](const Call& c) { return Value::of_double(c[0].quantity().as_double()); }},
    {".add", "qq", add_quantities<false>},
    {".add", "qi", add_quantities<false>},
    {".sub", "qq", add_quantities<true>},
    {".sub", "qi", add_quantities<true>},

    {"semver", "s", make_semver},
    {"semver", "sb", make_semver},
    {"isSemver", "s", succeeds<make_semver>},
    {"isSemver", "sb", succeeds<make_semver>},
    {".major", "v", version_part<0>},
    {".minor", "v", version_part<1>},
    {".patch", "v", version_part<2>},

    {".compareTo", "qq", compare_to},
    {".compareTo", "vv", compare_to},
    {".isGreaterThan", "qq", has_order<1>},
    {".isGreaterThan", "vv", has_order<1>},
    {".isLessThan", "qq", has_order<-1>},
    {".isLessThan", "vv", has_order<-1>},

    {".isSorted", "l", is_sorted},
    {".min", "l", extreme<-1>},
    {".max", "l", extreme<1>},
    {".sum", "l", sum},
    {".indexOf", "l*", index_in_list<false>},
    {".lastIndexOf", "l*", index_in_list<true>},
};

}  // namespace

std::span<const Overload> kubernetes_functions() { return kKubernetesFunctions; }

}  // namespace berth::cel
