#pragma once

#include <span>
#include <string>
#include <vector>

#include "plugins/devices/allocator.h"

namespace berth::devices {

// An allocation that has been worked out and not yet written.
struct NewAllocation : Allocation {
  struct Config {
    bool is_from_class = false;
    std::vector<std::string> requests;
    std::string opaque;  // JSON.
  };

  std::vector<Config> config;
  std::vector<std::string> tolerations;  // JSON arrays by device, up to the last that has any. Each may be empty.
};

// Turns a solution into an allocation for each of the need's claims. `claims` are the pod's own, since the need may
// have been made for claims with other config. `shortens_config` selects the form that Kubernetes has from 1.37.
std::vector<Ptr<NewAllocation>> make_allocations(const Need& need, std::span<const Ptr<ResourceClaim>> claims,
                                                 const Supply& supply, std::span<const Pick> picks,
                                                 bool shortens_config);

}  // namespace berth::devices
