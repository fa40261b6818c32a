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

}  // namespace

std::optional<std::vector<std::string>> names_read_by(const cel::Expression& selector) {
  std::vector<std::string> names;
  if (!collect_names(selector, names)) return std::nullopt;
  return names;
}

}  // namespace berth::devices
