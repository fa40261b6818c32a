#pragma once

#include <cstdint>
#include <vector>

#include "plugins/resource_policy/policy_index.h"

namespace berth {

struct PodRank {
  const PolicyUsage::Member* member = nullptr;
  std::int32_t cost = 0;     // The deletion cost that it should have.
  bool is_over_cap = false;  // Through overflow, or because a cap was lowered.
};

// Ranks the members that are not terminating. Costs that can stay do, so a second pass changes nothing.
// Groups that have not changed since that version of the policy may be left out.
std::vector<PodRank> rank_for_scale_down(const PolicyIndex& index, const PolicyUsage& usage, std::uint64_t since = 0);

}  // namespace berth
