#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "plugins/devices/need.h"
#include "plugins/devices/outline.h"

namespace berth::devices {

// Nodes with equal keys give a need's search the same outcome, until the inventory is reset. A key says which wide
// parts the node has, and not how they are used, so it stays the same through wide changes while the outcome may not.
struct SupplyKey {
  std::vector<std::uint64_t> words;
  bool has_wide_parts = false;
  bool spans_nodes = false;     // Of some part, as in Part.
  bool is_provisional = false;  // Selectors have yet to be evaluated, after which the key may be more widely shared.
};

// Keeps, of a node's devices, only those that can bear on one need's search, in a time that grows with the node's
// slices and not with its devices.
//
// Devices are of one kind if nothing that the need looks at tells them apart, whatever their names and UUIDs. A need
// for n devices uses only the first n of a kind. A device that has shares or consumes counters is of no kind, and is
// always kept.
class Sieve {
 public:
  explicit Sieve(const Need& need);

  // Each result is good until the next call of that function.
  const SupplyKey& key_of(const Outline& outline, const Node& node);
  const Supply& supply_of(const Outline& outline, const Node& node);

 private:
  using Kind = std::uint64_t;
  struct Sorted {
    DeviceSet wanted = 0;  // Those that the selectors do not reject.
    DeviceSet without_kind = 0;
    absl::InlinedVector<std::pair<Kind, DeviceSet>, 2> kinds;
    bool is_provisional = false;
  };

  const Sorted& sorted(const Part& part);
  void sort_device(const Device& device, const Description& description, DeviceSet place, Sorted& sorted);
  static DeviceSet without_kind(const Part& part, const Sorted& sorted, const Outline& outline);
  DeviceSet first_of_each_kind(const Part& part, const Sorted& sorted, DeviceSet among);

  const Need& need_;
  std::size_t most_of_a_kind_;
  bool reads_capacities_;
  absl::flat_hash_map<std::uint64_t, Sorted> by_layout_;  // By Layout::serial, once the selectors have been evaluated.
  Sorted provisional_;
  // By the traits. Each entry keeps alive the list whose address is among them.
  absl::flat_hash_map<std::string, std::pair<Kind, Ptr<Capacities>>> kinds_;
  Kind last_kind_ = 0;
  // Kept for their memory.
  std::string traits_;
  absl::flat_hash_map<Kind, std::array<std::size_t, 2>> kept_;  // So far on this node: free and taken devices.
  SupplyKey key_;
  Supply supply_;
};

}  // namespace berth::devices
