#pragma once

#include <map>
#include <optional>
#include <string>

#include "framework/ledger/ledger_state.h"
#include "framework/scheduler/scheduler.h"

// The ledger's holders as a scheduler's view shows them.
namespace berth {

// Nothing for a pod that is not bound or has no holds.
[[nodiscard]] std::optional<Holder> find_holder(Scheduler& scheduler, const std::string& uid);
// Counts the whole cluster afresh. From then on the scheduler's tallies note their changes.
[[nodiscard]] std::map<std::string, Holder> count_holders(Scheduler& scheduler);
// Adds what brings `ledger` up to date with the changes that the tallies have noted.
void add_changed_holders(Scheduler& scheduler, const LedgerState& ledger, LedgerBatch& batch);

}  // namespace berth
