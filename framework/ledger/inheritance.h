#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "framework/ledger/fencer.h"
#include "framework/ledger/ledger_state.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// The Bindings of former leaders that may still land. Each of their pods is fenced. Until the view shows the outcome
// the pod is set aside, with its room and its holds, while other pods are bound. For the scheduler's thread.
//
// With the whole ledger they are known. Without it the Lease names their pods, or else any pending pod may have one,
// and those are fenced first. A pod that cannot be fenced then counts on every node that is large enough for it.
class Inheritance {
 public:
  // With `ignores_unfenceable`, such a pod is taken to have no Binding on its way.
  Inheritance(Scheduler& scheduler, Fencer& fencer, bool ignores_unfenceable)
      : scheduler_(scheduler), fencer_(fencer), ignores_unfenceable_(ignores_unfenceable) {}

  // Takes each change to a pod, before the scheduler does.
  void see(const PodPtr& pod, bool deleted);
  // Notes whose pods the Lease's holder may grant. That is remembered in case the Lease is deleted.
  void see(const Commitment& commitment) { former_names_ = commitment.scheduler_names; }

  // Takes the commitment of the Lease that was won. An earlier one says nothing about the grants that came after it.
  void confine_to(const Commitment& last) { granted_pods_ = last.granted_pods; }

  // The view must be fresh for each of these. Without the whole ledger, call fence_pending_pods() first, and the other
  // once has_fenced().
  void fence_pending_pods(const LedgerState& ledger);
  [[nodiscard]] bool has_fenced() const;
  // Sets aside the pods of those `recorded` grants that are still open, and those that could not be fenced. Returns the
  // grants that the new term must carry.
  std::vector<Grant> take_on(const std::map<std::string, Grant>& recorded);

  // Before take_on(): the pending pods that `ledger` has grants for or, if it is not whole, that may have one.
  [[nodiscard]] std::vector<PodPtr> pods_in_doubt(const LedgerState& ledger, bool is_whole) const;
  // The schedulerName of each pod that has been set aside.
  [[nodiscard]] const std::set<std::string>& scheduler_names() const { return scheduler_names_; }
  // See Authority::objection_to.
  [[nodiscard]] std::string objection_to(const Pod& pod, const Node& node, const Resources& taken) const;

 private:
  [[nodiscard]] bool may_have_grant(const Pod& pod, const LedgerState& ledger) const;
  void set_aside(const PodPtr& pod, const Grant& grant);

  Scheduler& scheduler_;
  Fencer& fencer_;
  bool ignores_unfenceable_;
  bool has_taken_on_ = false;
  std::vector<std::string> former_names_;
  std::optional<std::vector<PodDigest>> granted_pods_;
  std::set<std::string> scheduler_names_;
  // All three are by UID.
  std::map<std::string, PodPtr> pending_;  // Of every scheduler, since profiles may have changed. Until take_on().
  std::map<std::string, PodPtr> set_aside_;
  std::map<std::string, PodPtr> without_node_;  // Some of the above.
};

}  // namespace berth
