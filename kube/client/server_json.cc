#include "kube/client/server_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

#include "kube/manifest/wire_types.h"

namespace berth {
namespace {

// Far beyond any field that Berth reads, and within what both parsers take.
constexpr std::size_t kDeepestValue = 256;

// The UTF-16 code unit of an escape at the start of `text`, or 0.
unsigned escaped_unit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u")) std::from_chars(text.data() + 2, text.data() + 6, unit, 16);
  return unit;
}

// Copies the string that `text` starts with, and takes it off. Half a surrogate pair becomes U+FFFD.
void copy_string(std::string_view& text, std::string& out) {
  const auto is_high = [](unsigned unit) { return (unit & 0xfc00U) == 0xd800; };
  const auto is_low = [](unsigned unit) { return (unit & 0xfc00U) == 0xdc00; };
  for (std::size_t length = 1; !text.empty();) {
    out += text.substr(0, length);
    text.remove_prefix(std::min(length, text.size()));
    const unsigned unit = escaped_unit(text);
    if (is_high(unit) && is_low(escaped_unit(text.substr(6)))) {
      length = 12;
    } else if (is_high(unit) || is_low(unit)) {
      out += "\\ufffd";
      text.remove_prefix(6);
      length = 0;
    } else if (text.starts_with('"')) {
      out += '"';
      return text.remove_prefix(1);
    } else {
      length = text.starts_with('\\') ? 2 : 1;
    }
  }
}

// Mends surrogates, and puts null in place of each value that is nested too deeply or is out of a double's range.
std::string without_excesses(std::string_view text) {
  std::string out;
  std::size_t depth = 0;
  for (std::size_t kept = 0; !text.empty(); kept = depth > kDeepestValue ? kept : out.size()) {
    const char next = text.front();
    if (next == '"') {
      copy_string(text, out);
      continue;
    }
    double number = 0;
    if (const auto [end, error] = std::from_chars(text.begin(), text.end(), number); end != text.begin()) {
      out += error == std::errc() ? std::string_view(text.begin(), end) : "null";
      text.remove_prefix(end - text.begin());
      continue;
    }
    out += next;
    text.remove_prefix(1);
    if (next == '[' || next == '{') ++depth;
    if ((next == ']' || next == '}') && depth > 0 && --depth == kDeepestValue) out.replace(kept, out.size(), "null");
  }
  return out;
}

}  // namespace

simdjson::dom::element parse_server_json(simdjson::dom::parser& parser, std::string_view text) {
  using nlohmann::json;
  simdjson::dom::element parsed;
  const simdjson::error_code error = parser.parse(text.data(), text.size()).get(parsed);
  if (error == simdjson::SUCCESS) return parsed;
  const std::string valid_text = without_excesses(valid_utf8(text));
  // This parser reads a huge integer as a floating-point number.
  const json mended = json::parse(valid_text, nullptr, false);
  return parse_json(parser, mended.is_discarded() ? valid_text : mended.dump());
}

Field parse_reply(simdjson::dom::parser& parser, std::string_view reply, const WireMember* wire_type) {
  if (wire_type == nullptr || !reply.starts_with(kEnvelopeStart)) return Field(parse_server_json(parser, reply));
  return {wire_bytes(reply.substr(kEnvelopeStart.size()), kEnvelopeContents), *wire_type};
}

}  // namespace berth
