#pragma once

#include "proto/ledger_records.h"

namespace berth {

// Format 1 had no holds: it counted pods by policy, group and unit. This adds the holds that stand for the member's
// requests. Its counts were only the sums of its members, so they need no migration.
void add_member(const Format1Member& member, LedgerState& ledger);

}  // namespace berth
