#pragma once

#include <netinet/in.h>
#include <unistd.h>

#include "actors/peer_address.h"
#include "framework/support/check.h"

namespace berth {

inline PeerAddress free_address() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  BERTH_CHECK(bind(probe, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
              getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  close(probe);
  return {"127.0.0.1", ntohs(address.sin_port)};
}

}  // namespace berth
