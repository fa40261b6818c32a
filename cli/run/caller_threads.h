#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace berth {

// Serves each connection of the secure port on a thread of its own, so that a silent or slow caller holds up no other.
// With too many connections open, the oldest is cut off: a probe or a scrape takes a moment, and is never the oldest.
class CallerThreads {
 public:
  static constexpr std::size_t kMaxOpen = 128;
  // A caller that was cut off keeps its thread until its handler returns. At this number, start() waits.
  static constexpr std::size_t kMaxThreads = 2 * kMaxOpen;

  ~CallerThreads() { stop(); }

  void start(std::function<void()> serve);
  // From within `serve`: names the caller's socket, so that it can be cut off.
  void serving(int socket);
  // Cuts off every caller, and waits for their threads.
  void stop();

 private:
  struct Caller {
    std::thread thread;
    int socket = -1;  // A duplicate, since the server may close the original at any time.
    bool is_cut_off = false;
    bool has_ended = false;
  };

  static void cut_off(Caller& caller);
  void join_ended();

  std::mutex mutex_;
  std::condition_variable ended_;
  std::list<Caller> callers_;  // Oldest first.
};

}  // namespace berth
