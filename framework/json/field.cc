#include "framework/json/field.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "framework/support/input_error.h"

namespace berth {
namespace {

std::string excerpt(std::string_view text) {
  return text.size() > 60 ? std::string(text.substr(0, 60)) + "..." : std::string(text);
}

bool is_listed(std::string_view names, std::string_view name) {
  for (std::size_t at = names.find(name); !name.empty() && at != std::string_view::npos;
       at = names.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' ')) return true;
  }
  return false;
}

}  // namespace

simdjson::dom::element parse_json(simdjson::dom::parser& parser, std::string_view text) {
  simdjson::dom::element root;
  const simdjson::error_code error = parser.parse(text.data(), text.size()).get(root);
  if (error != simdjson::SUCCESS) throw InputError(std::string("invalid JSON: ") + simdjson::error_message(error));
  return root;
}

Field Field::operator[](std::string_view key) const {
  if (!is_json()) return wire_member(key);
  simdjson::dom::element value;
  if (!present_ || as<simdjson::dom::object>("a map").at_key(key).get(value) != simdjson::SUCCESS) return {*this, key};
  return {*this, value, key, kNoIndex};
}

std::string Field::required_text() const {
  if (view().empty()) reject("must be given");
  return text();
}

std::int32_t Field::int32(std::int32_t fallback, std::int32_t least, std::int32_t most) const {
  const std::int64_t value = int64(fallback);
  if (value < least) reject(fmt::format("must be at least {}, not {}", least, value));
  if (value > most) reject(fmt::format("must be at most {}, not {}", most, value));
  return static_cast<std::int32_t>(value);
}

std::size_t Field::choice(std::initializer_list<std::string_view> choices, std::size_t fallback) const {
  if (view().empty()) return fallback;
  const auto* found = std::ranges::find(choices, view());
  if (found == choices.end()) reject(fmt::format("\"{}\" is not one of {}", excerpt(view()), fmt::join(choices, ", ")));
  return found - choices.begin();
}

Millis Field::quantity() const {
  if (!present_) return 0;
  const bool is_text = !is_json() || value_.is_string();
  const std::string number = is_text              ? ""
                             : value_.is_double() ? fmt::format("{}", value_.get_double().value_unsafe())
                                                  : simdjson::minify(value_);
  const std::string_view text = is_text ? view() : number;
  const absl::string_view trimmed = absl::StripAsciiWhitespace({text.data(), text.size()});
  const std::optional<Millis> parsed = parse_quantity({trimmed.data(), trimmed.size()});
  if (!parsed) reject(fmt::format("\"{}\" is not a quantity from 0 to 8Ei, such as 500m, 2 or 1.5Gi", excerpt(text)));
  return *parsed;
}

Time Field::time(Time fallback) const {
  if (!present_) return fallback;
  if (!is_json()) return wire_time();
  const std::optional<Time> parsed = parse_time(view());
  if (!parsed) reject(fmt::format("\"{}\" is not a time such as 2026-01-31T12:00:00Z", excerpt(view())));
  return *parsed;
}

std::vector<std::string> Field::texts() const {
  std::vector<std::string> texts;
  for_each([&](const Field& item) { texts.push_back(item.text()); });
  return texts;
}

Labels Field::labels() const {
  Labels labels;
  std::size_t count = 0;
  for_each_member([&](std::string_view /*key*/, const Field& /*value*/) { ++count; });
  labels.reserve(count);
  for_each_member([&](std::string_view key, const Field& value) {
    if (key == "kubectl.kubernetes.io/last-applied-configuration") return;
    is_json() ? labels.set(key, value.view()) : labels.set(valid_utf8(key), value.text());
  });
  return labels;
}

template <class Report>
void Field::find_strangers(std::string_view names, Report&& report) const {
  absl::InlinedVector<std::string_view, 16> seen;
  for_each_member([&](std::string_view key, const Field& value) {
    if (!is_listed(names, key)) return report(value);
    if (std::ranges::find(seen, key) != seen.end()) value.reject("is given twice");
    seen.push_back(key);
  });
}

void Field::expect_only(std::string_view names) const {
  if (is_checked())
    find_strangers(names, [&](const Field& value) { (*warn_)("unknown field " + value.path() + " is ignored"); });
}

void Field::allow_only(std::string_view names) const {
  if (is_checked()) find_strangers(names, [](const Field& value) { value.reject("unknown field"); });
}

std::string Field::path() const {
  if (parent_ == nullptr) return "";
  const std::string above = parent_->path();
  if (index_ != kNoIndex) return fmt::format("{}[{}]", above, index_);
  return (above.empty() ? "" : above + ".") + excerpt(key_);
}

void Field::reject(std::string_view cause) const {
  throw InputError(parent_ == nullptr ? std::string(cause) : path() + ": " + std::string(cause));
}

void Field::reject_type(const char* wanted) const {
  reject(fmt::format("must be {}, not {}", wanted, excerpt(simdjson::minify(value_))));
}

}  // namespace berth
