#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/policy/policy_book.h"

namespace berth {

// The cost that each active member should have. Costs that can stay do, so a second pass changes nothing.
std::vector<std::pair<const PolicyBook::Member*, std::int32_t>> plan_deletion_costs(const Cluster& cluster,
                                                                                    const PolicyBook& book);

}  // namespace berth
