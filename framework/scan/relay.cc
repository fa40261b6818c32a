#include "framework/scan/relay.h"

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

namespace berth {
namespace {

// Outlives the call, for a recruit that comes late and finds no turn.
struct Relay {
  std::mutex mutex;
  std::condition_variable ended;
  std::deque<std::pair<std::size_t, std::size_t>> turns;  // Each idle lane, with its next step.
  std::size_t running = 0;
  std::size_t steps = 0;
  const std::function<void(std::size_t, std::size_t)>* run = nullptr;

  void take_turns() noexcept {
    std::unique_lock lock(mutex);
    while (!turns.empty()) {
      const auto [lane, step] = turns.front();
      turns.pop_front();
      ++running;
      lock.unlock();
      (*run)(lane, step);
      lock.lock();
      --running;
      if (step + 1 < steps) turns.emplace_back(lane, step + 1);
    }
    lock.unlock();
    ended.notify_one();
  }
};

}  // namespace

void run_relay(std::size_t lanes, std::size_t steps, const std::function<void(std::size_t, std::size_t)>& run,
               const Recruit& recruit) {
  if (lanes == 0 || steps == 0) return;
  const auto relay = std::make_shared<Relay>();
  relay->steps = steps;
  relay->run = &run;
  for (std::size_t lane = 0; lane < lanes; ++lane) relay->turns.emplace_back(lane, 0);
  if (recruit) recruit([relay] { relay->take_turns(); });
  relay->take_turns();
  std::unique_lock lock(relay->mutex);
  relay->ended.wait(lock, [&] { return relay->running == 0; });
}

}  // namespace berth
