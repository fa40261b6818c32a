#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace caf::io::network {
class multiplexer;
}

namespace berth {

// Runs the event loop of CAF's network. It has a thread of its own, but a thread that waits for a peer's reply can
// borrow the loop, so that neither the request nor the reply has to wake a second thread.
//
// A borrower usually returns soon, so the loop's own thread resumes only after a whole kPause without one. Other
// traffic therefore waits for at most two of those.
class NetworkLoop {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPause{5};

  // Nothing else may run `events` while this object lives.
  explicit NetworkLoop(caf::io::network::multiplexer& events);
  ~NetworkLoop();

  // Runs the loop on the calling thread until `is_done`, which only one of the loop's events may make true. It gives up
  // within a kPause after `deadline`. False if another thread has borrowed the loop, so that the caller must wait
  // itself.
  bool run_until(const std::function<bool()>& is_done, Clock::time_point deadline);

 private:
  bool borrow(Clock::time_point deadline);
  void run_while(const std::function<bool()>& goes_on);
  void run_unless_borrowed();
  void interrupt();

  caf::io::network::multiplexer& events_;
  std::mutex running_;  // Held by the thread that runs the loop.
  std::mutex mutex_;    // For changes to the rest.
  std::condition_variable stopped_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> is_lent_ = false;  // The loop's own thread keeps away.
  bool was_used_ = false;              // By a borrower, in the current pause.
  std::optional<Clock::time_point> borrowed_until_;
  std::thread thread_;
};

}  // namespace berth
