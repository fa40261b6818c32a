#include "kube/files/repeated_keys.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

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

std::string keep_later_values(simdjson::dom::element value, std::size_t line, std::vector<RepeatedKey>& found) {
  std::string json;
  if (value.is_array()) {
    for (const simdjson::dom::element item : simdjson::dom::array(value))
      json.append(json.empty() ? "" : ",").append(keep_later_values(item, line, found));
    return "[" + json + "]";
  }
  if (!value.is_object()) return simdjson::minify(value);
  std::vector<std::pair<std::string_view, std::string>> members;
  absl::flat_hash_map<std::string_view, std::size_t> positions;
  for (const auto [key, member] : simdjson::dom::object(value)) {
    std::string text = keep_later_values(member, line, found);
    const auto [position, is_new] = positions.try_emplace(key, members.size());
    if (is_new) members.emplace_back(key, "");
    std::string& kept = members[position->second].second;
    if (!is_new) found.push_back({std::string(key), line, kept != text});
    kept = std::move(text);
  }
  for (const auto& [key, text] : members) json.append(json.empty() ? "" : ",").append(json_string(key) + ":" + text);
  return "{" + json + "}";
}

}  // namespace

std::optional<std::string> without_repeated_keys(simdjson::dom::element value, std::size_t line,
                                                 std::vector<RepeatedKey>& found) {
  if (!has_repeated_key(value)) return std::nullopt;
  return keep_later_values(value, line, found);
}

}  // namespace berth
