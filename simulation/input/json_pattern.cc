#include "simulation/input/json_pattern.h"

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <string>
#include <vector>

namespace berth::simulation {
namespace {

using nlohmann::json;

json literal_of(const std::string& text) {
  json number = json::parse(text, nullptr, false);
  return number.is_number() ? std::move(number) : json(text);
}

json first_with_value(const std::string& alternatives, const json& object) {
  for (const absl::string_view alternative : absl::StrSplit(alternatives, " | ")) {
    const std::vector<std::string> sides = absl::StrSplit(alternative, " ? ");
    if (!sides.front().starts_with('.')) return literal_of(sides.front());
    const json& found = value_at(object, sides.front());
    if (sides.size() == 1 && !found.is_null()) return found;
    if (sides.size() > 1 && (found.is_object() || is_set(found))) return literal_of(sides.back());
  }
  return nullptr;
}

}  // namespace

bool is_set(const json& value) { return !value.empty() && value != false && value != 0; }

const json& value_at(const json& object, std::string_view path) {
  static const json none;
  const json* value = &object;
  for (const std::string& step : std::vector<std::string>(absl::StrSplit(std::string(path), '.', absl::SkipEmpty()))) {
    const auto is_named = [&](const json& item) { return item.contains("name") && item["name"] == step; };
    const auto found = value->is_array() ? std::find_if(value->begin(), value->end(), is_named) : value->find(step);
    if (found == value->end()) return none;
    value = &*found;
  }
  return *value;
}

json fill_pattern(const json& pattern, const json& object) {
  if (pattern.is_string()) {
    const auto& text = pattern.get_ref<const std::string&>();
    return text.starts_with('.') ? first_with_value(text, object) : pattern;
  }
  if (pattern.is_primitive()) return pattern;
  json filled;
  for (const auto& member : pattern.items()) {
    json value = fill_pattern(member.value(), object);
    if (pattern.is_array()) {
      filled.push_back(std::move(value));
    } else if (const json key = fill_pattern(member.key(), object); key.is_string() && !value.is_null()) {
      filled[key.get<std::string>()] = std::move(value);
    }
  }
  return filled;
}

}  // namespace berth::simulation
