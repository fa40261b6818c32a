#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/scheduler/authority.h"
#include "framework/scheduler/observers.h"
#include "framework/scheduler/queue.h"

namespace berth {

// Takes pods from Reserve to a Binding that the cluster shows, many at a time.
//
//   Reserve, Permit -> waiting -> PreBind -> grant -> Bind -> accepted: held until the pod is seen bound
//                   (node actor, Permit)                   -> failed: held until the pod is seen at another version
//
// Plugins' callbacks only queue their results, which advance() acts on, so no plugin is re-entered.
class BindingCycles {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // The attempt is over and the pod is out of the queue. A `verdict` that is a success asks for a prompt retry.
    virtual void requeue(Queue::Entry& entry, const Verdict& verdict) = 0;
    virtual void room_freed(const Cluster::Placement& placement) = 0;
  };

  BindingCycles(Handle& handle, Owner& owner, const Observers& observers, bool use_extenders);
  void set_authority(Authority* authority) { authority_ = authority; }

  [[nodiscard]] std::uint64_t next_ticket() const { return last_ticket_ + 1; }
  // The pod is already placed on `node`. With `needs_confirmation` it goes no further than Permit until confirm().
  void begin(Queue::Entry& entry, CycleState state, const NodeInfo& node, bool needs_confirmation);
  void confirm(std::uint64_t ticket, bool accepted);
  bool end_wait(const Queue::Entry& entry, std::string_view plugin, Status status);
  // Refuses a pod that waits in Permit; false if it does not.
  bool cancel_wait(const Queue::Entry& entry, std::string reason);
  [[nodiscard]] std::vector<PodPtr> waiting_pods() const;

  // What the cluster shows of a pod that has a ticket.
  void pod_updated(Queue::Entry& entry);
  void pod_bound(Queue::Entry& entry, const std::string& node_name);
  void pod_gone(Queue::Entry& entry);

  void advance(Time now);
  [[nodiscard]] Time next_due(Time now) const;
  // Those that wait for a grant or for the answer to their Binding, not for a plugin.
  [[nodiscard]] std::size_t unanswered() const { return unanswered_; }

 private:
  enum class Stage : std::uint8_t { kWaiting, kPreBind, kGrant, kBind, kAccepted, kInDoubt };
  struct Binding {
    Queue::Entry* entry = nullptr;
    CycleState state;
    std::string node;
    NodeId slot = kNoNode;  // The node's, which the reservation keeps from being reused.
    PodPtr judged;          // The version whose shape was judged; from the grant on, the granted one.
    Stage stage = Stage::kWaiting;
    bool confirmed = false;
    PluginMask awaited_permits = 0;
    std::size_t next_plugin = 0;
    Duration stage_began{};
    Status failure;  // While in doubt.
  };
  struct Result {
    std::uint64_t ticket = 0;
    Status status;
    PluginMask permit = 0;  // The Permit plugin that answers, if that is what this is.
  };

  Binding* find(std::uint64_t ticket) const;
  Done done_for(const Binding& binding);
  Verdict reserve(Binding& binding, const NodeInfo& node);
  Verdict permit(Binding& binding, const NodeInfo& node);
  void prefetch_nodes() const;
  void handle(Binding& binding, const Result& result);
  void leave_waiting(Binding& binding);
  void run_pre_bind(Binding& binding);
  void ask_for_grant(Binding& binding);
  void run_bind(Binding& binding);
  void bind_answered(Binding& binding, const Status& status);
  void succeed(Binding& binding);
  void retry_after_bind(Binding& binding);
  void roll_back(Binding& binding, bool free_room);
  void fail(Binding& binding, const Verdict& verdict);
  void forget(Binding& binding);
  void enter(Binding& binding, Stage stage);

  Handle& handle_;
  Owner& owner_;
  const Observers& observers_;
  bool use_extenders_;
  Authority* authority_ = nullptr;
  std::uint64_t last_ticket_ = 0;
  std::size_t unanswered_ = 0;
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<Binding>> bindings_;
  std::deque<Result> results_;
  std::multimap<Time, Result> permit_deadlines_;
};

}  // namespace berth
