#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/extender.h"
#include "framework/plugin/handle.h"
#include "framework/scheduler/authority.h"
#include "framework/scheduler/observer.h"

namespace berth {

class Lending;
class RecordTable;
class Registry;
class ShardLink;
class Tallies;

struct SchedulerOptions {
  SchedulerConfig config;
  std::vector<std::shared_ptr<Extender>> extenders;
  std::uint64_t seed = 0;
  // With one profile, take every pending pod, whatever its schedulerName.
  bool take_all_pods = false;
  // Cycles wait for extenders' answers instead of going on with other pods, so that no result depends on timing.
  bool wait_for_extenders = false;
  // Parked pods are tried again after this long, as a safety net. Zero: never.
  Duration sweep_after = std::chrono::minutes(5);
  // Pods that wait for a grant or for the answer to their Binding. Near the limit, cycles wait.
  std::size_t max_binding = 4096;
  // A monotonic clock, for observers' timings only. May be null.
  std::function<Duration()> stopwatch;
  // Have each Decision carry its facts and runners-up, at some cost in time.
  bool describe_choices = false;
  Labels plugin_flags;  // See Registry::add_flag.
};

struct SchedulerPorts {
  Outbox* outbox = nullptr;
  // Null: every node is judged singly, and no node actor confirms a reservation.
  ShardLink* shards = nullptr;
  // Thread-safe; runs a task on the scheduler's thread. Needed by extenders and by plugins that post.
  std::function<void(std::function<void()>)> post;
};

struct QueueSizes {
  std::size_t active = 0;
  std::size_t backoff = 0;
  std::size_t unschedulable = 0;
  std::size_t gated = 0;
  std::size_t binding = 0;
};

// Numbers of pods by the names of a profile and a plugin.
using PodsByPlugin = std::map<std::pair<std::string, std::string>, std::size_t>;

// The whole scheduler as a plain class: changes and time go in, writes come out. Not thread-safe.
class Scheduler {
 public:
  // Throws InputError if the configuration does not fit the registry.
  Scheduler(const Registry& registry, SchedulerOptions options, SchedulerPorts ports);
  ~Scheduler();

  // Neither is owned. Without an authority, Bindings go unrecorded and a failed one frees its room at once.
  void set_authority(Authority* authority);
  void add_observer(SchedulerObserver* observer);
  [[nodiscard]] Handle& handle();
  // Remarks on the configuration, for the log.
  [[nodiscard]] const std::vector<std::string>& warnings() const;
  [[nodiscard]] std::span<const std::unique_ptr<Profile>> profiles() const;

  // For callbacks and tasks, which read the time from the Handle.
  void set_time(Time now);
  void apply(const Change& change, Time now);
  void apply_all(std::span<const Change> changes, Time now);
  // No cycle runs before this.
  void mark_synced(Time now);
  // Runs what is due, then up to `max_cycles` scheduling cycles. Returns when to call again if nothing else happens:
  // `now` if there is more to do. Call it after every change, write result and posted task.
  // `should_pause`, if given, is asked after each cycle, and ends the call early.
  Time run(Time now, std::size_t max_cycles, const std::function<bool()>& should_pause = nullptr);
  // Starts no more cycles; Bindings under way go on. Watch queue_sizes().binding.
  void drain();

  // Judges a pod as if it were next, with its schedulerName's profile or else the first. A pod that is already
  // placed is judged as if it were not.
  [[nodiscard]] Explanation explain(const PodPtr& pod, Time now);
  [[nodiscard]] QueueSizes queue_sizes() const;
  // The unschedulable and gated pods. Each counts for every plugin that rejected it.
  [[nodiscard]] PodsByPlugin unschedulable_pods() const;
  // This scheduler's unbound pods, reserved ones included, at their latest versions.
  [[nodiscard]] std::vector<PodPtr> pending_pods() const;
  [[nodiscard]] PodPtr find_pending(std::string_view uid) const;

  // For the ledger.
  [[nodiscard]] Tallies& tallies();
  [[nodiscard]] RecordTable& records();
  // Sets a pending pod aside because a former leader's Binding for it may still land: it is not scheduled, and takes
  // its room on `node_name`, if that is not empty. Call end_set_aside() before applying the pod's next version.
  void set_aside(const PodPtr& pod, const std::string& node_name);
  void end_set_aside(const std::string& uid);

  // For --parallel.
  [[nodiscard]] Lending& lending();

 private:
  class Core;
  std::unique_ptr<Core> core_;
};

}  // namespace berth
