#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

#include "framework/model/time.h"

namespace berth {

struct RateLimit {
  double qps = -1;  // Negative: no limit. Zero: no fixed one, so the client finds the server's pace.
  int burst = 1;
};

// Allows `burst` requests at once, and then `qps` a second. Not thread-safe.
class TokenBucket {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  explicit TokenBucket(RateLimit limit) : limit_(limit), tokens_(std::max(limit.burst, 1)) {}

  // Takes a token and returns zero, or returns how long it is until there is one.
  Duration take(Instant now) {
    if (limit_.qps <= 0) return {};
    tokens_ =
        std::min<double>(std::max(limit_.burst, 1), tokens_ + limit_.qps * seconds_of(now - std::exchange(last_, now)));
    if (tokens_ < 1)
      return std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min((1 - tokens_) / limit_.qps, 60.0)));
    --tokens_;
    return {};
  }

 private:
  RateLimit limit_;
  double tokens_;
  Instant last_;
};

}  // namespace berth
