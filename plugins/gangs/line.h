#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "framework/model/time.h"

namespace berth::gangs {

struct Gang;

// A gang's place in line. Less is further ahead.
struct Place {
  std::int32_t priority = 0;
  bool is_running = false;  // Its other members are idle meanwhile, and are evicted if it waits too long.
  Time submitted{};
  std::uint64_t arrival = 0;  // Times of submission have whole seconds.

  bool operator<(const Place& other) const {
    return std::tie(other.priority, other.is_running, submitted, arrival) <
           std::tie(priority, is_running, other.submitted, other.arrival);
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

// Long searches take turns with the rest of the scheduler's work. The gang that has been put off longest goes next.
class SearchTurns {
 public:
  [[nodiscard]] bool allows(const Gang& gang, Time now) const;
  // When a gang that is put off should be tried again, unless call_next() names it earlier.
  [[nodiscard]] Time retry_at(const Gang& gang, Time now) const;

  void put_off(Gang& gang);
  void leave(const Gang& gang);
  void rest_until(Time time) { resume_at_ = time; }
  // The gang whose turn has come, once. Null if there is none. One that does not take its turn soon loses it.
  [[nodiscard]] Gang* call_next(Time now);

 private:
  std::vector<Gang*> waiting_;
  Time resume_at_{};
  Time called_at_ = kNever;  // For the first that waits.
};

}  // namespace berth::gangs
