#pragma once

#include <cstdint>
#include <map>
#include <tuple>

#include "framework/model/time.h"

namespace berth::gangs {

struct Gang;

// A gang's place in line. Less is further ahead.
struct Place {
  std::int32_t priority = 0;
  Time submitted{};
  std::uint64_t arrival = 0;  // Times of submission have whole seconds.

  bool operator<(const Place& other) const {
    return std::tie(other.priority, submitted, arrival) < std::tie(priority, other.submitted, other.arrival);
  }
};

// The gangs that have enough pods and wait to start. The scheduler's queue wakes them in no useful order, so when room
// has come free, this has them tried from the front: one pass, in which each gang gets one turn.
class Line {
 public:
  using Gangs = std::map<Place, Gang*>;

  void insert(const Place& place, Gang& gang);
  void erase(const Place& place);
  [[nodiscard]] const Gangs& gangs() const { return gangs_; }

  void note_freed_room() { has_freed_room_ = true; }
  // It is the turn of the gang at `place`. Returns a gang ahead of it that should go first, or null. The one that goes
  // counts as tried.
  [[nodiscard]] Gang* take_turn(const Place& place, Time now);

 private:
  Gangs gangs_;
  Gangs untried_;  // In this pass.
  bool has_freed_room_ = false;
  Time last_turn_{};
};

}  // namespace berth::gangs
