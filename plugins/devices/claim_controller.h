#pragma once

#include <memory>

#include "framework/plugin/stand_in.h"

namespace berth::devices {

// For simulations: does what kube-controller-manager's claim controller does. It makes claims from templates, and frees
// a claim's devices when its last pod has ended. It also adds the use of devices to the result.
std::unique_ptr<StandIn> make_claim_controller(SimulatedCluster& cluster);

}  // namespace berth::devices
