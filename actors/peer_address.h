#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

struct PeerAddress {
  std::string host;
  std::uint16_t port = 0;

  // "HOST:PORT" or "[IPV6]:PORT". Throws InputError.
  static PeerAddress parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  // One for each numeric address, sorted; none if the name is unknown. Blocks on DNS.
  [[nodiscard]] std::vector<PeerAddress> resolve() const;
  // Judged by the text alone, so that no later look-up can change the answer.
  [[nodiscard]] bool is_loopback() const;
  // Stands for every address of this host, IPv4 and IPv6.
  [[nodiscard]] bool is_unspecified() const { return host.empty() || host == "0.0.0.0" || host == "::"; }
  auto operator<=>(const PeerAddress&) const = default;
};

// Throws InputError for an address beyond loopback without TLS.
void check_peer_security(const PeerAddress& address, bool has_tls);

}  // namespace berth
