#pragma once

#include <string>
#include <string_view>

namespace berth {

// The proxy that the environment names for `server`, a URL, by kubectl's rules; empty for a direct connection.
// HTTPS_PROXY, HTTP_PROXY and NO_PROXY count, in either case. ALL_PROXY does not, and loopback is never proxied.
// curl's own rules differ in each of these points.
[[nodiscard]] std::string proxy_from_environment(const std::string& server);

// Whether `host` (without brackets) and `port` are reached directly, given NO_PROXY's list of domains, addresses and
// CIDR blocks.
[[nodiscard]] bool bypasses_proxy(std::string_view host, std::string_view port, std::string_view no_proxy);

}  // namespace berth
