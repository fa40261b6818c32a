#include "kube/files/repeated_keys.h"

#include <absl/container/inlined_vector.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <string_view>
#include <utility>

#include "framework/json/json_text.h"

namespace berth {
namespace {

bool has_repeated_key(simdjson::dom::element value) {
  if (value.is_array()) {
    for (const simdjson::dom::element item : simdjson::dom::array(value)) {
      if (has_repeated_key(item)) return true;
    }
  }
  if (!value.is_object()) return false;
  absl::InlinedVector<std::string_view, 16> keys;
  for (const auto [key, member] : simdjson::dom::object(value)) {
    if (has_repeated_key(member)) return true;
    keys.push_back(key);
  }
  // Comparing lengths first spares most comparisons of text.
  std::ranges::sort(keys, {}, [](std::string_view key) { return std::pair(key.size(), key); });
  return std::ranges::adjacent_find(keys) != keys.end();
}

nlohmann::json keep_later_values(simdjson::dom::element value, std::size_t line, std::vector<RepeatedKey>& found) {
  if (value.is_array()) {
    nlohmann::json items = nlohmann::json::array();
    for (const simdjson::dom::element item : simdjson::dom::array(value))
      items.push_back(keep_later_values(item, line, found));
    return items;
  }
  if (!value.is_object()) return nlohmann::json::parse(simdjson::minify(value));
  nlohmann::json members = nlohmann::json::object();
  for (const auto [key, member] : simdjson::dom::object(value)) {
    const std::string name(key);
    nlohmann::json later = keep_later_values(member, line, found);
    if (members.contains(name)) found.push_back({name, line, members[name] != later});
    members[name] = std::move(later);
  }
  return members;
}

}  // namespace

std::optional<std::string> without_repeated_keys(simdjson::dom::element value, std::size_t line,
                                                 std::vector<RepeatedKey>& found) {
  if (!has_repeated_key(value)) return std::nullopt;
  return json_text(keep_later_values(value, line, found));
}

}  // namespace berth
