#include "plugins/gangs/line.h"

#include <chrono>
#include <utility>

namespace berth::gangs {
namespace {

// Room keeps coming free in a busy cluster, and a pass that began again each time would never reach the end of a long
// line. So it begins again only once it has paused.
constexpr Duration kPassEndsAfter = std::chrono::milliseconds(50);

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

}  // namespace berth::gangs
