#include "plugins/gangs/line.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth::gangs {
namespace {

// Room keeps coming free in a busy cluster, and a pass that began again each time would never reach the end of a long
// line. So it begins again only once it has paused.
constexpr Duration kPassEndsAfter = std::chrono::milliseconds(50);
constexpr Duration kTurnLapsesAfter = std::chrono::seconds(1);

}  // namespace

void Line::insert(const Place& place, Gang& gang) { gangs_[place] = untried_[place] = &gang; }

void Line::erase(const Place& place) {
  gangs_.erase(place);
  untried_.erase(place);
}

Gang* Line::take_turn(const Place& place, Time now) {
  const bool has_paused = now - std::exchange(last_turn_, now) > kPassEndsAfter;
  if (has_freed_room_ && (has_paused || !untried_.contains(place))) {
    untried_ = gangs_;
    has_freed_room_ = false;
  }
  if (!untried_.empty() && untried_.begin()->first < place) return untried_.extract(untried_.begin()).mapped();
  untried_.erase(place);
  return nullptr;
}

bool SearchTurns::allows(const Gang& gang, Time now) const {
  return now >= resume_at_ && (waiting_.empty() || waiting_.front() == &gang);
}

Time SearchTurns::retry_at(const Gang& gang, Time now) const {
  return std::max(now, resume_at_) + kTurnLapsesAfter * (std::ranges::find(waiting_, &gang) - waiting_.begin());
}

void SearchTurns::put_off(Gang& gang) {
  if (std::ranges::count(waiting_, &gang) == 0) waiting_.push_back(&gang);
}

void SearchTurns::leave(const Gang& gang) {
  if (!waiting_.empty() && waiting_.front() == &gang) called_at_ = kNever;
  std::erase(waiting_, &gang);
}

Gang* SearchTurns::call_next(Time now) {
  if (called_at_ != kNever && now >= called_at_ + kTurnLapsesAfter) leave(*waiting_.front());
  if (waiting_.empty() || now < resume_at_ || called_at_ != kNever) return nullptr;
  called_at_ = now;
  return waiting_.front();
}

}  // namespace berth::gangs
