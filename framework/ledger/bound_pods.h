#pragma once

#include <map>
#include <optional>
#include <string>

#include "framework/ledger/ledger_state.h"
#include "framework/scheduler/scheduler.h"

// The ledger's bound pods as a scheduler's view shows them.
namespace berth {

// Nothing for a pod that is not bound or has no holds.
[[nodiscard]] std::optional<BoundPod> find_bound_pod(Scheduler& scheduler, const std::string& uid);
// Tells the tallies of the bound pods whose node is not in the view, with their holds if `ledger` has them.
void strand_pods_without_node(Scheduler& scheduler, const LedgerState& ledger);
// Counts the whole cluster afresh. From then on the scheduler's tallies note their changes.
[[nodiscard]] std::map<std::string, BoundPod> count_bound_pods(Scheduler& scheduler);
// Adds what brings `ledger` up to date with the changes that the tallies have noted, and with the batch's settled
// grants.
void add_changed_bound_pods(Scheduler& scheduler, const LedgerState& ledger, LedgerBatch& batch);

}  // namespace berth
