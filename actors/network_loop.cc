#include "actors/network_loop.h"

#include <caf/io/network/multiplexer.hpp>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

#include "framework/support/check.h"

namespace berth {

NetworkLoop::NetworkLoop(caf::io::network::multiplexer& events, Clock::duration pause)
    : events_(events), pause_(pause), alarm_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
  if (alarm_ < 0) throw std::system_error(errno, std::generic_category(), "cannot make a timer");
  events_.thread_id({});  // CAF begins with the thread that made the loop, which does not hold running_.
  thread_ = std::thread([this] { run_unless_lent(); });
}

NetworkLoop::~NetworkLoop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    set_alarm(Clock::now());
  }
  interrupt();
  thread_.join();
  close(alarm_);
}

void NetworkLoop::set_alarm(Clock::time_point time) {
  alarm_time_ = time;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const itimerspec once{.it_value = {seconds.time_since_epoch().count(), (time - seconds).count()}};
  BERTH_CHECK(timerfd_settime(alarm_, TFD_TIMER_ABSTIME, &once, nullptr) == 0);
}

void NetworkLoop::put_off_alarm() {
  if (const Clock::time_point now = Clock::now(); alarm_time_ < now + pause_) set_alarm(now + 2 * pause_);
}

// Ends the wait of whichever thread runs the loop.
void NetworkLoop::interrupt() {
  events_.post([] {});
}

void NetworkLoop::run_unless_lent() {
  while (!is_stopping_) {
    // This thread must not wait for a borrower, since it is the one that ends the borrower's wait.
    if (const std::unique_lock running(running_, std::try_to_lock); running) {
      // CAF queues what the loop's thread posts without a lock, so a thread has that title only while it holds
      // running_.
      events_.thread_id(std::this_thread::get_id());
      while (!is_lent_ && !is_stopping_) events_.run_once();
      events_.thread_id({});
    }
    // Only a signal makes this fail.
    if (std::uint64_t rings = 0; read(alarm_, &rings, sizeof rings) < 0) continue;
    std::unique_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    const bool is_overdue = borrowed_until_ && now >= *borrowed_until_;
    is_lent_ = borrowed_until_ || now < alarm_time_;
    if (borrowed_until_) set_alarm(now + pause_);
    lock.unlock();
    if (is_overdue) interrupt();
  }
}

void NetworkLoop::end_pause() {
  if (!is_lent_) return;
  const std::lock_guard lock(mutex_);
  BERTH_CHECK(!borrowed_until_);
  set_alarm(Clock::now());
}

NetworkLoop::Loan::Loan(NetworkLoop& loop) : loop_(loop) {
  std::unique_lock lock(loop.mutex_);
  BERTH_CHECK(!loop.borrowed_until_);
  loop.borrowed_until_ = Clock::time_point::max();
  const bool was_lent = loop.is_lent_.exchange(true);
  if (!was_lent) loop.put_off_alarm();
  lock.unlock();
  if (!was_lent) loop.interrupt();
  loop.running_.lock();
  loop.events_.thread_id(std::this_thread::get_id());
}

NetworkLoop::Loan::~Loan() {
  loop_.events_.thread_id({});
  loop_.running_.unlock();
  const std::lock_guard lock(loop_.mutex_);
  loop_.borrowed_until_.reset();
  loop_.put_off_alarm();
}

void NetworkLoop::Loan::run_until(const std::function<bool()>& is_done, Clock::time_point deadline) {
  {
    const std::lock_guard lock(loop_.mutex_);
    loop_.borrowed_until_ = deadline;
  }
  while (!is_done() && Clock::now() < deadline) loop_.events_.run_once();
}

}  // namespace berth
