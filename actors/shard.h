#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <vector>

#include "actors/runtime.h"
#include "framework/plugin/registry.h"
#include "proto/peer_messages.h"

namespace berth {

// A share of the nodes, here or in another process.
class Shard {
 public:
  using Reply = std::function<void(absl::StatusOr<ShardReply>)>;

  virtual ~Shard() = default;
  // Only one request may be outstanding. `reply` runs once, on any thread. After an error the shard is of no more use.
  virtual void submit(ShardRequest request, Reply reply) = 0;
};

// A shard actor, with an actor for each of its nodes.
std::unique_ptr<Shard> spawn_shard(Runtime& runtime, std::vector<Kernel> kernels);

// What a scheduler and its shard processes must agree on.
ShardHello hello_of(const Registry& registry);

}  // namespace berth
