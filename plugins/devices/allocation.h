#pragma once

#include <span>
#include <string>
#include <vector>

#include "plugins/devices/allocator.h"

namespace berth::devices {

// An allocation that has been worked out and not yet written.
struct NewAllocation : Allocation {
  std::string config;                    // A JSON array, or empty.
  std::vector<std::string> tolerations;  // JSON arrays by device, up to the last that has any. Each may be empty.

  // The claim's status.allocation.
  [[nodiscard]] std::string json() const;
};

// Turns a solution into an allocation for each of the need's claims. `specs` are the pod's own, since the need may
// have been made for claims with other config.
std::vector<Ptr<NewAllocation>> make_allocations(const Need& need, std::span<const Ptr<ClaimSpec>> specs,
                                                 const Supply& supply, std::span<const Pick> picks);

// A JSON array of strings.
std::string json_strings(std::span<const std::string> texts);

}  // namespace berth::devices
