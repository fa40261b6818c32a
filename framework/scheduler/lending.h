#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/scheduler/parts.h"

namespace berth {

class Applier;

// The scheduler's part in --parallel. The leader lends pending pods to other replicas, which pick nodes for them,
// and it ends each loan with adopt() or take_back(). The Scheduler owns this; use it on the scheduler's thread.
class Lending {
 public:
  struct Hooks {
    std::function<bool()> may_lend;
    // Pods that need extenders or a GroupPlugin are decided by the leader.
    std::function<bool(const PodPtr&)> needs_leader;
  };

  Lending(Parts parts, Applier& applier, Hooks hooks)
      : handle_(parts.handle), queue_(parts.queue), cycle_(parts.cycle), applier_(applier), hooks_(std::move(hooks)) {}

  // On the leader. While lending is on, its own cycles take only pods that were taken back or have failed before.
  void set_enabled(bool on);
  [[nodiscard]] std::vector<PodPtr> lend(std::size_t most);
  // Rechecks filters and tiers for the node and goes on to bind. False is a conflict: the pod is taken back.
  // The node actor decides about room and ports in the next run(), and observers hear of its refusal.
  bool adopt(std::string_view uid, std::string_view node_name);
  void take_back(std::string_view uid);

  // On another replica: picks a node, and reserves the room in this view until the pod is seen bound, gone or
  // withdrawn.
  [[nodiscard]] std::optional<std::string> pick(std::string_view uid);
  void withdraw(std::string_view uid);

 private:
  Handle& handle_;
  Queue& queue_;
  Cycle& cycle_;
  Applier& applier_;
  Hooks hooks_;
};

}  // namespace berth
