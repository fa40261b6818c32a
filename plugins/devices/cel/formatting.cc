// `string.format(list)` and `strings.quote`, as version 2 of CEL's strings extension has them.
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "plugins/devices/cel/library.h"

namespace berth::cel {
namespace {

struct FormatError {
  std::string cause;
};

std::string in_quotes(const std::string& text) {
  return '"' +
         absl::StrReplaceAll(text, {{"\a", "\\a"},
                                    {"\b", "\\b"},
                                    {"\f", "\\f"},
                                    {"\n", "\\n"},
                                    {"\r", "\\r"},
                                    {"\t", "\\t"},
                                    {"\v", "\\v"},
                                    {"\\", "\\\\"},
                                    {"\"", "\\\""}}) +
         '"';
}

std::string item_text(const Value& value, Cost& cost);

// What `%s` gives.
std::string plain_text(const Value& value, Cost& cost) {
  static const std::vector<const Overload*> to_string = find_overloads("string");
  std::vector<std::string> items;
  cost.add(5);
  if (value.is(Type::kNull)) return "null";
  if (value.is(Type::kType)) return std::string(name_of(static_cast<Type>(value.as_uint())));
  if (value.is(Type::kList)) {
    for (const Value& item : value.list()) items.push_back(item_text(item, cost));
    return '[' + absl::StrJoin(items, ", ") + ']';
  }
  if (value.is(Type::kMap)) {
    for (const auto& [key, item] : value.map().entries)
      items.push_back(item_text(key, cost) + ':' + item_text(item, cost));
    std::ranges::sort(items);
    return '{' + absl::StrJoin(items, ", ") + '}';
  }
  const Value text = dispatch(to_string, {{&value, 1}, cost});
  if (text.is_error()) throw FormatError{text.text()};
  cost.add_pass(text.text().size());
  return text.text();
}

// Inside a list or map, a value is spelt like its literal.
std::string item_text(const Value& value, Cost& cost) {
  std::string text = plain_text(value, cost);
  if (value.is(Type::kDouble))
    return std::isfinite(value.as_double()) ? fmt::format("{:f}", value.as_double()) : in_quotes(text);
  if (value.is(Type::kString)) return in_quotes(text);
  if (value.is(Type::kBytes)) return 'b' + in_quotes(text);
  if (value.is(Type::kDuration)) return "duration(" + in_quotes(text) + ')';
  if (value.is(Type::kTimestamp)) return "timestamp(" + in_quotes(text) + ')';
  return text;
}

// `%f` and `%e` are typeset for American readers: 1,234.500000 and 1.234500×10⁰³.
std::string real_text(double value, char letter, std::size_t precision) {
  if (!std::isfinite(value)) return std::isnan(value) ? "NaN" : value > 0 ? "∞" : "-∞";
  if (letter == 'e') {
    constexpr std::array kRaised = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
    const std::string plain = fmt::format("{:e}", value);
    const std::size_t mark = plain.find('e');
    std::string text = plain.substr(0, mark) + (plain[mark + 1] == '-' ? "×10⁻" : "×10");
    for (const char digit : plain.substr(mark + 2)) text += kRaised.at(digit - '0');
    return text;
  }
  std::string text = fmt::format("{:.{}f}", std::abs(value), precision);
  for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return value < 0 ? '-' + text : text;
}

std::string clause_text(char letter, std::size_t precision, const Value& value, Cost& cost) {
  const auto refusal = [&](const char* clause, const char* types) {
    return FormatError{fmt::format("error during formatting: {} clause can only be used on {}, was given {}", clause,
                                   types, name_of(value.type()))};
  };
  if (letter == 's') return plain_text(value, cost);
  if (letter == 'f' || letter == 'e') {
    if (!value.is(Type::kDouble)) throw refusal(letter == 'f' ? "fixed-point" : "scientific", "doubles");
    cost.add(50 + precision);
    return real_text(value.as_double(), letter, precision);
  }
  if (std::string_view("dboxX").find(letter) == std::string_view::npos)
    throw FormatError{fmt::format("could not parse formatting clause: unrecognized formatting clause \"{}\"", letter)};
  if (absl::ascii_tolower(letter) == 'x' && (value.is(Type::kString) || value.is(Type::kBytes))) {
    cost.add_pass(2 * value.text().size());
    const std::string digits = absl::BytesToHexString(value.text());
    return letter == 'X' ? absl::AsciiStrToUpper(digits) : digits;
  }
  const std::string form = {'{', ':', letter, '}'};
  if (value.is(Type::kInt)) return fmt::format(fmt::runtime(form), value.as_int());
  if (value.is(Type::kUint) || (letter == 'b' && value.is(Type::kBool)))
    return fmt::format(fmt::runtime(form), value.as_uint());
  throw refusal(letter == 'd' ? "decimal" : "this", "integers");
}

}  // namespace

Value quote_string(const Call& c) {
  c.cost.add(10 + c[0].text().size());
  return Value::of_string(in_quotes(c[0].text()));
}

Value format_string(const Call& c) try {
  const std::string& form = c[0].text();
  c.cost.add(form.size());
  std::string out;
  for (std::size_t at = 0, used = 0; at < form.size(); ++at) {
    if (form[at] != '%' || form[++at] == '%') {
      out += form[at];
      continue;
    }
    std::uint16_t precision = 6;
    if (form[at] == '.') at = std::from_chars(&form[at + 1], form.data() + form.size(), precision).ptr - form.data();
    if (at == form.size()) throw FormatError{"unexpected end of string"};
    if (used == c[1].list().size()) throw FormatError{fmt::format("index {} out of range", used)};
    out += clause_text(form[at], precision, c[1].list()[used++], c.cost);
  }
  return Value::of_string(std::move(out));
} catch (const FormatError& error) {
  return Value::error(error.cause);
}

}  // namespace berth::cel
