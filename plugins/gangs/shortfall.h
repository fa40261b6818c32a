#pragma once

#include <string>

#include "plugins/gangs/layout.h"

// What a gang lacks in resources, summed over the nodes of its layout's domain or of the whole cluster.
namespace berth::gangs {

// Such as "32 GPUs and 4 cpu". Empty if nothing is lacking.
[[nodiscard]] std::string describe_amounts(const Resources& amounts);

// What the members that are still needed request beyond the free room. Nothing, if that room is only too scattered.
[[nodiscard]] Resources lacking_for_members(const Cluster& cluster, const GangDemand& demand, const Layout& layout);

// The part of the group's minResources that its members on nodes do not take. It is for pods that come later.
[[nodiscard]] Resources unused_min_resources(const Cluster& cluster, const Gang& gang);

// How much of that is not free, or is promised to other gangs. The layout must still be in the draft.
[[nodiscard]] Resources lacking_for_min_resources(const Cluster& cluster, const GangIndex& index, const Gang& gang,
                                                  const Layout& layout, Time now);

}  // namespace berth::gangs
