#include "plugins/devices/selector_reads.h"

#include <algorithm>

namespace berth::devices {
namespace {

using cel::Expression;

bool is_selection(const Expression& e) { return e.op == Expression::Op::kIndex || e.op == Expression::Op::kMaybeIndex; }

bool is_device(const Expression& e) { return e.op == Expression::Op::kVariable && e.slot == 0; }

// Null unless the expression selects or tests a member whose name is a constant.
const std::string* member_name(const Expression& e) {
  if (!is_selection(e) && e.op != Expression::Op::kHas) return nullptr;
  const Expression& key = e.operands[1];
  return key.op == Expression::Op::kConstant && key.value.is(cel::Type::kString) ? &key.value.text() : nullptr;
}

// Whether it is `device.FIELD[DOMAIN]`. A missing domain reads as an empty map, so a result depends only on the
// members that are read.
bool is_domain(const Expression& e) {
  return is_selection(e) && is_selection(e.operands[0]) && member_name(e.operands[0]) != nullptr &&
         is_device(e.operands[0].operands[0]);
}

bool collect_names(const Expression& e, std::vector<std::string>& names) {
  if (const std::string* name = member_name(e)) {
    const Expression& owner = e.operands[0];
    if (is_device(owner)) return *name != "attributes" && *name != "capacity";
    if (is_domain(owner)) {
      names.push_back(*name);
      return collect_names(owner.operands[1], names);
    }
  }
  return !is_device(e) &&
         std::ranges::all_of(e.operands, [&](const Expression& each) { return collect_names(each, names); });
}

// "domain/name" if it is `device.attributes[DOMAIN].name` with constant names, or else empty.
std::string attribute_read_by(const Expression& e) {
  std::vector<std::string> path;
  const Expression* at = &e;
  for (; at->op == Expression::Op::kIndex && member_name(*at) != nullptr; at = at->operands.data())
    path.push_back(*member_name(*at));
  const bool is_plain = is_device(*at) && path.size() == 3 && path[2] == "attributes";
  return is_plain && (path[0] + path[1]).find('/') == std::string::npos ? path[1] + '/' + path[0] : "";
}

// For `ATTRIBUTE == "a"` and `ATTRIBUTE in ["a", "b"]`.
std::vector<Pin> pins_of_call(const Expression& e) {
  const std::string_view name = e.overloads.front()->name;
  if (name != "==" && name != "in") return {};
  const bool is_reversed = name == "==" && e.operands[0].op == Expression::Op::kConstant;
  const Expression& constant = e.operands[is_reversed ? 0 : 1];
  Pin pin{attribute_read_by(e.operands[is_reversed ? 1 : 0])};
  if (pin.attribute.empty() || constant.op != Expression::Op::kConstant) return {};
  if (name == "in" && !constant.value.is(cel::Type::kList)) return {};
  for (const cel::Value& each : name == "in" ? constant.value.list() : cel::Value::List{constant.value}) {
    if (!each.is(cel::Type::kString)) return {};
    pin.values.push_back(each.text());
  }
  return {std::move(pin)};
}

}  // namespace

std::vector<Pin> pins_of(const cel::Expression& selector) {
  using enum Expression::Op;
  if (selector.op == kCall) return pins_of_call(selector);
  if (selector.op != kAnd && selector.op != kOr) return {};
  std::vector<Pin> pins = pins_of(selector.operands.front());
  for (const Expression& operand : std::span(selector.operands).subspan(1)) {
    std::vector<Pin> more = pins_of(operand);
    if (selector.op == kAnd) {
      std::ranges::move(more, std::back_inserter(pins));
      continue;
    }
    // An alternative widens a pin, and ends it unless it has one for the same attribute.
    std::erase_if(pins, [&](const Pin& pin) { return std::ranges::count(more, pin.attribute, &Pin::attribute) == 0; });
    for (Pin& pin : pins)
      std::ranges::copy(std::ranges::find(more, pin.attribute, &Pin::attribute)->values,
                        std::back_inserter(pin.values));
  }
  return pins;
}

std::optional<std::vector<std::string>> names_read_by(const cel::Expression& selector) {
  std::vector<std::string> names;
  if (!collect_names(selector, names)) return std::nullopt;
  return names;
}

}  // namespace berth::devices
