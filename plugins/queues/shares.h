#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plugins/queues/tree.h"

namespace berth::queues {

struct Share {
  double guaranteed = 0;  // As stated, but scaled down where siblings are promised more than there is.
  // What the queue may take back from others: its guarantee as far as it has work for it, and its part of the rest.
  double fair = 0;
  std::int64_t never_lent = 0;

  bool operator==(const Share&) const = default;
};

// Divides `capacity`, which is by dimension, from the root downwards. `demand` is what each leaf's pods ask for,
// whether they run or wait. `weights` are by queue.
[[nodiscard]] Table<Share> divide(const Tree& tree, std::span<const std::int64_t> capacity,
                                  const Table<std::int64_t>& demand, std::span<const double> weights);

// Each queue's weight, lowered if it has had more than its weight's part of what it and its siblings have used.
// `past_usage` is by queue, and empty if none is kept.
[[nodiscard]] std::vector<double> weights_after(const Tree& tree, std::span<const double> past_usage);

// Allows for the rounding in a share.
[[nodiscard]] inline bool exceeds(std::int64_t amount, double share) {
  return static_cast<double>(amount) > share * (1 + 1e-12) + 1e-6;
}

}  // namespace berth::queues
