#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/config/settings.h"

namespace berth {

struct ScoredResource {
  std::string name;
  std::int64_t weight = 1;
};

// Reads a `resources` list. The default is cpu and memory.
std::vector<ScoredResource> scored_resources(const Settings& list, bool may_repeat = false);

// An extended resource or huge pages that the pod does not request play no part in its scores.
inline bool is_scored(std::string_view resource, std::int64_t request) {
  return resource == kCpu || resource == kMemory || resource == kEphemeralStorage ||
         (request != 0 && resource != kPods);
}

// From the used fractions of a node's resources.
inline std::int32_t balance_score(std::span<const double> fractions) {
  double deviation = 0;
  if (fractions.size() == 2) {
    deviation = std::abs((fractions[0] - fractions[1]) / 2);
  } else if (fractions.size() > 2) {
    const auto count = static_cast<double>(fractions.size());
    const double mean = std::accumulate(fractions.begin(), fractions.end(), 0.0) / count;
    double squares = 0;
    for (const double each : fractions) squares += (each - mean) * (each - mean);
    deviation = std::sqrt(squares / count);
  }
  return static_cast<std::int32_t>((1 - deviation) * 100);
}

// The score from 1.36 on: 75 if the pod leaves the node's balance as it is, up to 100 if it improves it.
inline std::int32_t balance_change_score(std::int32_t with_pod, std::int32_t without_pod) {
  return 50 + (50 + with_pod - without_pod) / 2;
}

}  // namespace berth
