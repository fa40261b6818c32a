#pragma once

#include <deque>
#include <string>
#include <utility>

#include "framework/parallel/dealer.h"

namespace berth {

// A standby's side of --parallel. It picks nodes for the pods that the leader sends, and keeps their room reserved in
// its own view until they are seen bound or the leader declines them. For the scheduler's thread.
class Proposer {
 public:
  Proposer(Scheduler& scheduler, std::string replica) : scheduler_(scheduler), replica_(std::move(replica)) {}

  [[nodiscard]] Proposals answer(const Deal& deal);
  // Frees the room of every proposal that has not been seen bound.
  void withdraw_all() { withdraw_until(kNever); }

 private:
  void withdraw_until(Time made);

  Scheduler& scheduler_;
  std::string replica_;
  std::deque<std::pair<Time, std::string>> held_;
};

}  // namespace berth
