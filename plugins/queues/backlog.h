#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "plugins/queues/held_quota.h"

namespace berth::queues {

// Says which waiting pods autoscalers may see. Each of a hundred pods may be within a limit that has room for two, and
// nodes must be bought only for those two. A hidden pod still takes any room that it finds.
class Backlog {
 public:
  // The pod is being told the answer, so review() reports it when that changes.
  [[nodiscard]] bool hides(const Books& books, const Pod& pod, QueueId leaf);
  [[nodiscard]] static std::string describe_hiding(const Tree::Queue& queue);
  void forget(const std::string& uid) { waiters_.erase(uid); }
  // Shows as many pods as the limits have room for, by priority and age. Returns the pods whose answer has changed.
  std::vector<PodPtr> review(Handle& handle, const Books& books, const HeldQuota& held);
  // When a review is needed although nothing has changed.
  [[nodiscard]] Time due() const { return due_; }
  [[nodiscard]] std::size_t size() const { return waiters_.size(); }

 private:
  struct Waiter {
    bool is_hidden = false;
    Time turn_ends = kNever;  // While it is shown.
    Time last_turn{};         // When that ended.
  };

  absl::flat_hash_map<std::string, Waiter> waiters_;  // By UID. Only those of queues that ask for more than a limit.
  Time due_ = kNever;
};

}  // namespace berth::queues
