#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>

#include "framework/plugin/group.h"
#include "framework/plugin/metrics.h"
#include "framework/scheduler/applier.h"
#include "framework/scheduler/binding_cycles.h"
#include "framework/scheduler/cycle.h"
#include "framework/scheduler/lending.h"
#include "framework/scheduler/pending_reporter.h"
#include "framework/scheduler/record_table.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// The Scheduler's parts and what ties them together. core_changes.cc follows the cluster, core.cc runs the cycles of
// single pods, and core_groups.cc those of groups. What a cycle decides takes effect through the Applier.
class Scheduler::Core final : public Handle, public Applier::Owner {
 public:
  Core(const Registry& registry, SchedulerOptions options, SchedulerPorts ports);

  Cluster& cluster() override { return cluster_; }
  Outbox& outbox() override { return *ports_.outbox; }
  [[nodiscard]] std::span<const std::shared_ptr<Extender>> extenders() const override { return options_.extenders; }
  [[nodiscard]] const KubernetesRelease& release() const override { return options_.config.release; }
  [[nodiscard]] bool leads() const override { return may_schedule(); }
  PluginMetrics& metrics() override { return metrics_; }
  [[nodiscard]] const Schema& schema() const override { return schema_; }
  [[nodiscard]] std::vector<PodPtr> pending_pods() const override { return queue_.pods(); }
  [[nodiscard]] PodPtr find_pending(std::string_view pod_uid) const override {
    const Queue::Entry* entry = queue_.find(pod_uid);
    return entry != nullptr ? entry->pod : nullptr;
  }
  [[nodiscard]] const Profile* profile_for(const Pod& pod) const override;
  [[nodiscard]] std::string flag(std::string_view name) const override {
    const std::string* value = options_.plugin_flags.find(name);
    return value != nullptr ? *value : "";
  }
  [[nodiscard]] Time now() const override { return now_; }
  void at(Time when, std::function<void()> task) override { timers_.emplace(when, std::move(task)); }
  void post(std::function<void()> task) override { ports_.post(std::move(task)); }
  bool allow(std::string_view pod_uid, std::string_view plugin) override;
  bool reject(std::string_view pod_uid, std::string_view plugin, std::string reason) override;
  [[nodiscard]] std::vector<PodPtr> waiting_pods() const override { return bindings_.waiting_pods(); }
  bool grant_together(std::span<const std::string> pod_uids) override;
  Records& records() override { return records_; }
  Status apply(const Proposal& proposal) override { return applier_.apply(proposal); }
  void activate(std::string_view pod_uid) override;
  [[nodiscard]] bool is_being_evicted(std::string_view pod_uid) const override {
    return applier_.is_being_evicted(pod_uid);
  }

  void requeue(Queue::Entry& entry, const Verdict& verdict) override;
  void retry(Queue::Entry& entry) override;
  void binding_failed(Queue::Entry& entry, const std::string& node_name) override;
  void room_freed(const Cluster::Placement& placement) override;
  void room_taken(const PodPtr& pod, NodeId node) override { announce({}, pod, node); }
  [[nodiscard]] const Profile& profile_to_judge(const Pod& pod) const override;

 private:
  friend class Scheduler;

  std::vector<std::unique_ptr<Profile>> make_profiles(const Registry& registry);
  [[nodiscard]] bool may_schedule() const;
  [[nodiscard]] bool is_granted(const Pod& pod) const;
  // Granted by this leader or by a former one.
  [[nodiscard]] bool may_be_binding(const Pod& pod) const { return is_granted(pod) || set_aside_.contains(pod.uid); }
  Lending::Hooks lending_hooks();

  void apply(const Change& change);
  void node_changed(const NodePtr& node, bool deleted);
  void object_changed(const Change& change);
  void pod_gone(const Pod& pod);
  void pod_bound(const PodPtr& pod);
  void pod_pending(const PodPtr& pod);
  void announce(const Cluster::Placement& before, const PodPtr& after, NodeId node);
  void wake(const ClusterEvent& event);

  Time run(std::size_t max_cycles, const std::function<bool()>& should_pause);
  // False if the cycles must pause, so that evictions are sent at once.
  bool schedule(Queue::Entry& entry);
  // A bit for each extender that a scheduling cycle may ask about the pod.
  [[nodiscard]] Queue::WaitKey extenders_of(const Pod& pod) const;
  [[nodiscard]] bool suspends_for_extenders(const Pod& pod) const;
  // Makes `calls` anew unless their answers still apply.
  ExtenderCalls* attach_extender_calls(std::shared_ptr<ExtenderCalls>& calls, const PodPtr& pod, CycleState& state);
  // Tries the pod again at once, unless that has happened too often in a row: then it reports `cause` and backs off.
  void retry(Queue::Entry& entry, const std::string& cause);
  void report_failure(const Decision& decision, std::optional<std::string> nominated_node, Duration took,
                      bool with_event = true);
  void preempt(const PodPtr& pod, const PostFilterResult& plan);
  void confirm_reservations();
  Explanation explain(const PodPtr& pod);

  static const Enabled<GroupPlugin>* group_plugin_for(const Profile& profile, const Pod& pod);
  bool schedule_group(Queue::Entry& entry, const Enabled<GroupPlugin>& plugin);
  ExtenderCalls* attach_group_calls(Queue::Entry& subject, Queue::Entry& member, const std::string& question,
                                    CycleState& state);
  void refuse_group(const Queue::Entry& subject, const GroupResult& result, const Queue::Rejection& rejection,
                    Duration took);
  // Nothing if the pod is decided alone.
  std::optional<Decision> explain_group(const Profile& profile, const PodPtr& pod);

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
  Cycle cycle_;
  BindingCycles bindings_;
  PendingReporter reporter_;
  Applier applier_;
  Lending lending_;
  std::vector<std::unique_ptr<Controller>> controllers_;
};

}  // namespace berth
