#pragma once

#include "framework/scan/shard_messages.h"

namespace berth {

// What a node has and what is spoken for: the state of a node actor, and the row that it sends to its shard.
struct NodeAccount {
  bool exists = false;
  std::uint64_t tie_break = 0;
  std::uint64_t nominees = 0;
  Resources allocatable;
  Resources requested;
  PaddedRequests padded;

  // False refuses a reservation. It is entered all the same, since the coordinator's rollback removes it.
  [[nodiscard]] bool apply(const NodeEdit& edit);
};

}  // namespace berth
