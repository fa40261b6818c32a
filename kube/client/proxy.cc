#include "kube/client/proxy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "kube/client/url.h"

namespace berth {
namespace {

std::string variable_in_either_case(const std::string& name) {
  for (const std::string& spelling : {name, absl::AsciiStrToLower(name)}) {
    if (const char* value = std::getenv(spelling.c_str()); value != nullptr && *value != '\0') return value;
  }
  return "";
}

// Four or sixteen bytes; none if `host` is a name.
std::vector<unsigned char> address_bytes(const std::string& host) {
  std::array<unsigned char, 16> bytes{};
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return {bytes.begin(), bytes.begin() + 4};
  if (inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) return {bytes.begin(), bytes.end()};
  return {};
}

bool is_in_block(const std::string& host, const std::string& block) {
  const std::size_t slash = block.find('/');
  const std::vector<unsigned char> address = address_bytes(host);
  const std::vector<unsigned char> network = address_bytes(block.substr(0, slash));
  std::size_t bits = 8 * network.size();
  if (slash != std::string::npos && !absl::SimpleAtoi(block.substr(slash + 1), &bits)) return false;
  if (address.empty() || address.size() != network.size() || bits > 8 * network.size()) return false;
  for (std::size_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ network[bit / 8]) & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

bool no_proxy_entry_covers(std::string entry, const std::string& host, std::string_view port) {
  if (entry == "*" || is_in_block(host, entry)) return true;
  if (const std::size_t colon = entry.rfind(':'); colon != std::string::npos) {
    if (entry.substr(colon + 1) != port) return false;
    entry.resize(colon);
  }
  if (!address_bytes(host).empty()) return is_in_block(host, without_brackets(entry));
  if (entry.starts_with("*.")) entry.erase(0, 1);
  return entry.starts_with('.') ? host.ends_with(entry) : host == entry || host.ends_with('.' + entry);
}

}  // namespace

bool bypasses_proxy(std::string_view host, std::string_view port, std::string_view no_proxy) {
  const std::string name = absl::AsciiStrToLower(std::string(host));
  if (name == "localhost" || is_in_block(name, "127.0.0.0/8") || is_in_block(name, "::1")) return true;
  const std::vector<std::string> entries =
      absl::StrSplit(absl::AsciiStrToLower(std::string(no_proxy)), absl::ByAnyChar(", \t"), absl::SkipEmpty());
  return std::ranges::any_of(entries,
                             [&](const std::string& entry) { return no_proxy_entry_covers(entry, name, port); });
}

std::string proxy_from_environment(const std::string& server) {
  std::string proxy = variable_in_either_case(server.starts_with("https:") ? "HTTPS_PROXY" : "HTTP_PROXY");
  if (proxy.empty()) return proxy;
  const Url url(server);
  return bypasses_proxy(without_brackets(url.host()), url.port(), variable_in_either_case("NO_PROXY")) ? "" : proxy;
}

}  // namespace berth
