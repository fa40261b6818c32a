#include "actors/network_loop.h"

#include <caf/io/network/multiplexer.hpp>

#include <utility>

#include "framework/support/check.h"

namespace berth {

NetworkLoop::NetworkLoop(caf::io::network::multiplexer& events)
    : events_(events), thread_([this] { run_unless_lent(); }) {}

NetworkLoop::~NetworkLoop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  resumed_.notify_one();
  interrupt();
  thread_.join();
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
    std::unique_lock lock(mutex_);
    resumed_.wait_for(lock, kPause, [this] { return is_stopping_ || !is_lent_; });
    const bool is_overdue = borrowed_until_ && Clock::now() >= *borrowed_until_;
    is_lent_ = std::exchange(was_used_, false) || borrowed_until_;
    lock.unlock();
    if (is_overdue) interrupt();
  }
}

void NetworkLoop::end_pause() {
  if (!is_lent_) return;
  {
    const std::lock_guard lock(mutex_);
    BERTH_CHECK(!borrowed_until_);
    is_lent_ = was_used_ = false;
  }
  resumed_.notify_one();
}

NetworkLoop::Loan::Loan(NetworkLoop& loop) : loop_(loop) {
  std::unique_lock lock(loop.mutex_);
  BERTH_CHECK(!loop.borrowed_until_);
  loop.borrowed_until_ = Clock::time_point::max();
  const bool was_lent = loop.is_lent_.exchange(true);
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
  loop_.was_used_ = true;
}

void NetworkLoop::Loan::run_until(const std::function<bool()>& is_done, Clock::time_point deadline) {
  {
    const std::lock_guard lock(loop_.mutex_);
    loop_.borrowed_until_ = deadline;
  }
  while (!is_done() && Clock::now() < deadline) loop_.events_.run_once();
}

}  // namespace berth
