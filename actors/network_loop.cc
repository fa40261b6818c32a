#include "actors/network_loop.h"

#include <caf/io/network/multiplexer.hpp>

#include <utility>

namespace berth {

NetworkLoop::NetworkLoop(caf::io::network::multiplexer& events)
    : events_(events), thread_([this] { run_unless_borrowed(); }) {}

NetworkLoop::~NetworkLoop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  stopped_.notify_one();
  interrupt();
  thread_.join();
}

// Ends the wait of whichever thread runs the loop.
void NetworkLoop::interrupt() {
  events_.post([] {});
}

// The caller holds running_.
void NetworkLoop::run_while(const std::function<bool()>& goes_on) {
  // CAF queues what the loop's thread posts without a lock, so a thread must keep that title only while it runs it.
  events_.thread_id(std::this_thread::get_id());
  while (goes_on()) events_.run_once();
  events_.thread_id({});
}

void NetworkLoop::run_unless_borrowed() {
  while (!is_stopping_) {
    // This thread must not wait for a borrower, since it is the one that ends the borrower's wait.
    if (const std::unique_lock running(running_, std::try_to_lock); running && !is_lent_)
      run_while([this] { return !is_lent_ && !is_stopping_; });
    std::unique_lock lock(mutex_);
    stopped_.wait_for(lock, kPause, [this] { return is_stopping_.load(); });
    const bool is_overdue = borrowed_until_ && Clock::now() >= *borrowed_until_;
    is_lent_ = std::exchange(was_used_, false) || borrowed_until_;
    lock.unlock();
    if (is_overdue) interrupt();
  }
}

bool NetworkLoop::borrow(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (borrowed_until_) return false;
  borrowed_until_ = deadline;
  if (is_lent_.exchange(true)) return true;
  lock.unlock();
  interrupt();
  return true;
}

bool NetworkLoop::run_until(const std::function<bool()>& is_done, Clock::time_point deadline) {
  if (!borrow(deadline)) return false;
  const std::lock_guard running(running_);
  run_while([&] { return !is_done() && Clock::now() < deadline; });
  const std::lock_guard lock(mutex_);
  borrowed_until_.reset();
  was_used_ = true;
  return true;
}

}  // namespace berth
