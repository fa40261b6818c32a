#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/scheduler/authority.h"
#include "framework/scheduler/observers.h"
#include "framework/scheduler/queue.h"
#include "framework/scheduler/tallies.h"

namespace berth {

// Takes reserved pods to a Binding that the cluster shows, many at a time, on the scheduler's thread.
//
//            Permit -> waiting -> PreBind -> ready -> grant -> Bind -> accepted: kept until the pod is seen bound
//                                                                   -> in doubt: kept until it is seen at a new version
//                                                                   -> refused: rolled back at once
//
// A pod is waiting until its node and every Permit plugin have agreed, and ready until the rest of its group is.
// A ticket is the number of one binding cycle. It is never used again, so a late answer finds nothing.
// Plugins' callbacks only queue their results, which advance() acts on, so no plugin is re-entered.
class BindingCycles {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    // The attempt has failed, and the pod is out of the queue.
    virtual void requeue(Queue::Entry& entry, const Verdict& verdict) = 0;
    // The same for an attempt that a change has overtaken: the pod is tried again at once, and nothing is reported.
    virtual void retry(Queue::Entry& entry) = 0;
    // Follows requeue() or retry() if the pod had been granted.
    virtual void binding_failed(Queue::Entry& entry, const std::string& node_name) = 0;
    virtual void room_freed(const Cluster::Placement& placement) = 0;
  };

  // A pod that is on its node in the view, and whose Reserve plugins have run on `state`.
  struct Reservation {
    Queue::Entry* entry = nullptr;
    std::uint64_t ticket = 0;
    NodeId node = kNoNode;
    Decision decision;
    CycleState state;
  };

  BindingCycles(Handle& handle, Owner& owner, const Queue& queue, Tallies& tallies, const Observers& observers);
  void set_authority(Authority* authority) { authority_ = authority; }

  std::uint64_t new_ticket() { return ++last_ticket_; }
  [[nodiscard]] std::uint64_t last_ticket() const { return last_ticket_; }
  // Takes the states. The pods are granted together. With `need_confirmation`, each goes no further than Permit until
  // confirm().
  void begin(std::span<Reservation> reservations, bool need_confirmation);
  void confirm(std::uint64_t ticket, bool accepted);
  bool end_wait(std::string_view uid, std::string_view plugin, Status status);
  // Rolls back a pod that has not been granted, and its group; false if it is too late or the pod is not reserved.
  bool cancel(std::string_view uid, std::string reason);
  [[nodiscard]] std::vector<PodPtr> waiting_pods() const;
  // See Handle::grant_together.
  bool grant_together(std::span<const std::uint64_t> tickets);
  [[nodiscard]] bool is_granted(std::string_view uid) const;

  // What the cluster shows of a pod that has a ticket.
  void pod_updated(Queue::Entry& entry);
  void pod_bound(Queue::Entry& entry, const std::string& node_name);
  void pod_gone(Queue::Entry& entry);

  void advance(Time now);
  [[nodiscard]] Time next_due(Time now) const;
  // Those that wait for a grant or for the answer to their Binding, not for a plugin.
  [[nodiscard]] std::size_t unanswered() const { return unanswered_; }

 private:
  enum class Stage : std::uint8_t { kWaiting, kPreBind, kReady, kGrant, kBind, kAccepted, kInDoubt };
  // The write of nominatedNodeName for a slow pod. It changes the pod's version, so the grant waits while it is unseen.
  enum class Nomination : std::uint8_t { kNone, kPlanned, kUnseen, kUnseenAndAwaited, kOver };
  // Pods that are granted together. It ends when they ask for the grant, or when one of them fails.
  struct Group {
    std::vector<std::uint64_t> tickets;
    std::size_t ready = 0;
  };
  struct Binding {
    Binding(Queue::Entry& entry, CycleState&& state, const NodeInfo& node)
        : entry(&entry), state(std::move(state)), node(node.name()), slot(node.id), judged(entry.pod) {}

    Queue::Entry* entry;
    CycleState state;
    std::string node;
    NodeId slot;    // The node's, which the reservation keeps from being reused.
    PodPtr judged;  // The version whose shape was judged; from the grant on, the granted one.
    Stage stage = Stage::kWaiting;
    bool confirmed = false;
    PluginMask awaited_permits = 0;
    PluginMask answered_permits = 0;  // Those of the above whose answer is in results_. A rejection answers for all.
    std::shared_ptr<Group> group;
    std::size_t next_plugin = 0;
    Duration stage_began{};
    Status failure;  // While in doubt.
    Nomination nomination = Nomination::kNone;
  };
  struct Result {
    std::uint64_t ticket = 0;
    Status status;
    PluginMask permit = 0;  // The Permit plugin that answers, if that is what this is.
  };

  Binding* find(std::uint64_t ticket) const;
  Binding* find_by_pod(std::string_view uid) const;
  Done done_for(const Binding& binding);
  Verdict permit(Binding& binding);
  void handle(Binding& binding, const Result& result);
  void leave_waiting(Binding& binding);
  void run_pre_bind(Binding& binding);
  void nominate_if_slow(Binding& binding);
  void send_nomination(std::uint64_t ticket);
  void end_nomination(std::uint64_t ticket);
  void become_ready(Binding& binding);
  [[nodiscard]] bool is_still_valid(const Binding& binding) const;
  [[nodiscard]] std::string objection_of_authority(const Binding& binding) const;
  void ask_for_grant(std::span<Binding* const> bindings);
  [[nodiscard]] Authority::GrantDone when_granted(std::span<Binding* const> bindings);
  void run_bind(Binding& binding);
  void bind_answered(Binding& binding, const Status& status);
  void succeed(Binding& binding);
  void retry_after_bind(Binding& binding);
  void roll_back(Binding& binding, bool free_room);
  // Both end the attempt, and those of the pod's group.
  void fail(Binding& binding, const Verdict& verdict);
  void retry(Binding& binding);
  // Retries a pod that has had no error yet, and fails any other.
  void retry_once(Binding& binding, Status failure);
  // Ends the pod's group, and returns its other members.
  std::vector<Binding*> leave_group(Binding& binding);
  void fail_rest_of_group(Binding& binding, PluginMask plugins);
  void forget(Binding& binding);
  void enter(Binding& binding, Stage stage);

  Handle& handle_;
  Owner& owner_;
  const Queue& queue_;
  Tallies& tallies_;
  const Observers& observers_;
  bool nominates_ = handle_.release().has_feature("NominatedNodeNameForExpectation", 35);
  Authority* authority_ = nullptr;
  std::uint64_t last_ticket_ = 0;
  std::size_t unanswered_ = 0;
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<Binding>> bindings_;
  std::deque<Result> results_;
  std::multimap<Time, Result> permit_deadlines_;
};

}  // namespace berth
