#include "framework/scan/work_sharing.h"

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

namespace berth {
namespace {

// Outlives the call, for a thread that starts late and finds nothing left to do.
struct SharedWork {
  std::mutex mutex;
  std::condition_variable ended;
  std::deque<std::pair<std::size_t, std::size_t>> turns;  // Each idle task, with its next step.
  std::size_t running = 0;
  std::size_t steps = 0;
  const std::function<void(std::size_t, std::size_t)>* run = nullptr;

  void take_turns() noexcept {
    std::unique_lock lock(mutex);
    while (!turns.empty()) {
      const auto [task, step] = turns.front();
      turns.pop_front();
      ++running;
      lock.unlock();
      (*run)(task, step);
      lock.lock();
      --running;
      if (step + 1 < steps) turns.emplace_back(task, step + 1);
    }
    lock.unlock();
    ended.notify_one();
  }
};

}  // namespace

void share_work(std::size_t tasks, std::size_t steps, const std::function<void(std::size_t, std::size_t)>& run,
                const OfferWork& offer) {
  if (tasks == 0 || steps == 0) return;
  const auto work = std::make_shared<SharedWork>();
  work->steps = steps;
  work->run = &run;
  for (std::size_t task = 0; task < tasks; ++task) work->turns.emplace_back(task, 0);
  if (offer) offer([work] { work->take_turns(); });
  work->take_turns();
  std::unique_lock lock(work->mutex);
  work->ended.wait(lock, [&] { return work->running == 0; });
}

}  // namespace berth
