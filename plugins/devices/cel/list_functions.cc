// CEL's extension for lists.
#include <algorithm>
#include <bit>
#include <numeric>

#include "plugins/devices/cel/library.h"

namespace berth::cel {
namespace {

const Value::List& items_of(const Call& c) {
  c.cost.add(c[0].list().size());
  return c[0].list();
}

Value range_to(const Call& c) {
  c.cost.add(std::clamp<std::int64_t>(c[0].as_int(), 0, std::int64_t{1} << 40U));
  Value::List items;
  for (std::int64_t i = 0; i < c[0].as_int(); ++i) items.push_back(Value::of_int(i));
  return Value::of_list(std::move(items));
}

Value slice(const Call& c) {
  const Value::List& items = items_of(c);
  if (c[1].as_int() < 0 || c[1].as_int() > c[2].as_int() || c[2].as_int() > std::ssize(items))
    return Value::error("cannot slice(" + to_text(c[1]) + ", " + to_text(c[2]) + ") of this list");
  return Value::of_list({items.begin() + c[1].as_int(), items.begin() + c[2].as_int()});
}

void flatten_into(Value::List& flat, const Value::List& items, std::int64_t depth, Cost& cost) {
  cost.add(items.size());
  for (const Value& item : items)
    item.is(Type::kList) && depth > 0 ? flatten_into(flat, item.list(), depth - 1, cost) : flat.push_back(item);
}

Value flatten(const Call& c) {
  const std::int64_t depth = c.size() == 2 ? c[1].as_int() : 1;
  if (depth < 0) return Value::error("level must be non-negative");
  Value::List flat;
  flatten_into(flat, c[0].list(), depth, c.cost);
  return Value::of_list(std::move(flat));
}

Value distinct(const Call& c) {
  Value::List kept;
  for (const Value& item : items_of(c)) {
    if (!list_contains(kept, item, c.cost)) kept.push_back(item);
  }
  return Value::of_list(std::move(kept));
}

Value unwrap(const Call& c) {
  Value::List present;
  for (const Value& item : items_of(c)) {
    if (!item.is(Type::kOptional)) return no_overload();
    if (item.held() != nullptr) present.push_back(*item.held());
  }
  return Value::of_list(std::move(present));
}

constexpr Overload kListFunctions[] = {
    {"lists.range", "i", range_to},
    {".slice", "lii", slice},
    {".flatten", "l", flatten},
    {".flatten", "li", flatten},
    {".distinct", "l", distinct},
    {".reverse", "l",
     [](const Call& c) {
       return Value::of_list({items_of(c).rbegin(), c[0].list().rend()});
     }},
    {".sort", "l", [](const Call& c) { return sorted_by(c[0].list(), c[0].list(), c.cost); }},
    {"optional.unwrap", "l", unwrap},
    {".unwrapOpt", "l", unwrap},
};

}  // namespace

std::span<const Overload> list_functions() { return kListFunctions; }

Value sorted_by(const Value::List& items, const Value::List& keys, Cost& cost) {
  cost.add(keys.size() * std::bit_width(keys.size()));
  for (const Value& key : keys) {
    if (key.type() != keys.front().type() || compare(key, key, cost).is_error())
      return Value::error("list elements must be comparable and have the same type");
  }
  std::vector<std::size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](std::size_t a, std::size_t b) { return compare(keys[a], keys[b], cost).as_int() < 0; });
  Value::List sorted;
  for (const std::size_t place : order) sorted.push_back(items[place]);
  return Value::of_list(std::move(sorted));
}

}  // namespace berth::cel
