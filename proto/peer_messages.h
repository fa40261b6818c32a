#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "framework/ledger/ledger_feed.h"
#include "framework/parallel/dealer.h"
#include "framework/scan/shard_messages.h"

namespace berth {

inline constexpr std::uint32_t kPeerVersion = 4;
inline constexpr std::size_t kMaxPeerMessageBytes = std::size_t{256} << 20U;

// Asks whether a process is there and speaks this version. The answer is another Hello.
struct Hello {};
struct Refusal {
  std::string cause;
};

// Asks a shard process whether it is there, and was built with the same plugins. The answer is a Hello or a Refusal.
// A shard process has no configuration that could differ, since every query carries the arguments that it needs.
struct ShardHello {
  std::vector<std::string> plugins;
  std::vector<std::string> kernels;
};

// A shard process keeps one table for each session. Number 0 opens it, and each call has the next number.
struct ShardCall {
  std::uint64_t session = 0;
  std::uint64_t number = 0;
  ShardRequest request;
};

// Each request is followed by its reply. Any request may get a Refusal instead.
using PeerMessage =
    std::variant<Hello, Refusal, ShardCall, ShardReply, LedgerPull, LedgerBatches, Picks, Deal, ShardHello>;

std::string encode_message(const PeerMessage& message);
// An error for a message that is too large, malformed, out of range or of another version.
absl::StatusOr<PeerMessage> decode_message(std::string_view bytes);

}  // namespace berth
