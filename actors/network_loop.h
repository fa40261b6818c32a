#pragma once

#include <atomic>
#include <chrono>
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
// A borrower usually returns soon, so the loop's own thread resumes only after one to two pauses without one. Other
// traffic waits no longer than that. The borrowers put off the thread's alarm, so it sleeps for as long as they come.
class NetworkLoop {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPause{5};

  // Makes the calling thread the loop's for as long as it lives. One thread at a time may borrow a loop.
  class Loan {
   public:
    explicit Loan(NetworkLoop& loop);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    // Runs the loop until `is_done`, which only one of the loop's events may make true. It gives up within a pause
    // after `deadline`, or two after the start of the loan if that is later.
    void run_until(const std::function<bool()>& is_done, Clock::time_point deadline);

   private:
    NetworkLoop& loop_;
  };

  // Nothing else may run `events` while this object lives. `pause` is the length of one pause, as described above.
  explicit NetworkLoop(caf::io::network::multiplexer& events, Clock::duration pause = kPause);
  ~NetworkLoop();

  // Has the loop's own thread resume at once, for a borrower that will not return soon. Not during a loan.
  void end_pause();

 private:
  void run_unless_lent();
  void interrupt();
  // These two need mutex_.
  void set_alarm(Clock::time_point time);
  void put_off_alarm();

  caf::io::network::multiplexer& events_;
  Clock::duration pause_;
  std::mutex running_;  // Held by the thread that runs the loop.
  std::mutex mutex_;    // For changes to the rest.
  // A timerfd, for which the loop's own thread waits. Unlike a time-out, it can be moved without waking the thread.
  int alarm_;
  Clock::time_point alarm_time_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> is_lent_ = false;                // The loop's own thread keeps away.
  std::optional<Clock::time_point> borrowed_until_;  // Set during a loan.
  std::thread thread_;
};

}  // namespace berth
