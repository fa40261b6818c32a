#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/shard_peers.h"
#include "framework/plugin/registry.h"

namespace berth {

struct ShardHealth {
  std::size_t local = 0;   // In use.
  std::size_t remote = 0;  // In use.
  std::size_t lost = 0;    // Peers that do not answer, or that were refused.
};

// The shard processes that answer or, while there are none, shards in this process.
class ShardSet final : public ShardLink {
 public:
  // Throws InputError. `wake` must have the scheduler run again; it is called on any thread, and possibly after this
  // object has gone. With it, the coordinator waits only briefly for a shard process. Without it, the coordinator waits
  // until the process answers or times out.
  ShardSet(Runtime& runtime, const Registry& registry, std::size_t local_shards, const std::vector<std::string>& peers,
           std::function<void()> wake = nullptr);
  ~ShardSet() override;

  std::span<const ShardId> refresh() override;
  void send(std::size_t shard, ShardRequest request) override;
  void wait_for(std::span<const std::size_t> shards) override;
  std::optional<ShardReply> take_reply(std::size_t shard) override;
  void report_moves(std::size_t moved, std::size_t nodes) override;

  // Thread-safe.
  [[nodiscard]] ShardHealth health() const;

 private:
  struct Member {
    ShardId id;
    std::optional<ShardPeers::Peer> peer;  // Empty for a shard in this process.
    std::unique_ptr<Shard> shard;
    std::size_t rows = 0;
    bool is_awaited = false;
    bool has_failed = false;
    std::optional<ShardReply> reply;
  };
  struct Mailbox;

  void replace_members(const std::vector<ShardPeers::Peer>& answering);
  void accept(std::uint64_t incarnation, absl::StatusOr<ShardReply> outcome);
  // Takes one reply from the mailbox. False if none has come within `timeout`.
  bool receive(Duration timeout);

  Runtime& runtime_;
  std::vector<Kernel> kernels_;
  std::size_t local_shards_;
  ShardPeers peers_;
  std::uint64_t peers_revision_ = 0;  // As of the last refresh().
  std::vector<ShardPeers::Peer> in_use_;
  std::vector<Member> members_;
  std::vector<ShardId> ids_;  // Goes with members_.
  std::uint64_t incarnations_ = 0;
  std::unique_ptr<Mailbox> mailbox_;
};

}  // namespace berth
