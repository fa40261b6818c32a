#pragma once

#include <deque>
#include <string>
#include <utility>

#include "framework/parallel/dealer.h"

namespace berth {

// A standby's side of --parallel. It picks nodes for the pods that the leader sends, and keeps their room reserved in
// its own view until they are seen bound or the leader declines them. For the scheduler's thread.
class Picker {
 public:
  Picker(Scheduler& scheduler, std::string replica) : scheduler_(scheduler), replica_(std::move(replica)) {}

  [[nodiscard]] Picks answer(const Deal& deal);
  // Frees the room of every pick that has not been seen bound.
  void withdraw_all() { withdraw_until(kNever); }

 private:
  void withdraw_until(Time made);

  Scheduler& scheduler_;
  std::string replica_;
  std::deque<std::pair<Time, std::string>> picked_;
};

}  // namespace berth
