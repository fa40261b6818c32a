// Kubernetes' CEL libraries for IP addresses, CIDRs, URLs and named formats.
//
// The text of an IP value is its 4 or 16 bytes, and that of a CIDR has the prefix length as one more. A URL keeps its
// source, and a format its name.
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>

#include "plugins/devices/cel/library.h"

namespace berth::cel {
namespace {

Value invalid(std::string_view what, const std::string& text) {
  return Value::error(fmt::format("\"{}\" is not {}", text.substr(0, 64), what));
}

// As in Kubernetes, an IPv6 address may have no zone, and may not be a mapped IPv4 address.
std::optional<std::string> parse_address(const std::string& text) {
  const bool is_v6 = text.find(':') != std::string::npos;
  std::string bytes(is_v6 ? 16 : 4, '\0');
  const bool is_valid =
      text.find('\0') == std::string::npos && inet_pton(is_v6 ? AF_INET6 : AF_INET, text.c_str(), bytes.data()) == 1;
  if (!is_valid || bytes.starts_with(std::string(10, '\0') + "\xff\xff")) return std::nullopt;
  return bytes;
}

std::string address_text(std::string_view bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(bytes.size() == 4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  if (bytes.size() == 4 || std::ranges::count(text, '.') == 0) return text.data();
  const auto word = [&](int at) {
    return 256 * static_cast<std::uint8_t>(bytes[at]) + static_cast<std::uint8_t>(bytes[at + 1]);
  };
  return fmt::format("::{:x}:{:x}", word(12), word(14));
}

Value ip_from(const Value& given, Cost& cost) {
  if (given.is(Type::kIp)) return given;
  cost.add(5 + given.text().size() / 10);
  const std::optional<std::string> bytes = parse_address(given.text());
  return bytes ? Value::of_text(Type::kIp, *bytes) : invalid("an IP address", given.text());
}

Value cidr_from(const Value& given, Cost& cost) {
  static const re2::RE2 form(R"((.*)/(0|[1-9]\d{0,2}))");
  if (given.is(Type::kCidr)) return given;
  cost.add(20 + given.text().size());
  std::string address;
  std::size_t length = 0;
  const auto bytes = re2::RE2::FullMatch(given.text(), form, &address, &length) ? parse_address(address) : std::nullopt;
  if (!bytes || length > 8 * bytes->size()) return invalid("a CIDR", given.text());
  return Value::of_text(Type::kCidr, *bytes + static_cast<char>(length));
}

Value make_ip(const Call& c) { return ip_from(c[0], c.cost); }
Value make_cidr(const Call& c) { return cidr_from(c[0], c.cost); }
std::string address_of(const Value& cidr) { return cidr.text().substr(0, cidr.text().size() - 1); }
int prefix_length(const Value& cidr) { return static_cast<std::uint8_t>(cidr.text().back()); }

std::string masked(std::string bytes, int length) {
  for (char& byte : bytes) {
    byte =
        static_cast<char>(static_cast<std::uint8_t>(byte) & 0xFF00U >> static_cast<unsigned>(std::clamp(length, 0, 8)));
    length -= 8;
  }
  return bytes;
}

bool covers(const Value& cidr, const std::string& address) {
  return masked(address, prefix_length(cidr)) == masked(address_of(cidr), prefix_length(cidr));
}

Value contains_ip(const Call& c) {
  const Value ip = ip_from(c[1], c.cost);
  return ip.is_error() ? ip : Value::of_bool(covers(c[0], ip.text()));
}

Value contains_cidr(const Call& c) {
  Value inner = cidr_from(c[1], c.cost);
  if (inner.is_error()) return inner;
  return Value::of_bool(prefix_length(c[0]) <= prefix_length(inner) && covers(c[0], address_of(inner)));
}

bool is_in_any(const Call& c, std::initializer_list<const char*> ranges) {
  return std::ranges::any_of(
      ranges, [&](const char* range) { return covers(cidr_from(Value::of_string(range), c.cost), c[0].text()); });
}

bool is_unspecified(const Call& c) { return is_in_any(c, {"0.0.0.0/32", "::/128"}); }
bool is_loopback(const Call& c) { return is_in_any(c, {"127.0.0.0/8", "::1/128"}); }
bool is_link_local_unicast(const Call& c) { return is_in_any(c, {"169.254.0.0/16", "fe80::/10"}); }

// In IPv6, the second byte has flags and then the scope.
bool is_link_local_multicast(const Call& c) {
  return is_in_any(c, {"224.0.0.0/24"}) ||
         (is_in_any(c, {"ff00::/8"}) && static_cast<std::uint8_t>(c[0].text()[1]) % 16 == 2);
}

bool is_global_unicast(const Call& c) {
  return !is_unspecified(c) && !is_loopback(c) && !is_link_local_unicast(c) &&
         !is_in_any(c, {"224.0.0.0/4", "255.255.255.255/32", "ff00::/8"});
}

template <bool (*Test)(const Call&)>
Value as_bool(const Call& c) {
  return Value::of_bool(Test(c));
}

Value is_canonical(const Call& c) {
  const Value ip = make_ip(c);
  return ip.is_error() ? ip : Value::of_bool(address_text(ip.text()) == c[0].text());
}

// Nothing if a percent sign lacks its two digits.
std::optional<std::string> unescaped(std::string_view text) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      out += text[i];
      continue;
    }
    const std::string digits(text.substr(i + 1, 2));
    if (std::ranges::count_if(digits, absl::ascii_isxdigit) != 2) return std::nullopt;
    out += absl::HexStringToBytes(digits);
    i += 2;
  }
  return out;
}

struct Url {
  std::string scheme;
  std::string host;  // With any brackets and port.
  std::string hostname;
  std::string port;
  std::string path;
  std::string query;
};

// It must have a scheme, or be an absolute path.
std::optional<Url> parse_url(const std::string& text, Cost& cost) {
  static const re2::RE2 parts(
      R"((?s)(?:([a-zA-Z][a-zA-Z\d+.-]*):)?(?://(?:[^/?#]*@)?([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#.*)?)");
  static const re2::RE2 host(R"((?:\[(.*)\]|([^ \\^`{|}\[]*?))(?::(\d*))?)");
  cost.add(20 + 2 * text.size());
  Url url;
  std::string plain_name;
  if (std::ranges::any_of(text, absl::ascii_iscntrl) ||
      !re2::RE2::FullMatch(text, parts, &url.scheme, &url.host, &url.path, &url.query) ||
      !re2::RE2::FullMatch(url.host, host, &url.hostname, &plain_name, &url.port) ||
      (url.scheme.empty() && !text.starts_with('/') && text != "*") ||
      (url.port.empty() && plain_name.find(':') != std::string::npos))
    return std::nullopt;
  url.hostname += plain_name;
  absl::AsciiStrToLower(&url.scheme);
  if (!url.scheme.empty() && !url.path.starts_with('/')) url.path.clear();  // As in "mailto:name".
  return unescaped(url.path) ? std::optional(std::move(url)) : std::nullopt;
}

Value make_url(const Call& c) {
  return parse_url(c[0].text(), c.cost) ? Value::of_text(Type::kUrl, c[0].text()) : invalid("a URL", c[0].text());
}

Url url_of(const Call& c) { return parse_url(c[0].text(), c.cost).value_or(Url()); }

template <std::string Url::*Part>
Value url_part(const Call& c) {
  return Value::of_string(url_of(c).*Part);
}

// A path that is already escaped stays as it was written.
Value escaped_path(const Call& c) {
  const auto is_safe = [](char letter, std::string_view also) {
    return absl::ascii_isalnum(letter) || std::string_view("-._~$&+,/:;=@").find(letter) != std::string_view::npos ||
           also.find(letter) != std::string_view::npos;
  };
  const std::string path = url_of(c).path;
  if (std::ranges::all_of(path, [&](char letter) { return is_safe(letter, "%!'()*[]"); }))
    return Value::of_string(path);
  std::string escaped;
  for (const char letter : unescaped(path).value_or(""))
    is_safe(letter, "") ? escaped += letter : escaped += fmt::format("%{:02X}", static_cast<std::uint8_t>(letter));
  return Value::of_string(std::move(escaped));
}

Value query_of(const Call& c) {
  std::string query = url_of(c).query;
  std::ranges::replace(query, '+', ' ');
  std::map<std::string, Value::List> values;
  for (const absl::string_view each : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(each, absl::MaxSplits('=', 1));
    const auto key = unescaped(pair.first);
    const auto value = unescaped(pair.second);
    if (key && value && each.find(';') == absl::string_view::npos) values[*key].push_back(Value::of_string(*value));
  }
  Map map;
  for (auto& [key, list] : values) map.entries.emplace_back(Value::of_string(key), Value::of_list(std::move(list)));
  return Value::of_map(std::move(map));
}

struct NamedFormat {
  std::string_view name;
  bool (*accepts)(const std::string& text, Cost& cost);
};

bool is_label(const std::string& text, Cost& /*cost*/) {
  static const re2::RE2 form(R"([a-z\d]([-a-z\d]*[a-z\d])?)");
  return text.size() <= 63 && re2::RE2::FullMatch(text, form);
}

bool is_1035_label(const std::string& text, Cost& cost) { return is_label(text, cost) && absl::ascii_isalpha(text[0]); }

bool is_subdomain(const std::string& text, Cost& /*cost*/) {
  static const re2::RE2 form(R"([a-z\d]([-a-z\d]*[a-z\d])?(\.[a-z\d]([-a-z\d]*[a-z\d])?)*)");
  return text.size() <= 253 && re2::RE2::FullMatch(text, form);
}

// A prefix may end in a dash, which Kubernetes replaces together with the letter before it.
template <bool (*Accepts)(const std::string&, Cost&)>
bool is_prefix(const std::string& text, Cost& cost) {
  return Accepts(text.size() > 1 && text.ends_with('-') ? text.substr(0, text.size() - 2) + 'a' : text, cost);
}

bool is_label_value(const std::string& text, Cost& /*cost*/) {
  static const re2::RE2 form(R"(([[:alnum:]]([-\w.]*[[:alnum:]])?)?)");
  return text.size() <= 63 && re2::RE2::FullMatch(text, form);
}

bool is_qualified_name(const std::string& text, Cost& cost) {
  const std::size_t slash = text.find('/');
  const std::string name = text.substr(slash + 1);
  return !name.empty() && is_label_value(name, cost) &&
         (slash == std::string::npos || is_subdomain(text.substr(0, slash), cost));
}

bool is_uuid(const std::string& text, Cost& /*cost*/) {
  static const re2::RE2 form("[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}");
  return re2::RE2::FullMatch(text, form);
}

bool is_base64(const std::string& text, Cost& /*cost*/) {
  static const re2::RE2 form("[[:alnum:]+/]+={0,2}");
  return text.size() % 4 == 0 && re2::RE2::FullMatch(text, form);
}

constexpr std::array<NamedFormat, 13> kFormats = {{
    {"dns1123Label", is_label},
    {"dns1123Subdomain", is_subdomain},
    {"dns1035Label", is_1035_label},
    {"dns1123LabelPrefix", is_prefix<is_label>},
    {"dns1123SubdomainPrefix", is_prefix<is_subdomain>},
    {"dns1035LabelPrefix", is_prefix<is_1035_label>},
    {"qualifiedName", is_qualified_name},
    {"labelValue", is_label_value},
    {"uri", [](const std::string& text, Cost& cost) { return parse_url(text, cost).has_value(); }},
    {"uuid", is_uuid},
    {"byte", is_base64},
    {"date", [](const std::string& text, Cost& /*cost*/) { return parse_timestamp(text + "T00:00:00Z").has_value(); }},
    {"datetime",
     [](const std::string& text, Cost& /*cost*/) { return parse_timestamp(absl::AsciiStrToUpper(text)).has_value(); }},
}};

// Gives a list of what is wrong, if anything is.
Value validate(const Call& c) {
  c.cost.add(20 + c[1].text().size());
  if (std::ranges::find(kFormats, c[0].text(), &NamedFormat::name)->accepts(c[1].text(), c.cost)) return Value::none();
  return Value::of_optional(Value::of_list({Value::of_string("does not have the format " + c[0].text())}));
}

constexpr Overload kNetworkFunctions[] = {
    {"ip", "s", make_ip},
    {"isIP", "s", succeeds<make_ip>},
    {"ip.isCanonical", "s", is_canonical},
    {"string", "p", [](const Call& c) { return Value::of_string(address_text(c[0].text())); }},
    {".family", "p", [](const Call& c) { return Value::of_int(c[0].text().size() == 4 ? 4 : 6); }},
    {".isUnspecified", "p", as_bool<is_unspecified>},
    {".isLoopback", "p", as_bool<is_loopback>},
    {".isLinkLocalUnicast", "p", as_bool<is_link_local_unicast>},
    {".isLinkLocalMulticast", "p", as_bool<is_link_local_multicast>},
    {".isGlobalUnicast", "p", as_bool<is_global_unicast>},

    {"cidr", "s", make_cidr},
    {"isCIDR", "s", succeeds<make_cidr>},
    {"string", "c",
     [](const Call& c) {
       return Value::of_string(fmt::format("{}/{}", address_text(address_of(c[0])), prefix_length(c[0])));
     }},
    {".containsIP", "cp", contains_ip},
    {".containsIP", "cs", contains_ip},
    {".containsCIDR", "cc", contains_cidr},
    {".containsCIDR", "cs", contains_cidr},
    {".ip", "c", [](const Call& c) { return Value::of_text(Type::kIp, address_of(c[0])); }},
    {".prefixLength", "c", [](const Call& c) { return Value::of_int(prefix_length(c[0])); }},
    {".masked", "c",
     [](const Call& c) {
       return Value::of_text(Type::kCidr, masked(address_of(c[0]), prefix_length(c[0])) + c[0].text().back());
     }},

    {"url", "s", make_url},
    {"isURL", "s", succeeds<make_url>},
    {".getScheme", "U", url_part<&Url::scheme>},
    {".getHost", "U", url_part<&Url::host>},
    {".getHostname", "U", url_part<&Url::hostname>},
    {".getPort", "U", url_part<&Url::port>},
    {".getEscapedPath", "U", escaped_path},
    {".getQuery", "U", query_of},

    {"format.named", "s", [](const Call& c) { return named_format(c[0].text()); }},
    {".validate", "fs", validate},
};

}  // namespace

std::span<const Overload> network_functions() { return kNetworkFunctions; }

Value named_format(std::string_view name) {
  if (std::ranges::count(kFormats, name, &NamedFormat::name) == 0) return Value::none();
  return Value::of_optional(Value::of_text(Type::kFormat, std::string(name)));
}

}  // namespace berth::cel
