#include "cli/run/caller_threads.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace berth {

void CallerThreads::start(std::function<void()> serve) {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] {
    join_ended();
    return callers_.size() < kMaxThreads;
  });
  const auto is_open = [](const Caller& each) { return !each.is_cut_off; };
  if (std::cmp_greater_equal(std::ranges::count_if(callers_, is_open), kMaxOpen))
    cut_off(*std::ranges::find_if(callers_, is_open));
  Caller& caller = callers_.emplace_back();
  caller.thread = std::thread([this, &caller, serve = std::move(serve)] {
    serve();
    const std::lock_guard ending(mutex_);
    if (caller.socket >= 0) close(std::exchange(caller.socket, -1));
    caller.has_ended = true;
    ended_.notify_all();
  });
}

void CallerThreads::serving(int socket) {
  const std::lock_guard lock(mutex_);
  const auto caller =
      std::ranges::find(callers_, std::this_thread::get_id(), [](const Caller& each) { return each.thread.get_id(); });
  if (caller == callers_.end() || caller->socket >= 0) return;
  caller->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
  if (caller->is_cut_off) cut_off(*caller);
}

void CallerThreads::stop() {
  std::unique_lock lock(mutex_);
  std::ranges::for_each(callers_, cut_off);
  ended_.wait(lock, [this] {
    join_ended();
    return callers_.empty();
  });
}

void CallerThreads::cut_off(Caller& caller) {
  caller.is_cut_off = true;
  if (caller.socket >= 0) shutdown(caller.socket, SHUT_RDWR);
}

void CallerThreads::join_ended() {
  callers_.remove_if([](Caller& each) {
    if (each.has_ended) each.thread.join();
    return each.has_ended;
  });
}

}  // namespace berth
