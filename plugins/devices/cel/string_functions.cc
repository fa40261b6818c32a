// Functions on strings and bytes: CEL's own, its strings extension, and Kubernetes' regular expressions. Strings are
// valid UTF-8, and positions count code points.
#include <absl/strings/ascii.h>
#include <re2/re2.h>
#include <simdjson.h>

#include <algorithm>
#include <string>

#include "plugins/devices/cel/library.h"

namespace berth::cel {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool starts_code_point(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

std::int64_t length_of(std::string_view text) { return std::ranges::count_if(text, starts_code_point); }

// The byte after the code point that starts at `offset`.
std::size_t after_code_point(std::string_view text, std::size_t offset) {
  for (++offset; offset < text.size() && !starts_code_point(text[offset]);) ++offset;
  return offset;
}

// The byte at which a position starts; the text's length is a position too. kNowhere if there is none.
std::size_t offset_of(std::string_view text, std::int64_t position) {
  std::size_t offset = 0;
  for (; position > 0 && offset < text.size(); --position) offset = after_code_point(text, offset);
  return position == 0 ? offset : kNowhere;
}

Value out_of_range(const Value& position) { return Value::error("index out of range: " + to_text(position)); }
Value text_value(std::string_view text) { return Value::of_string(std::string(text)); }

// The receiver, charged for one pass.
std::string_view scanned(const Call& c) {
  c.cost.add_pass(c[0].text().size());
  return c[0].text();
}

// The receiver, charged for a search for the first argument.
std::string_view searched(const Call& c) {
  c.cost.add_pass(c[0].text().size() * (1 + c[1].text().size() / 10));
  return c[0].text();
}

Value concatenate(const Call& c) {
  c.cost.add_pass(c[0].text().size() + c[1].text().size());
  return Value::of_text(c[0].type(), c[0].text() + c[1].text());
}

Value char_at(const Call& c) {
  const std::string_view text = scanned(c);
  const std::size_t offset = offset_of(text, c[1].as_int());
  if (offset == kNowhere) return out_of_range(c[1]);
  return text_value(text.substr(offset, after_code_point(text, offset) - offset));
}

template <bool Last>
Value position_of(const Call& c) {
  const std::string_view text = searched(c);
  const std::string& part = c[1].text();
  std::size_t from = Last ? text.size() : 0;
  if (c.size() == 3) {
    if (part.empty()) return c[2];
    from = offset_of(text, c[2].as_int());
    if (from >= text.size()) return c[2].as_int() < 0 ? out_of_range(c[2]) : Value::of_int(-1);
  }
  const std::size_t found = Last ? text.rfind(part, from) : text.find(part, from);
  return Value::of_int(found == kNowhere ? -1 : length_of(text.substr(0, found)));
}

Value substring(const Call& c) {
  if (c.size() == 3 && c[1].as_int() > c[2].as_int())
    return Value::error("invalid substring range. start: " + to_text(c[1]) + ", end: " + to_text(c[2]));
  const std::string_view text = scanned(c);
  const std::size_t begin = offset_of(text, c[1].as_int());
  const std::size_t end = c.size() == 3 ? offset_of(text, c[2].as_int()) : text.size();
  if (begin == kNowhere || end == kNowhere) return out_of_range(c[begin == kNowhere ? 1 : 2]);
  return text_value(text.substr(begin, end - begin));
}

// A negative limit is none.
std::int64_t limit_at(const Call& c, std::size_t index) { return c.size() > index ? c[index].as_int() : -1; }

Value replace(const Call& c) {
  std::string_view rest = searched(c);
  const std::string& old = c[1].text();
  std::string result;
  std::int64_t left = limit_at(c, 3);
  // An empty string is found before each code point, and at the end.
  for (std::size_t from = 0, at = 0; left != 0 && (at = rest.find(old, from)) != kNowhere; left -= left > 0 ? 1 : 0) {
    c.cost.add(1 + c[2].text().size() / 10);
    result.append(rest.substr(0, at)).append(c[2].text());
    rest.remove_prefix(at + old.size());
    if (old.empty()) from = after_code_point(rest, 0);
  }
  return Value::of_string(result.append(rest));
}

Value split(const Call& c) {
  std::string_view rest = searched(c);
  const std::string& separator = c[1].text();
  const std::int64_t most = limit_at(c, 2);
  Value::List parts;
  if (most == 0 || (separator.empty() && rest.empty())) return Value::of_list({});
  while (std::ssize(parts) + 1 != most) {
    const std::size_t at = separator.empty() ? after_code_point(rest, 0) : rest.find(separator);
    if (at >= rest.size()) break;
    c.cost.add(1);
    parts.push_back(text_value(rest.substr(0, at)));
    rest.remove_prefix(at + separator.size());
  }
  parts.push_back(text_value(rest));
  return Value::of_list(std::move(parts));
}

Value join(const Call& c) {
  const std::string_view separator = c.size() == 2 ? std::string_view(c[1].text()) : std::string_view();
  std::string result;
  for (const Value& item : c[0].list()) {
    if (!item.is(Type::kString)) return Value::error("join: invalid input: " + to_text(item));
    c.cost.add(1 + (item.text().size() + separator.size()) / 10);
    result.append(&item == c[0].list().data() ? std::string_view() : separator).append(item.text());
  }
  return Value::of_string(std::move(result));
}

Value trim(const Call& c) {
  static const re2::RE2 space_around(R"((?s)[\t-\r\x{85}\pZ]*(.*?)[\t-\r\x{85}\pZ]*)");
  std::string inner;
  c.cost.add(10 + 2 * c[0].text().size());
  return re2::RE2::FullMatch(c[0].text(), space_around, &inner) ? Value::of_string(std::move(inner)) : c[0];
}

template <char (*Change)(unsigned char)>
Value with_case(const Call& c) {
  std::string text(scanned(c));
  for (char& letter : text) letter = Change(letter);
  return Value::of_string(std::move(text));
}

// Runs Use with the compiled pattern. One that is not a constant is compiled for each call.
template <Value (*Use)(const Call&, const Pattern&)>
Value with_pattern(const Call& c) {
  if (c.pattern != nullptr) return Use(c, *c.pattern);
  std::string error;
  const auto pattern = Pattern::compile(c[1].text(), Pattern::kComputedBytes, c.cost, error);
  return pattern ? Use(c, *pattern) : Value::error(error);
}

Value matches(const Call& c, const Pattern& pattern) {
  return Value::of_bool(re2::RE2::PartialMatch(c[0].text(), pattern.for_search(c[0].text().size(), c.cost)));
}

Value::List matches_of(const Call& c, const Pattern& pattern, std::int64_t most) {
  const std::string& text = c[0].text();
  Value::List found;
  re2::StringPiece match;
  for (std::size_t from = 0, last_end = kNowhere; std::ssize(found) != most && from <= text.size();) {
    const re2::RE2& compiled = pattern.for_search(text.size() - from, c.cost);
    if (!compiled.Match(text, from, text.size(), re2::RE2::UNANCHORED, &match, 1)) break;
    const std::size_t end = match.data() + match.size() - text.data();
    // An empty match right after another does not count.
    if (end != last_end) found.push_back(text_value({match.data(), match.size()}));
    from = match.empty() ? after_code_point(text, end) : end;
    last_end = end;
  }
  return found;
}

Value find_first(const Call& c, const Pattern& pattern) {
  const Value::List found = matches_of(c, pattern, 1);
  return found.empty() ? text_value("") : found.front();
}

Value find_all(const Call& c, const Pattern& pattern) { return Value::of_list(matches_of(c, pattern, limit_at(c, 2))); }

Value string_size(const Call& c) { return Value::of_int(length_of(scanned(c))); }

Value bytes_size(const Call& c) { return Value::of_int(std::ssize(c[0].text())); }

Value bytes_to_string(const Call& c) {
  const std::string_view bytes = scanned(c);
  return simdjson::validate_utf8(bytes) ? text_value(bytes)
                                        : Value::error("invalid UTF-8 in bytes, cannot convert to string");
}

constexpr Overload kStringFunctions[] = {
    {"bytes", "s", [](const Call& c) { return Value::of_text(Type::kBytes, std::string(scanned(c))); }},
    {"bytes", "y", [](const Call& c) { return c[0]; }},
    {"string", "y", bytes_to_string},
    {"+", "yy", concatenate},
    {"size", "y", bytes_size},
    {".size", "y", bytes_size},
    {"+", "ss", concatenate},
    {"size", "s", string_size},
    {".size", "s", string_size},
    {".contains", "ss", [](const Call& c) { return Value::of_bool(searched(c).find(c[1].text()) != kNowhere); }},
    {".startsWith", "ss", [](const Call& c) { return Value::of_bool(scanned(c).starts_with(c[1].text())); }},
    {".endsWith", "ss", [](const Call& c) { return Value::of_bool(scanned(c).ends_with(c[1].text())); }},
    {"matches", "ss", with_pattern<matches>},
    {".matches", "ss", with_pattern<matches>},
    {".find", "ss", with_pattern<find_first>},
    {".findAll", "ss", with_pattern<find_all>},
    {".findAll", "ssi", with_pattern<find_all>},
    {".charAt", "si", char_at},
    {".indexOf", "ss", position_of<false>},
    {".indexOf", "ssi", position_of<false>},
    {".lastIndexOf", "ss", position_of<true>},
    {".lastIndexOf", "ssi", position_of<true>},
    {".substring", "si", substring},
    {".substring", "sii", substring},
    {".replace", "sss", replace},
    {".replace", "sssi", replace},
    {".split", "ss", split},
    {".split", "ssi", split},
    {".join", "l", join},
    {".join", "ls", join},
    {".format", "sl", format_string},
    {"strings.quote", "s", quote_string},
    {".trim", "s", trim},
    {".lowerAscii", "s", with_case<absl::ascii_tolower>},
    {".upperAscii", "s", with_case<absl::ascii_toupper>},
};

}  // namespace

std::span<const Overload> string_functions() { return kStringFunctions; }

bool takes_pattern(std::string_view name) {
  return name == "matches" || name == ".matches" || name == ".find" || name == ".findAll";
}

}  // namespace berth::cel
