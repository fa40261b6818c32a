#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/scan/shard_messages.h"

namespace berth {

// Gives the classes that a single shard with all the nodes would find, so that each is judged once, however many
// shards have found it. The replies answer one census, and have NodeIds in place of rows.
std::vector<NodeClass> merge_censuses(const Cluster& cluster, std::span<const ShardReply> replies,
                                      std::uint32_t offers_per_class);

}  // namespace berth
