#include "kube/files/settings_file.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <simdjson.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <variant>

#include "framework/support/input_error.h"
#include "kube/files/documents.h"
#include "kube/files/file_text.h"
#include "kube/files/repeated_keys.h"

namespace berth {
namespace {

constexpr std::size_t kMaxRepeatWarnings = 20;

SettingValue convert(simdjson::dom::element value) {
  if (value.is_object()) {
    SettingValue::Map map;
    for (const auto [key, member] : simdjson::dom::object(value)) map.push_back({std::string(key), convert(member)});
    return {std::move(map)};
  }
  if (value.is_array()) {
    SettingValue::List list;
    for (const simdjson::dom::element item : simdjson::dom::array(value)) list.push_back(convert(item));
    return {std::move(list)};
  }
  if (value.is_string()) return {std::string(std::string_view(value))};
  if (value.is_bool()) return {static_cast<bool>(value)};
  if (value.is_int64()) return {static_cast<std::int64_t>(value)};
  return value.is_null() ? SettingValue() : SettingValue{static_cast<double>(value)};
}

struct ToJson {
  using Json = nlohmann::ordered_json;

  Json operator()(std::monostate /*null*/) const { return {}; }
  Json operator()(const SettingValue::List& list) const {
    Json items = Json::array();
    for (const SettingValue& item : list) items.push_back(std::visit(*this, item.value));
    return items;
  }
  Json operator()(const SettingValue::Map& map) const {
    Json members = Json::object();
    for (const auto& member : map) members[member.name] = std::visit(*this, member.value.value);
    return members;
  }
  Json operator()(const auto& scalar) const { return scalar; }
};

}  // namespace

Settings parse_settings(std::string_view text, const std::string& name, std::vector<std::string>* warnings) {
  std::shared_ptr<SettingValue> root;
  try {
    read_documents(text, [&](const Document& document) {
      if (root || !document.items.empty())
        throw InputError(fmt::format("{}: expected a single document that is a map", document.line));
      simdjson::dom::parser parser;
      simdjson::dom::element value;
      if (parser.parse(document.json).get(value) != simdjson::SUCCESS) throw_syntax_error(document.json, document.line);
      std::vector<RepeatedKey> repeated = document.repeated_keys;
      if (const auto json = without_repeated_keys(value, document.line, repeated)) value = parser.parse(*json);
      for (std::size_t i = 0; warnings != nullptr && i < std::min(repeated.size(), kMaxRepeatWarnings); ++i) {
        warnings->push_back(fmt::format("{}:{}: {}, but kube-scheduler would refuse this", name, repeated[i].line,
                                        repeated[i].describe()));
      }
      root = std::make_shared<SettingValue>(convert(value));
    });
  } catch (const InputError& error) {
    throw InputError(name + ":" + error.what());
  }
  if (!root) throw InputError(name + ": the file is empty");
  return {root, name + ":"};
}

Settings read_settings_file(const std::string& path, std::vector<std::string>* warnings) {
  return parse_settings(read_small_file(path), path, warnings);
}

std::string settings_to_json(const Settings& settings) {
  const ToJson::Json value = settings.present() ? std::visit(ToJson(), settings.raw()->value) : ToJson::Json();
  return value.dump(-1, ' ', false, ToJson::Json::error_handler_t::replace);
}

}  // namespace berth
