#include "framework/config/settings.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "framework/support/input_error.h"

namespace berth {
namespace {

const char* type_of(const SettingValue& value) {
  constexpr std::array kNames = {"null", "a boolean", "a whole number", "a number", "text", "a list", "a map"};
  return kNames[value.value.index()];
}

template <class T>
const T& expect(const Settings& settings, const char* wanted) {
  const T* found = std::get_if<T>(&settings.raw()->value);
  if (found == nullptr) settings.reject(std::string("must be ") + wanted + ", not " + type_of(*settings.raw()));
  return *found;
}

std::vector<Requirement> requirements_of(const Settings& list) {
  std::vector<Requirement> requirements;
  for (const Settings& item : list.items()) {
    item.allow_only({"key", "operator", "values"});
    if (!item["operator"].present()) item.reject("needs an operator");
    const auto op =
        static_cast<Operator>(item["operator"].choice({"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}, 0));
    const Requirement& added = requirements.emplace_back(Requirement{item["key"].text(), op, item["values"].texts()});
    if (!added.is_well_formed()) item.reject("has the wrong number or kind of values for its operator");
  }
  return requirements;
}

NodeSelectorTerm term_of(const Settings& term) {
  term.allow_only({"matchExpressions", "matchFields"});
  return {requirements_of(term["matchExpressions"]), requirements_of(term["matchFields"])};
}

}  // namespace

Settings::Settings(std::shared_ptr<const SettingValue> value, std::string place)
    : value_(std::move(value)), place_(std::move(place)) {
  if (value_ && value_->value.index() == 0) value_ = nullptr;
}

bool Settings::present() const { return value_ != nullptr; }

Settings Settings::operator[](std::string_view field) const {
  std::string place = place_ + (place_.ends_with(':') ? " " : ".") + std::string(field);
  if (!present()) return {nullptr, std::move(place)};
  for (const auto& [name, value] : expect<SettingValue::Map>(*this, "a map")) {
    if (name == field) return {{value_, &value}, std::move(place)};
  }
  return {nullptr, std::move(place)};
}

std::vector<Settings> Settings::items() const {
  std::vector<Settings> items;
  if (!present()) return items;
  for (const SettingValue& item : expect<SettingValue::List>(*this, "a list")) {
    items.emplace_back(std::shared_ptr<const SettingValue>(value_, &item),
                       place_ + "[" + std::to_string(items.size()) + "]");
  }
  return items;
}

void Settings::allow_only(std::initializer_list<std::string_view> fields) const {
  if (!present()) return;
  for (const auto& [name, value] : expect<SettingValue::Map>(*this, "a map")) {
    if (std::ranges::count(fields, name) == 0) reject("unknown field \"" + name + "\"");
  }
}

bool Settings::boolean(bool fallback) const { return present() ? expect<bool>(*this, "true or false") : fallback; }

std::int64_t Settings::integer(std::int64_t fallback, std::int64_t least, std::int64_t most) const {
  if (!present()) return fallback;
  const std::int64_t value = expect<std::int64_t>(*this, "a whole number");
  if (value < least || value > most)
    reject("must be between " + std::to_string(least) + " and " + std::to_string(most));
  return value;
}

double Settings::number(double fallback) const {
  if (!present()) return fallback;
  const auto* whole = std::get_if<std::int64_t>(&value_->value);
  return whole != nullptr ? static_cast<double>(*whole) : expect<double>(*this, "a number");
}

std::string Settings::text(std::string_view fallback) const {
  return present() ? expect<std::string>(*this, "text") : std::string(fallback);
}

std::size_t Settings::choice(std::initializer_list<std::string_view> choices, std::size_t fallback) const {
  const std::string given = text();
  if (given.empty()) return fallback;
  const auto* found = std::ranges::find(choices, given);
  if (found != choices.end()) return found - choices.begin();
  reject("\"" + given + "\" is not one of " +
         absl::StrJoin(std::vector<std::string>(choices.begin(), choices.end()), ", "));
}

std::vector<std::string> Settings::texts() const {
  std::vector<std::string> texts;
  for (const Settings& item : items()) texts.push_back(item.text());
  return texts;
}

Duration Settings::duration(Duration fallback) const {
  if (!present()) return fallback;
  const std::optional<Duration> parsed = parse_duration(text());
  if (!parsed) reject("must be a duration such as 15s or 2m30s");
  return *parsed;
}

std::string Settings::base64() const {
  std::string bytes;
  if (!absl::Base64Unescape(text(), &bytes)) reject("must be base64");
  return bytes;
}

Settings Settings::without(std::initializer_list<std::string_view> fields) const {
  if (!present()) return *this;
  SettingValue::Map map = expect<SettingValue::Map>(*this, "a map");
  std::erase_if(map, [&](const auto& member) { return std::ranges::count(fields, member.name) != 0; });
  return {std::make_shared<const SettingValue>(SettingValue{std::move(map)}), place_};
}

NodeAffinity Settings::node_affinity() const {
  constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  constexpr std::string_view kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";
  allow_only({kRequired, kPreferred});
  NodeAffinity affinity;
  if (const Settings required = (*this)[kRequired]; required.present()) {
    required.allow_only({"nodeSelectorTerms"});
    affinity.required.emplace();
    for (const Settings& term : required["nodeSelectorTerms"].items())
      affinity.required->terms.push_back(term_of(term));
  }
  for (const Settings& item : (*this)[kPreferred].items()) {
    item.allow_only({"weight", "preference"});
    affinity.preferred.push_back(
        {static_cast<std::int32_t>(item["weight"].integer(0, 0, 100)), term_of(item["preference"])});
  }
  return affinity;
}

void Settings::reject(std::string_view cause) const {
  const char* joint = place_.empty() ? "" : place_.ends_with(':') ? " " : ": ";
  throw InputError(place_ + joint + std::string(cause));
}

}  // namespace berth
