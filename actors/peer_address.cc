#include "actors/peer_address.h"

#include <absl/strings/numbers.h>
#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <map>
#include <memory>
#include <set>

#include "framework/support/input_error.h"

namespace berth {

PeerAddress PeerAddress::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::uint32_t port = 0;
  if (colon == std::string_view::npos || !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) || port == 0 ||
      port > 65535) {
    throw InputError("\"" + std::string(text) + "\" is not HOST:PORT");
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return {std::string(host), static_cast<std::uint16_t>(port)};
}

std::string PeerAddress::text() const {
  return (host.find(':') != std::string::npos ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

std::vector<PeerAddress> PeerAddress::resolve() const {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found, freeaddrinfo);
  std::map<int, std::set<PeerAddress>> by_family;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> numeric{};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0, NI_NUMERICHOST) == 0)
      by_family[each->ai_family].insert({numeric.data(), port});
  }
  // A dual-stack peer is one peer.
  return by_family.empty() ? std::vector<PeerAddress>()
                           : std::vector(by_family.begin()->second.begin(), by_family.begin()->second.end());
}

bool PeerAddress::is_loopback() const {
  in_addr numeric{};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &numeric) == 1 && ntohl(numeric.s_addr) >> 24U == IN_LOOPBACKNET);
}

void check_peer_security(const PeerAddress& address, bool has_tls) {
  if (!has_tls && !address.is_loopback())
    throw InputError(address.text() + " is beyond loopback, which needs --peer-cert, --peer-key and --peer-ca");
}

}  // namespace berth
