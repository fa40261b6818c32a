#pragma once

#include <chrono>
#include <cstddef>
#include <map>

#include "framework/model/time.h"

namespace berth {

// Finds how many requests an API server can take at once. The window widens while answers are quick, and narrows when
// they queue up or the server turns requests away. It moves once a round, which is as many answers as it is wide.
// Not thread-safe.
class RequestWindow {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  static constexpr std::size_t kNarrowest = 4;
  static constexpr std::size_t kWidest = 96;  // An API server takes 100 requests at once on one connection.
  // How much longer than on an idle server answers may take, besides taking twice as long. Other clients wait as long.
  static constexpr Duration kQueueing = std::chrono::milliseconds(100);

  [[nodiscard]] std::size_t width() const { return width_; }
  // `was_full` says whether the window held other requests back. If not, quick answers say nothing about a wider one.
  // Answers are compared within their `queue`, since a webhook may make one kind of write slow at any width.
  void answered(std::size_t queue, Instant sent_at, Instant now, bool was_full);
  void turned_away(Instant sent_at, Instant now);

 private:
  using Latencies = std::map<std::size_t, Duration>;  // By queue.

  struct Round {
    std::size_t answers = 0;
    std::size_t slow_answers = 0;
    Latencies quickest;
    bool was_full = false;
  };

  void narrow_to(std::size_t width, Instant now);

  std::size_t width_ = 16;
  Latencies idle_latency_;
  Instant narrowed_at_;  // Requests that were sent before then say nothing about this width.
  Round round_;
};

}  // namespace berth
