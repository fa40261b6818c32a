#pragma once

#include <span>

#include "plugins/gangs/demand.h"

namespace berth::gangs {

// Fills in the demand's `sub_groups` and `loose`. The members of a sub-group that has too few pods yet are in neither,
// and if the gang cannot do without them, that is its `obstacle`.
void divide_into_sub_groups(GangDemand& demand, const Cluster& cluster, const Gang& gang,
                            std::span<const Cluster::Placement* const> mates);

}  // namespace berth::gangs
