#include "actors/coordinator.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth {
namespace {

// Between turns, writes leave and messages are read. A turn ends at whichever limit comes first.
constexpr std::size_t kMostCyclesPerTurn = 256;
constexpr Duration kLongestTurn = std::chrono::milliseconds(20);

}  // namespace

Coordinator::Coordinator(const Registry& registry, SchedulerOptions options, SchedulerPorts ports, Time start)
    : wall_minus_steady_(start.time_since_epoch() - std::chrono::steady_clock::now().time_since_epoch()),
      scheduler_(registry, std::move(options), {this, ports.shards, std::move(ports.post)}) {}

// Live time follows the monotonic clock, so a step of the wall clock expires nothing.
Time Coordinator::tell_time() {
  const Time now(std::chrono::steady_clock::now().time_since_epoch() + wall_minus_steady_);
  scheduler_.set_time(now);
  return now;
}

void Coordinator::apply(const std::vector<Change>& changes) { scheduler_.apply_all(changes, tell_time()); }

void Coordinator::mark_synced() { scheduler_.mark_synced(tell_time()); }

void Coordinator::send(Write write, WriteDone done) {
  const std::uint64_t request_id = done ? ++last_request_id_ : 0;
  unsent_.push_back({request_id, std::move(write)});
  if (request_id != 0) unanswered_.emplace(request_id, std::move(done));
}

void Coordinator::finish(const std::vector<WriteResult>& results) {
  tell_time();
  for (const auto& [request_id, status] : results) {
    if (const auto entry = unanswered_.extract(request_id)) entry.mapped()(status);
  }
}

Coordinator::Turn Coordinator::take_turn() {
  const auto is_over = [end = std::chrono::steady_clock::now() + kLongestTurn] {
    return std::chrono::steady_clock::now() >= end;
  };
  const Time now = tell_time();
  const Time due = scheduler_.run(now, cycles_per_turn_, is_over);
  if (due <= now && scheduler_.handle().leads()) cycles_per_turn_ = std::min(2 * cycles_per_turn_, kMostCyclesPerTurn);
  // Controllers are promised a turn every second.
  return {std::exchange(unsent_, {}), std::clamp<Duration>(due - tell_time(), {}, std::chrono::seconds(1))};
}

}  // namespace berth
