#pragma once

#include <fmt/core.h>

#include <ostream>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/json/json_text.h"
#include "simulation/outcome.h"

namespace berth {

// Prints `"name":[...],` with an item on each line. `write` gives an item's JSON.
template <class Items, class Write>
void print_json_list(std::ostream& out, std::string_view name, const Items& items, Write&& write) {
  out << '"' << name << "\":[";
  const char* separator = "\n";
  for (const auto& item : items) out << std::exchange(separator, ",\n") << write(item);
  out << "],\n";
}

inline std::string pending_json(const simulation::Outcome::Pending& each) {
  return fmt::format(R"({{"pod":{},"message":{}}})", json_string(each.pod->key()), json_string(each.message));
}

inline std::string remark_json(const simulation::History::Remark& each) {
  return fmt::format(R"({{"object":{},"reason":{}}})", json_string(each.first), json_string(each.second));
}

}  // namespace berth
