#include "plugins/devices/cel/library.h"

#include <algorithm>
#include <array>
#include <string>

namespace berth::cel {
namespace {

// kube-scheduler names the arguments' types in its message, except for operators and these few functions.
Value mismatch(std::string_view name, const Call& call) {
  constexpr std::array<std::string_view, 5> kTerse = {"contains", "startsWith", "endsWith", "matches", "in"};
  if (name.starts_with('.')) name.remove_prefix(1);
  if (name == "size") return Value::error("no such overload: size");
  const bool lacks_operators = call.size() == 2 && (call[0].is(Type::kSemver) || call[0].is(Type::kQuantity));
  if (name[0] < 'a' && lacks_operators) return Value::error("no such overload: _" + std::string(name) + "_");
  if (name[0] < 'a' || std::ranges::count(kTerse, name) != 0) return no_overload();
  std::string types;
  for (const Value& each : call.arguments) types.append(types.empty() ? "" : ", ").append(name_of(each.type()));
  return Value::error("no such overload: " + std::string(name) + "(" + types + ")");
}

}  // namespace

std::vector<const Overload*> find_overloads(std::string_view name) {
  std::vector<const Overload*> found;
  for (const std::span<const Overload> part : {standard_functions(), string_functions(), kubernetes_functions(),
                                               list_functions(), network_functions(), time_functions()}) {
    for (const Overload& each : part) {
      if (each.name == name) found.push_back(&each);
    }
  }
  return found;
}

Value dispatch(std::span<const Overload* const> overloads, const Call& call) {
  const auto takes = [](char letter, const Value& value) {
    return letter == '*' || letter == static_cast<char>(value.type());
  };
  for (const Overload* each : overloads) {
    if (std::ranges::equal(each->signature, call.arguments, takes)) return each->run(call);
  }
  call.cost.add(5);
  return mismatch(overloads.front()->name, call);
}

}  // namespace berth::cel
