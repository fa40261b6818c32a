#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "framework/cluster/cluster.h"
#include "framework/config/release.h"
#include "framework/io/writes.h"

namespace berth {

class Extender;
class PluginMetrics;
class Profile;
class Status;
struct Proposal;
struct Schema;
class Records;

// What the scheduler offers to plugins, controllers and observers. It outlives them all. Only post() may be called from
// another thread than the scheduler's.
class Handle {
 public:
  virtual ~Handle() = default;

  // The view is not const, so that plugins can add indexes to it. Only the scheduler may change its contents.
  virtual Cluster& cluster() = 0;
  virtual Outbox& outbox() = 0;
  // `done` may be null; writes.h says what its outcomes mean.
  void write(ApiWrite write, WriteDone done = nullptr) { outbox().send(std::move(write), std::move(done)); }
  // Asks once for this pod's eviction, through the Eviction API. A Proposal takes the pod's dependants too.
  virtual void evict(PodPtr pod, WriteDone done) = 0;
  void evict(PodPtr pod) { evict(std::move(pod), nullptr); }
  void record_event(RecordEvent event) { outbox().send(std::move(event), nullptr); }
  // Whether this process may write now: it leads, has taken over and is not a shadow.
  [[nodiscard]] virtual bool leads() const = 0;
  virtual PluginMetrics& metrics() = 0;
  [[nodiscard]] virtual const Schema& schema() const = 0;
  // This scheduler's unbound pods, reserved ones included, at their latest versions and in order of arrival.
  [[nodiscard]] virtual std::vector<PodPtr> pending_pods() const = 0;
  // One of those, or null.
  [[nodiscard]] virtual PodPtr find_pending(std::string_view pod_uid) const = 0;
  [[nodiscard]] virtual std::span<const std::shared_ptr<Extender>> extenders() const = 0;
  // Whose defaults to follow. May be read in a plugin's constructor.
  [[nodiscard]] virtual const KubernetesRelease& release() const = 0;
  // The scheduler's time, which a simulation or a test may control. Use it in place of a clock.
  [[nodiscard]] virtual Time now() const = 0;
  // Runs `task` between cycles, once `when` has come.
  virtual void at(Time when, std::function<void()> task) = 0;
  // Runs `task` on the scheduler's thread. May be called from any thread.
  virtual void post(std::function<void()> task) = 0;

  // End `plugin`'s Permit wait for a pod, after the current cycle. False if it is not waiting.
  virtual bool allow(std::string_view pod_uid, std::string_view plugin) = 0;
  virtual bool reject(std::string_view pod_uid, std::string_view plugin, std::string reason) = 0;
  // The pods that wait in Permit, without those that have been allowed or rejected.
  [[nodiscard]] virtual std::vector<PodPtr> waiting_pods() const = 0;
  // Has these reserved pods granted as one batch, once all have passed PreBind. If one of them fails or goes before
  // that, all are rolled back. False, and nothing changes, if one is not reserved, is granted or is in another group.
  virtual bool grant_together(std::span<const std::string> pod_uids) = 0;
  // What plugins keep in the ledger: see framework/plugin/records.h.
  virtual Records& records() = 0;
  // The profile that schedules the pod, for a Trial. Null if it is another scheduler's pod.
  [[nodiscard]] virtual const Profile* profile_for(const Pod& pod) const = 0;
  // The value of a flag that was added with Registry::add_flag. Empty if it was not given.
  [[nodiscard]] virtual std::string flag(std::string_view name) const = 0;
  // Checks a proposal against the view and, if all of it holds, carries it out. Otherwise the result says why not, and
  // nothing has changed. Call this between cycles, from a controller or a task, and not from an extension point.
  virtual Status apply(const Proposal& proposal) = 0;
  // Has a parked or backed-off pod tried at once.
  virtual void activate(std::string_view pod_uid) = 0;
  // Whether this scheduler has decided to evict the pod, has not given that up, and the pod is still there.
  [[nodiscard]] virtual bool is_being_evicted(std::string_view pod_uid) const = 0;
  // Whether it is being evicted, and that no longer hangs on a disruption budget or on a request that was given up.
  [[nodiscard]] virtual bool is_sure_to_leave(std::string_view pod_uid) const = 0;
  // Takes the latest version of a pod in again, because Controller::revise would now answer differently. Call this
  // from Controller::on_change or between cycles.
  virtual void revise_again(PodPtr pod) = 0;
};

}  // namespace berth
