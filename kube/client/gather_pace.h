#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "framework/model/time.h"

namespace berth {

// Chooses the pause between two polls of a full pipeline of requests. Each poll costs CPU for every request under way,
// so answers are best collected many at a time. But the pause must end before the server runs out of requests.
class GatherPace {
 public:
  static constexpr Duration kShortest = std::chrono::microseconds(200);
  static constexpr Duration kLongest = std::chrono::milliseconds(80);

  // The next pause, given how many of `under_way` requests were answered over the last one. It aims for three fifths of
  // them.
  Duration next(std::size_t answered, std::size_t under_way) {
    const bool too_long = 5 * answered > 3 * under_way;
    return pause_ = std::clamp<Duration>(too_long ? pause_ * 4 / 5 : pause_ * 5 / 4, kShortest, kLongest);
  }

 private:
  Duration pause_ = std::chrono::milliseconds(2);
};

}  // namespace berth
