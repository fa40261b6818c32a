#pragma once

#include <cstdint>
#include <vector>

#include "framework/config/settings.h"

namespace berth {

// Reads a `shape`, whose points are joined by straight lines, into a score of 0..100 for each utilisation from 0 to
// 100 percent. Empty if there are no points. Throws InputError.
inline std::vector<std::int32_t> read_score_curve(const Settings& shape) {
  std::vector<std::int32_t> scores;
  std::int64_t last_utilization = -1;
  for (const Settings& point : shape.items()) {
    point.allow_only({"utilization", "score"});
    const std::int64_t utilization = point["utilization"].integer(0, 0, 100);
    const std::int64_t score = point["score"].integer(0, 0, 10) * 10;
    if (utilization <= last_utilization) point.reject("utilization must rise from point to point");
    const std::int64_t last_score = scores.empty() ? score : scores.back();
    for (std::int64_t at = last_utilization + 1; at <= utilization; ++at) {
      const std::int64_t rise = (score - last_score) * (at - last_utilization) / (utilization - last_utilization);
      scores.push_back(static_cast<std::int32_t>(last_score + rise));
    }
    last_utilization = utilization;
  }
  if (!scores.empty()) scores.resize(101, scores.back());
  return scores;
}

}  // namespace berth
