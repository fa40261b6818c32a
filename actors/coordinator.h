#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "framework/io/backend.h"
#include "framework/plugin/registry.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// The Scheduler with its clock and its writes, as the coordinator actor drives it. Not thread-safe.
class Coordinator final : private Outbox {
 public:
  using Task = std::function<void(Scheduler& scheduler, Time now)>;
  struct Turn {
    std::vector<WriteRequest> writes;
    Duration next_in{};  // When the next turn is due: in a second at the latest.
  };

  // `ports.outbox` is filled in. `start` is the wall clock's time now.
  Coordinator(const Registry& registry, SchedulerOptions options, SchedulerPorts ports, Time start);

  void apply(const std::vector<Change>& changes);
  void mark_synced();
  void finish(const std::vector<WriteResult>& results);
  void run(const Task& task) { task(scheduler_, tell_time()); }
  // Runs cycles for a few milliseconds at most, so that neither messages nor writes wait long behind a backlog.
  Turn take_turn();

 private:
  void send(Write write, WriteDone done) override;
  Time tell_time();

  Duration wall_minus_steady_;
  // A new leader's first turns are short, so that its first Bindings do not wait for hundreds of decisions.
  std::size_t cycles_per_turn_ = 8;
  std::uint64_t last_request_id_ = 0;
  std::vector<WriteRequest> unsent_;
  absl::flat_hash_map<std::uint64_t, WriteDone> unanswered_;
  Scheduler scheduler_;
};

}  // namespace berth
