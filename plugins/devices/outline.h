#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "plugins/devices/catalog.h"
#include "plugins/devices/counters.h"
#include "plugins/devices/occupancy.h"

// What the Inventory shows of one node's devices. All of it is good until the inventory changes.
namespace berth::devices {

// Some of a slice's devices: one bit for each place.
using DeviceSet = unsigned __int128;
static_assert(kMaxDevicesPerSlice <= 128);
inline DeviceSet only_device(std::size_t place) { return DeviceSet{1} << place; }
inline int size_of(DeviceSet set) {
  return std::popcount(static_cast<std::uint64_t>(set)) + std::popcount(static_cast<std::uint64_t>(set >> 64U));
}
template <class Visit>
void for_each_place(DeviceSet set, Visit&& visit) {
  for (std::size_t base = 0; set != 0; base += 64, set >>= 64U) {
    for (auto half = static_cast<std::uint64_t>(set); half != 0; half &= half - 1) visit(base + std::countr_zero(half));
  }
}

// Slices share one if their devices, in order, have the same descriptions, taints and causes to be left out, and the
// same ones consume counters.
struct Layout {
  std::uint64_t serial = 0;  // Never used again, for a layout or for a slice.
  std::vector<Ptr<Description>> descriptions;
  DeviceSet shared = 0;
  bool has_left_out = false;
};

// A slice as one node sees it.
struct Part {
  const ResourceSlice* slice = nullptr;
  std::uint64_t serial = 0;  // Of this version of the slice.
  const Layout* layout = nullptr;
  DeviceSet reachable = 0;
  DeviceSet taken = 0;   // Nothing is left of these.
  DeviceSet in_use = 0;  // Those, and the devices that have shares.
  std::span<const Occupancy* const> occupancy;
  const PoolCounters* counters = nullptr;  // Null if the pool has none.
  bool has_lost_device = false;            // The pool no longer lists a device that is in use.
  std::uint64_t pool_version = 0;          // Rises with every change to the pool.
  bool spans_nodes = false;                // Other nodes may reach its devices, or draw on its counters.
  bool is_wide = false;                    // Its changes are not told to each node: see Inventory::wide_changes.
  const std::string* duplicate = nullptr;  // Before Kubernetes 1.35, a name that the pool lists twice.
};

// How the node's pools stand.
struct PoolFaults {
  const ResourceSlice* first = nullptr;    // A slice of the first pool that is incomplete or invalid, if any is.
  bool is_incomplete = false;              // That pool is, and is not invalid.
  const ResourceSlice* skipped = nullptr;  // A slice of a pool that offers nothing because it is invalid.
  const std::string* duplicate = nullptr;  // Why: either of these.
  const std::string* counter_fault = nullptr;
};

struct Outline {
  std::vector<Part> parts;  // In the order of the search.
  PoolFaults faults;
  std::span<const Ptr<DeviceTaintRule>> taint_rules;
};

// A device as one node sees it.
struct Offer {
  const ResourceSlice* slice = nullptr;
  const Device* device = nullptr;
  const Description* description = nullptr;
  bool is_taken = false;
  // These are as in Part.
  bool has_lost_device = false;
  const std::string* duplicate = nullptr;
  const Occupancy* occupancy = nullptr;
  const PoolCounters* counters = nullptr;
  std::size_t first_counter = 0;  // Where the pool's counters begin among those of all the node's pools.

  [[nodiscard]] DeviceId id() const { return device_id(slice->driver, slice->pool, device->name); }
  // The sum of the parts of its counters that it consumes.
  [[nodiscard]] double draw() const;
};

// What an allocation on one node may choose from.
struct Supply {
  const Node* node = nullptr;
  std::vector<Offer> offers;  // In the order of the search.
  std::size_t counters = 0;
  PoolFaults faults;
  std::span<const Ptr<DeviceTaintRule>> taint_rules;

  [[nodiscard]] bool is_tolerated(const Option& option, const Offer& offer) const;
  void sort_by_draw();
  // Makes it offer the devices that `choose` returns for each part.
  template <class Choose>
  void fill(const Outline& outline, const Node& of_node, Choose&& choose) {
    node = &of_node;
    faults = outline.faults;
    taint_rules = outline.taint_rules;
    offers.clear();
    counters = 0;
    const PoolCounters* last = nullptr;
    std::size_t first_counter = 0;
    for (const Part& part : outline.parts) {
      if (part.counters != nullptr && std::exchange(last, part.counters) != part.counters)
        first_counter = std::exchange(counters, counters + part.counters->table().counters().size());
      for_each_place(choose(part), [&](std::size_t i) {
        offers.push_back({part.slice, &part.slice->devices[i], part.layout->descriptions[i].get(),
                          (part.taken & only_device(i)) != 0, part.has_lost_device, part.duplicate, part.occupancy[i],
                          part.counters, first_counter});
      });
    }
  }
};

}  // namespace berth::devices
