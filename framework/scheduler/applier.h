#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/scheduler/evictions.h"
#include "framework/scheduler/outcome.h"
#include "framework/scheduler/pending_reporter.h"
#include "framework/scheduler/view_draft.h"

namespace berth {

// The one place where a decision takes effect, whether it comes from a pod's turn, from another replica or from a
// plugin. It first rehearses the whole in a draft, which nobody else sees. If any step fails the draft is undone, and
// nothing has happened. Otherwise it keeps the draft, and only then tells observers, wakes pods and writes.
class Applier final : private BindingCycles::Owner {
 public:
  enum class Tiers : std::uint8_t { kIgnored, kMustBeHighest };

  // All must outlive the applier. `scanner` may be null.
  Applier(Parts parts, RecordTable& records, Tallies& tallies, Scanner* scanner,
          std::function<void(const Pod& victim, bool is_under_way)> on_eviction);

  // See Handle::apply.
  Status apply(Proposal proposal, Tiers tiers = Tiers::kIgnored);
  // Ends the turn of a pod that is out of the queue. It leaves every pod of the outcome reserved or in the queue.
  void conclude(Queue::Entry& entry, Outcome outcome, Duration began);

  // The rest is for following the cluster.
  BindingCycles& bindings() { return bindings_; }
  Evictions& evictions() { return evictions_; }
  // Wakes the pods that it may help that a pod has come to a node, left one or changed on one. Either may be empty.
  void announce(const Cluster::Placement& before, const Cluster::Placement& after);
  // Changes the view only. Empty text releases the nomination.
  void set_nomination(const PodPtr& pod, const std::string& node_name);
  // Takes a pod's nomination away, and has the pod tried again.
  void displace(const Pod& nominee);
  // Takes a pod that is bound or gone out of the queue.
  void forget(Queue::Entry& entry);

 private:
  // Whose turn it is, if anyone's, and since when.
  struct Turn {
    const Queue::Entry* entry = nullptr;
    Duration began{};
    Tiers tiers = Tiers::kIgnored;
  };

  Status act(Outcome& outcome, const Turn& turn);
  Status rehearse_placement(const Proposal::Placement& placement, std::optional<CycleState>& judged, const Turn& turn,
                            ViewDraft& draft, std::vector<BindingCycles::Reservation>& reservations);
  Status rehearse_nominations(const Proposal& proposal, const EvictionPlan& evictions, ViewDraft& draft) const;
  void start_bindings(std::vector<ViewDraft::Step>& steps, std::vector<BindingCycles::Reservation> reservations,
                      const Turn& turn);
  void nominate(const Proposal::Nomination& nomination);
  void displace_lower_nominees(const Proposal::Nomination& nomination);
  void refuse(const Outcome& outcome, const EvictionPlan& evictions, const Turn& turn);
  void report(const Decision& decision, std::optional<std::string> nominated_node, Duration took, bool with_event);
  // Tries the pod again at once, unless that has happened too often in a row: then it reports `cause` and backs off.
  void retry(Queue::Entry& entry, const std::string& cause);

  void requeue(Queue::Entry& entry, const Verdict& verdict) override;
  void retry(Queue::Entry& entry) override;
  void binding_failed(Queue::Entry& entry, const std::string& node_name) override;
  void room_freed(const Cluster::Placement& placement) override;

  Parts parts_;
  Cluster& cluster_;
  RecordTable& records_;
  Scanner* scanner_;
  PendingReporter reporter_;
  BindingCycles bindings_;
  Evictions evictions_;
};

}  // namespace berth
