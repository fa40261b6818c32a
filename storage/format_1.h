#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/ledger_records.h"

// Format 1 had no holds: it counted pods by policy, group and unit. This is the translation in both directions, for
// opening such a store and for the output that has kept those terms. Nothing else outside a plugin reads a hold's key.
namespace berth {

struct UnitCount {
  std::string policy;  // NAMESPACE/NAME
  std::string group;
  std::string unit;    // Empty outside every unit.
  Resources requests;  // Its `pods` is the number of pods.
  bool operator==(const UnitCount&) const = default;
};

// Adds the holds that stand for the member's requests. Format 1's counts were only the sums of its members.
void add_member(const Format1Member& member, LedgerState& ledger);
// Of bound pods, in order of policy, group and unit.
[[nodiscard]] std::vector<UnitCount> unit_counts(const LedgerState& ledger);
// One sentence, for the log and for `berth ledger verify`.
[[nodiscard]] std::string describe(const LedgerDifference& difference);

}  // namespace berth
