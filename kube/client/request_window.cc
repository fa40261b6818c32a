#include "kube/client/request_window.h"

#include <algorithm>
#include <utility>

namespace berth {

void RequestWindow::answered(std::size_t queue, Instant sent_at, Instant now, bool was_full) {
  if (sent_at < narrowed_at_) return;
  const Duration latency = now - sent_at;
  const auto lower = [&](Latencies& latencies) {
    Duration& least = latencies.try_emplace(queue, latency).first->second;
    return least = std::min(least, latency);
  };
  lower(round_.quickest);
  round_.slow_answers += latency > 2 * lower(idle_latency_) + kQueueing ? 1 : 0;
  round_.was_full |= was_full;
  if (++round_.answers < width_) return;
  const Round round = std::exchange(round_, {});
  // A few slow answers may be those of one namespace's webhook.
  if (2 * round.slow_answers <= round.answers) {
    if (!round.was_full) return;
    const bool has_been_narrowed = narrowed_at_ != Instant();
    width_ = std::min(kWidest, width_ + (has_been_narrowed ? 1 + width_ / 8 : width_));
  } else if (width_ > kNarrowest) {
    narrow_to(width_ * 3 / 4, now);
  } else {
    // So few requests are not the cause: the server has become slower.
    for (const auto& [each, quickest] : round.quickest) idle_latency_[each] = quickest;
  }
}

void RequestWindow::turned_away(Instant sent_at, Instant now) {
  if (sent_at >= narrowed_at_) narrow_to(width_ / 2, now);
}

void RequestWindow::narrow_to(std::size_t width, Instant now) {
  width_ = std::max(width, kNarrowest);
  narrowed_at_ = now;
  round_ = {};
}

}  // namespace berth
