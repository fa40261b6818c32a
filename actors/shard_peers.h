#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "actors/peer.h"
#include "actors/shard.h"

namespace berth {

// Looks up the shard processes' names again and again, and knows which of them answer. Thread-safe.
class ShardPeers {
 public:
  struct Peer {
    PeerAddress address;
    std::shared_ptr<PeerClient> client;
    std::uint64_t session = 0;  // Stays the same while the address is known, so starting anew frees the old shard.

    bool operator==(const Peer&) const = default;
  };

  // Every name has been looked up and asked once when this returns. Throws InputError.
  ShardPeers(Runtime& runtime, const std::vector<std::string>& names, ShardHello hello);

  [[nodiscard]] std::vector<Peer> answering() const;
  // Rises whenever answering() may have changed.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }
  [[nodiscard]] std::size_t lost() const;
  // The peer is not used for a few seconds, even if it answers.
  void failed(const PeerAddress& address, const absl::Status& why);

 private:
  struct Known {
    Peer peer;
    std::optional<bool> answers;
    std::chrono::steady_clock::time_point shunned_until;
  };

  void look();
  void note(Known& known, const absl::Status& status);

  Runtime& runtime_;
  ShardHello hello_;
  std::vector<PeerAddress> names_;
  mutable std::mutex mutex_;
  std::condition_variable_any stopped_;
  std::map<PeerAddress, Known> known_;
  std::size_t unresolved_ = 0;
  std::atomic<std::uint64_t> revision_ = 0;  // Changes under mutex_.
  std::jthread looker_;
};

// A shard in a peer's process, empty at first.
std::unique_ptr<Shard> remote_shard(ShardPeers::Peer peer, Duration timeout);

}  // namespace berth
