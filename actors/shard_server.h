#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "actors/peer.h"
#include "actors/shard.h"

namespace berth {

// What `berth shard` runs. It keeps a separate shard for each scheduler that connects, and refuses a scheduler that was
// built with other plugins. A request that makes no sense is refused and ends nothing but its session.
class ShardServer {
 public:
  // Throws as PeerServer does.
  ShardServer(Runtime& runtime, const PeerAddress& address, const Registry& registry);

 private:
  struct Session {
    std::unique_ptr<Shard> shard;
    std::uint64_t next_number = 0;
    std::size_t rows = 0;
    std::chrono::steady_clock::time_point used;
    std::shared_ptr<std::atomic<bool>> busy = std::make_shared<std::atomic<bool>>(false);
  };

  void handle(PeerMessage message, const PeerServer::Reply& reply);
  void forget_idle_sessions();

  Runtime& runtime_;
  std::vector<Kernel> kernels_;
  ShardHello own_;
  std::map<std::uint64_t, Session> sessions_;
  PeerServer server_;
};

}  // namespace berth
