#include "actors/shard_set.h"

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace berth {
namespace {

// Well inside the default renew deadline, since the coordinator waits.
constexpr Duration kRemoteTimeout = std::chrono::seconds(2);
constexpr Duration kLocalTimeout = std::chrono::minutes(2);

// Outlives a wait that times out.
struct Replies {
  std::mutex mutex;
  std::condition_variable complete;
  std::vector<absl::StatusOr<ShardReply>> by_shard;
  std::size_t missing = 0;
};

}  // namespace

std::size_t ShardSet::refresh() {
  std::vector<ShardPeers::Peer> answering = peers_.answering();
  if (!shards_.empty() && answering == in_use_) return shards_.size();
  in_use_ = std::move(answering);
  ++layout_;
  shards_.clear();
  for (const ShardPeers::Peer& peer : in_use_) shards_.push_back(remote_shard(peer, kRemoteTimeout));
  if (in_use_.empty() && local_shards_ > 1) runtime_.keep_workers_apart();
  while (in_use_.empty() && shards_.size() < local_shards_) shards_.push_back(spawn_shard(runtime_, kernels_));
  return shards_.size();
}

std::optional<std::vector<ShardReply>> ShardSet::exchange(std::vector<ShardRequest> requests) {
  const auto replies = std::make_shared<Replies>();
  replies->by_shard.assign(replies->missing = shards_.size(), absl::DeadlineExceededError("no answer"));
  for (std::size_t i = 0; i < shards_.size(); ++i) {
    shards_[i]->submit(std::move(requests[i]), [replies, i](absl::StatusOr<ShardReply> reply) {
      std::unique_lock lock(replies->mutex);
      replies->by_shard[i] = std::move(reply);
      const bool last = --replies->missing == 0;
      lock.unlock();
      if (last) replies->complete.notify_one();
    });
  }
  std::unique_lock lock(replies->mutex);
  replies->complete.wait_for(lock, in_use_.empty() ? kLocalTimeout : 2 * kRemoteTimeout,
                             [&] { return replies->missing == 0; });
  std::vector<ShardReply> answers;
  for (std::size_t i = 0; i < shards_.size(); ++i) {
    absl::StatusOr<ShardReply>& reply = replies->by_shard[i];
    if (reply.ok()) {
      answers.push_back(std::move(*reply));
    } else if (!in_use_.empty()) {
      peers_.failed(in_use_[i].address, reply.status());
    } else {
      BERTH_CHECK(absl::IsDeadlineExceeded(reply.status()));
    }
  }
  if (answers.size() == shards_.size()) return answers;
  shards_.clear();
  return std::nullopt;
}

ShardHealth ShardSet::health() const {
  const std::size_t remote = peers_.answering().size();
  return {remote == 0 ? local_shards_ : 0, remote, peers_.lost()};
}

}  // namespace berth
