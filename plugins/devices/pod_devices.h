#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "plugins/devices/allocation.h"
#include "plugins/devices/feasibility.h"

namespace berth::devices {

// A pod's claims as one scheduling attempt found them.
struct PodDevices {
  struct Claim {
    Ptr<ResourceClaim> object;
    Ptr<Allocation> allocation;  // Stored, or reserved for another pod. Null if this attempt has to allocate it.
    bool is_extended = false;    // It stands for the pod's extended resources.
    bool has_failed = false;     // Its binding conditions have failed or timed out.
    Ptr<NewAllocation> made;     // From allocate_on(): `allocation`, if it is new.

    [[nodiscard]] bool is_available_on(const Node& node) const {
      return !has_failed && (!allocation || allocation->is_available_on(node));
    }
  };

  std::vector<Claim> claims;  // In the pod's order.
  // The rest is about the claims that have to be allocated.
  std::vector<Ptr<ResourceClaim>> unallocated;
  std::shared_ptr<Feasibility> feasibility;  // Null if there are no such claims.
  bool shortens_config = false;              // See make_allocations.
  bool may_preempt = false;                  // Victims' devices count as free.
  bool spares_other_nodes = false;           // The node's own devices are tried before those that others reach too.
  // What nominees keep of devices that other nodes reach too, and the answers that have been found beside that.
  std::vector<std::pair<const Pod*, Uses>> kept_for_nominees;
  mutable absl::flat_hash_map<std::vector<std::uint64_t>, NodeFit> fits_by_key;
  // May be null. A later PreFilter plugin can set it, to have these of a node's devices tried first.
  mutable std::function<std::vector<const Device*>(const NodeInfo&)> preferred;

  // NAMESPACE/NAME for each of `unallocated`.
  [[nodiscard]] std::vector<std::string> keys() const;
  // The claims, each with the allocation that it would have on the node. A claim for extended resources that the node
  // does not call for is left out. Nothing if they cannot be allocated there. For `spared`, see DeviceChoice.
  [[nodiscard]] std::optional<std::vector<Claim>> allocate_on(
      const NodeInfo& node, std::span<const std::shared_ptr<Feasibility>> spared = {}) const;
  [[nodiscard]] bool is_available_on(const Node& node) const;
};

}  // namespace berth::devices
