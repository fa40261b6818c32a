#pragma once

#include <csignal>

namespace berth {

// Holds SIGTERM and SIGINT back for wait(). Make it before any thread starts.
class StopSignal {
 public:
  StopSignal() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Returns false if no signal has come within `seconds`.
  [[nodiscard]] bool wait(int seconds) const {
    const timespec limit{seconds, 0};
    return sigtimedwait(&signals_, nullptr, &limit) > 0;
  }

  void wait() const {
    while (!wait(3600)) {
    }
  }

 private:
  sigset_t signals_{};
};

}  // namespace berth
