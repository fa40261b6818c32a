#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "plugins/devices/inventory.h"
#include "plugins/devices/need.h"

namespace berth::devices {

// While the DeviceTaintRules stay the same, nodes with equal keys give a need's search the same outcome.
using SupplyKey = std::vector<std::uint64_t>;

// Makes the keys for one need, in a time that grows with a node's slices and not with its devices. A key leaves out
// the devices that the need's selectors reject, so nodes may differ in those.
class SupplyKeys {
 public:
  explicit SupplyKeys(const Need& need) : need_(need) {}

  // Good until the next call.
  const SupplyKey& of(const Outline& outline, const Node& node);

 private:
  DeviceSet wanted_in(const Layout& layout);

  const Need& need_;
  absl::flat_hash_map<std::uint64_t, DeviceSet> wanted_;  // By Layout::serial, once the selectors have been evaluated.
  SupplyKey key_;
};

}  // namespace berth::devices
