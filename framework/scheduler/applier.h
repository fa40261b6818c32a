#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "framework/plugin/proposal.h"
#include "framework/scheduler/binding_cycles.h"
#include "framework/scheduler/cycle.h"
#include "framework/scheduler/pending_reporter.h"

namespace berth {

// The one place where a decision takes effect: it reserves pods and starts their binding cycles, nominates, and
// evicts. Decisions come from scheduling cycles, from other replicas and from plugins. For the scheduler's thread.
class Applier {
 public:
  class Owner : public BindingCycles::Owner {
   public:
    virtual void room_taken(const PodPtr& pod, NodeId node) = 0;
    // The pod's own profile, or else the first.
    [[nodiscard]] virtual const Profile& profile_to_judge(const Pod& pod) const = 0;
  };
  // All must outlive the applier. `scanner` may be null.
  struct Parts {
    Handle& handle;
    Owner& owner;
    Queue& queue;
    Cycle& cycle;
    BindingCycles& bindings;
    Tallies& tallies;
    PendingReporter& reporter;
    Scanner* scanner;
    const Observers& observers;
  };
  enum class Tiers : std::uint8_t { kIgnored, kMustBeHighest };

  explicit Applier(Parts parts) : parts_(parts), cluster_(parts.handle.cluster()) {}

  // See Handle::apply.
  Status apply(const Proposal& proposal, Tiers tiers = Tiers::kIgnored);
  // The two halves of apply() for a proposal without placements. A decision that was made on the present view, as
  // PostFilter's is, needs no check.
  Status check(const Proposal& proposal);
  void make_room(const Proposal& proposal);
  // The smallest proposal: one pod, out of the queue, whose cycle has just chosen `node` and left `state`.
  void reserve(Queue::Entry& entry, CycleState&& state, const NodeInfo& node, Duration began, bool in_group = false);

  // Changes the view only. Empty text releases the nomination.
  void set_nomination(const PodPtr& pod, const std::string& node_name);
  [[nodiscard]] bool is_being_evicted(std::string_view uid) const;
  void pod_gone(const std::string& uid) { evicting_.erase(uid); }

 private:
  Status check_nominations(const Proposal& proposal);
  Status place_all(const std::vector<Proposal::Placement>& placements, Tiers tiers);
  Status place(const Proposal::Placement& placement, Tiers tiers, bool in_group);
  void nominate(const Proposal::Nomination& nomination);
  void displace_nominees(const Pod& pod, const std::string& node_name);
  void evict(const Proposal::Eviction& eviction, bool after_commit);
  void eviction_failed(const std::string& victim_uid);

  Parts parts_;
  Cluster& cluster_;
  // The victims whose eviction was sent and has not failed, each with the preemptors that count on its room. All are
  // UIDs.
  absl::flat_hash_map<std::string, std::vector<std::string>> evicting_;
};

}  // namespace berth
