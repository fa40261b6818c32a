#pragma once

#include <string>

#include "plugins/capacity_requests.h"
#include "plugins/gangs/layout.h"

// What a gang lacks in resources, summed over the nodes of its layout's domain, or of the whole cluster, that are open
// to its members.
namespace berth::gangs {

// Such as "32 GPUs and 4 cpu". Empty if nothing is lacking.
[[nodiscard]] std::string describe_amounts(const Resources& amounts);

// What the members that are still needed request beyond the free room. Nothing, if that room is only too scattered.
[[nodiscard]] Resources lacking_for_members(const Context& context, const Layout& layout);

// The part of the group's minResources that its members on nodes do not take. It is for pods that come later.
[[nodiscard]] Resources unused_min_resources(const Context& context, const Gang& gang);

// How much of that is not free, or is promised to other gangs. The layout must still be in the draft.
[[nodiscard]] Resources lacking_for_min_resources(const Context& context, const Layout& layout);

// Autoscalers add nothing for pods that fit existing nodes. So a gang that lacks only minResources asks for enough pods
// like its first member to amount to them, and one that lacks room in a domain asks for its members there. `label` is
// that domain's, or empty. The layout must still be in the draft.
[[nodiscard]] CapacityRequests::Request placeholders_for(const Context& context, const Layout& layout,
                                                         const std::string& label);

}  // namespace berth::gangs
