#include "framework/ledger/watchdog.h"

#include <chrono>
#include <string>

namespace berth {

void Watchdog::tick() {
  timers_.at(timers_.now() + std::chrono::seconds(1), [this] { tick(); });
  if (unanswered_ticks_++ == 0) {
    ask_([this](const absl::Status& answer) {
      unanswered_ticks_ = 0;
      if (!answer.ok()) on_trouble_(answer);
    });
  }
  if (is_stuck())
    on_trouble_(absl::UnavailableError("the scheduler has not answered for " + std::to_string(kPatience) + " s"));
}

}  // namespace berth
