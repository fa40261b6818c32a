#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "actors/shard_peers.h"

namespace berth {

struct ShardHealth {
  std::size_t local = 0;   // In use.
  std::size_t remote = 0;  // In use.
  std::size_t lost = 0;    // Peers that do not answer.
};

// The shard processes that answer or, while there are none, shards in this process.
class ShardSet final : public ShardLink {
 public:
  // Throws InputError.
  ShardSet(Runtime& runtime, std::vector<Kernel> kernels, std::size_t local_shards,
           const std::vector<std::string>& peers)
      : runtime_(runtime), kernels_(std::move(kernels)), local_shards_(local_shards), peers_(runtime, peers) {}

  std::size_t refresh() override;
  [[nodiscard]] std::uint64_t layout() const override { return layout_; }
  std::optional<std::vector<ShardReply>> exchange(std::vector<ShardRequest> requests) override;

  // Thread-safe.
  [[nodiscard]] ShardHealth health() const;

 private:
  Runtime& runtime_;
  std::vector<Kernel> kernels_;
  std::size_t local_shards_;
  ShardPeers peers_;
  std::vector<ShardPeers::Peer> in_use_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::uint64_t layout_ = 0;
};

}  // namespace berth
