#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "framework/plugin/plugin.h"

namespace berth {

// Scales scores so that the highest is 100, or with `reverse` so that it is 0.
inline void scale_to_highest(std::span<std::int64_t> scores, bool reverse) {
  const std::int64_t highest = scores.empty() ? 0 : std::ranges::max(scores);
  for (std::int64_t& score : scores) {
    if (highest != 0) score = kMaxNodeScore * score / highest;
    if (reverse) score = kMaxNodeScore - score;
  }
}

}  // namespace berth
