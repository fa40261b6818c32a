#pragma once

#include <absl/container/flat_hash_set.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/controller.h"
#include "framework/plugin/extender.h"
#include "framework/plugin/handle.h"
#include "framework/plugin/metrics.h"
#include "framework/plugin/schema.h"
#include "framework/scheduler/authority.h"
#include "framework/scheduler/observers.h"
#include "framework/scheduler/queue.h"
#include "framework/scheduler/record_table.h"

namespace berth {

class Applier;
class Cycle;
class Decider;
class Lending;
class Registry;
class Scanner;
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

// The whole scheduler as a plain class: changes and time go in, writes come out. Not thread-safe.
//
// It keeps the view and the queue true, and runs the loop: the Decider says what should become of the next pod, and the
// Applier makes it so.
class Scheduler final : private Handle {
 public:
  // Throws InputError if the configuration does not fit the registry.
  Scheduler(const Registry& registry, SchedulerOptions options, SchedulerPorts ports);
  ~Scheduler() override;

  // Neither is owned. Without an authority, Bindings go unrecorded and a failed one frees its room at once.
  void set_authority(Authority* authority);
  void add_observer(SchedulerObserver* observer) { observers_.add(observer); }
  [[nodiscard]] Handle& handle() { return *this; }
  // Remarks on the configuration, for the log.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] std::span<const std::unique_ptr<Profile>> profiles() const { return profiles_; }

  // For callbacks and tasks, which read the time from the Handle.
  void set_time(Time now) { now_ = now; }
  void apply(const Change& change, Time now);
  void apply_all(std::span<const Change> changes, Time now);
  // For changes that bring back an earlier state. Parked pods stay so, and the caller activates those that have been
  // tried since that state.
  void restore(std::span<const Change> changes, Time now);
  // No cycle runs before this.
  void mark_synced(Time now);
  // Runs what is due, then up to `max_cycles` scheduling cycles. Returns when to call again if nothing else happens:
  // `now` if there is more to do. Call it after every change, write result and posted task.
  // `should_pause`, if given, is asked after each cycle, and ends the call early.
  Time run(Time now, std::size_t max_cycles, const std::function<bool()>& should_pause = nullptr);
  // Starts no more cycles; Bindings under way go on. Watch queue_sizes().binding.
  void drain() { draining_ = true; }

  // Judges a pod as if it were next, with its schedulerName's profile or else the first. A pod that is already
  // placed is judged as if it were not.
  [[nodiscard]] Explanation explain(const PodPtr& pod, Time now);
  [[nodiscard]] QueueSizes queue_sizes() const;
  // The unschedulable and gated pods. Each counts for every plugin that rejected it.
  [[nodiscard]] PodsByPlugin unschedulable_pods() const { return queue_.parked_by_plugin(); }
  [[nodiscard]] std::vector<PodPtr> pending_pods() const override { return queue_.pods(); }
  [[nodiscard]] PodPtr find_pending(std::string_view uid) const override;

  // For the ledger.
  [[nodiscard]] Tallies& tallies() { return tallies_; }
  RecordTable& records() override { return records_; }
  // Sets a pending pod aside because a former leader's Binding for it may still land: it is not scheduled, and takes
  // its room on `node_name`, if that is not empty. Call end_set_aside() before applying the pod's next version.
  void set_aside(const PodPtr& pod, const std::string& node_name);
  void end_set_aside(const std::string& uid);

  // For --parallel.
  [[nodiscard]] Lending& lending() { return *lending_; }

 private:
  // The rest of the Handle.
  Cluster& cluster() override { return cluster_; }
  Outbox& outbox() override { return *ports_.outbox; }
  void evict(PodPtr pod, WriteDone done) override;
  [[nodiscard]] bool leads() const override;
  PluginMetrics& metrics() override { return metrics_; }
  [[nodiscard]] const Schema& schema() const override { return schema_; }
  [[nodiscard]] std::span<const std::shared_ptr<Extender>> extenders() const override { return options_.extenders; }
  [[nodiscard]] const KubernetesRelease& release() const override { return options_.config.release; }
  [[nodiscard]] Time now() const override { return now_; }
  void at(Time when, std::function<void()> task) override { timers_.emplace(when, std::move(task)); }
  void post(std::function<void()> task) override { ports_.post(std::move(task)); }
  bool allow(std::string_view pod_uid, std::string_view plugin) override;
  bool reject(std::string_view pod_uid, std::string_view plugin, std::string reason) override;
  [[nodiscard]] std::vector<PodPtr> waiting_pods() const override;
  bool grant_together(std::span<const std::string> pod_uids) override;
  [[nodiscard]] const Profile* profile_for(const Pod& pod) const override;
  [[nodiscard]] std::string flag(std::string_view name) const override;
  Status apply(const Proposal& proposal) override;
  void activate(std::string_view pod_uid) override;
  [[nodiscard]] bool is_being_evicted(std::string_view pod_uid) const override;
  [[nodiscard]] bool is_sure_to_leave(std::string_view pod_uid) const override;
  void revise_again(PodPtr pod) override { take_in({revised(std::move(pod))}); }

  std::vector<std::unique_ptr<Profile>> make_profiles(const Registry& registry);
  void confirm_reservations();

  // In scheduler_changes.cc.
  [[nodiscard]] PodPtr revised(PodPtr pod);
  void take_in(const Change& change);
  void node_changed(const NodePtr& node, bool deleted);
  void object_changed(const Change& change);
  void pod_changed(const PodPtr& pod, bool deleted);
  void pod_gone(const Pod& pod);
  void pod_bound(const PodPtr& pod);
  void pod_pending(const PodPtr& pod);

  SchedulerPorts ports_;  // Outlives the extenders, which may post while they are destroyed.
  SchedulerOptions options_;
  Schema schema_;
  PluginMetrics metrics_;
  Time now_{};
  bool synced_ = false;
  bool draining_ = false;
  Authority* authority_ = nullptr;
  std::vector<std::string> warnings_;
  std::multimap<Time, std::function<void()>> timers_;
  absl::flat_hash_set<std::string> set_aside_;  // UIDs.
  Observers observers_;
  RecordTable records_{*this};
  Cluster cluster_;
  Scanner* scanner_;  // Null without shards.
  std::vector<std::unique_ptr<Profile>> profiles_;
  Tallies& tallies_;
  Queue queue_;
  std::unique_ptr<Cycle> cycle_;
  std::unique_ptr<Applier> applier_;
  std::unique_ptr<Decider> decider_;
  std::unique_ptr<Lending> lending_;
  std::vector<std::unique_ptr<Controller>> controllers_;
};

}  // namespace berth
