#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plugins/packing/move_planner.h"

namespace berth::packing {

// Names what waits with the pod: its gang, if that is placed as one, or else the pod.
std::string waiter_of(Handle& handle, const Pod& pod);

// A search for moves that make room for a waiting pod, or for as much of its gang as must be placed together. It goes
// on from slice to slice.
class RoomSearch {
 public:
  RoomSearch(Handle& handle, const PodPtr& pod);

  // Lowers `steps`. True once the search is over.
  bool go_on(Destinations& destinations, const MovePlanner::Rules& rules, std::size_t most_moves, std::int64_t& steps);

  [[nodiscard]] const std::vector<PodPtr>& pods() const { return pods_; }
  // Once the search is over, it has moves only if they make the room.
  [[nodiscard]] const MovePlan& plan() const { return plan_; }
  // May be empty.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  [[nodiscard]] Time nodes_open_at() const { return nodes_open_at_; }

 private:
  void rank_domains();

  Handle& handle_;
  std::vector<PodPtr> pods_;
  std::string label_;                 // The pods must share one value of it. May be empty.
  std::vector<std::string> domains_;  // The values that are left to try, the next one last.
  MovePlan plan_;
  std::string obstacle_;
  Time nodes_open_at_{};
};

}  // namespace berth::packing
