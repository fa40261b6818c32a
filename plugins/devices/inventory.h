#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/devices/allocator.h"
#include "plugins/devices/catalog.h"

namespace berth::devices {

// Some of a slice's devices: one bit for each place.
using DeviceSet = unsigned __int128;
static_assert(kMaxDevicesPerSlice <= 128);
inline DeviceSet only_device(std::size_t place) { return DeviceSet{1} << place; }

// Slices share one if their devices, in order, have the same descriptions, taints and causes to be left out.
struct Layout {
  std::uint64_t serial = 0;  // Never used again, for a layout or for a slice.
  std::vector<Ptr<Description>> descriptions;
  bool is_unreadable = false;
};

// A node's Supply, slice by slice.
struct Outline {
  struct Part {
    const ResourceSlice* slice = nullptr;
    std::uint64_t serial = 0;  // Of this version of the slice.
    const Layout* layout = nullptr;
    const std::string* duplicate = nullptr;  // As in Offer.
    DeviceSet reachable = 0;
    DeviceSet taken = 0;
  };

  std::vector<Part> parts;
  // These are as in Supply.
  const ResourceSlice* unusable_pool = nullptr;
  bool is_incomplete = false;
  std::span<const Ptr<DeviceTaintRule>> taint_rules;
};

// The one owner of which devices exist, which nodes reach them, and which are taken. It follows the Cluster, on the
// scheduler's thread, and all profiles share it.
//
// A device is taken while a stored claim lists it in its allocation or its intent, or while a reserved pod holds it.
class Inventory final : public ClusterIndex {
 public:
  explicit Inventory(Cluster& cluster) : cluster_(cluster) {}

  // For a reserved pod. Each hold needs its own release.
  void hold(const Allocation& allocation) { count_holders(usages_of(allocation), 1, false); }
  void release(const Allocation& allocation) { count_holders(usages_of(allocation), -1, false); }
  // Whether a stored claim has the device in its allocation.
  [[nodiscard]] bool is_allocated(const DeviceId& device) const;

  // Both are good until the next call or change. `skips_incomplete_pools` selects the rules from Kubernetes 1.35 on: a
  // pool's slices on other nodes count too, and a pool that is incomplete even so offers nothing.
  const Outline& outline_on(const NodeInfo& node, bool skips_incomplete_pools);
  const Supply& supply_on(const NodeInfo& node, bool skips_incomplete_pools);
  // Above every NodeId.
  [[nodiscard]] std::size_t node_slots() const { return stamps_.size(); }
  // Changes with the node's supply, except for the changes that wide_changes() counts. Never 0.
  [[nodiscard]] std::uint32_t stamp(NodeId node) const { return stamps_[node]; }
  // Counts the changes that concern too many nodes to tell each.
  [[nodiscard]] std::uint64_t wide_changes() const { return wide_changes_; }
  // Whether one of those, after the first `seen`, may have changed where `need` can be met.
  [[nodiscard]] bool is_affected(const Need& need, std::uint64_t seen) const;

  Catalog& catalog() { return catalog_; }

  void node_changed(const NodeInfo& info, const Node* before) override;
  void object_changed(const Object* before, const Object* after) override;

 private:
  struct Published;
  struct Usage {
    std::int32_t holders = 0;
    std::int32_t allocations = 0;                                          // The holders that are stored allocations.
    absl::InlinedVector<std::pair<Published*, std::size_t>, 1> listed_in;  // Slices, and places in them.
  };
  using UsageEntry = std::pair<const DeviceId, Usage>;
  using Usages = absl::InlinedVector<UsageEntry*, 8>;
  // What a pool's slices on all nodes say about one of them.
  enum class Standing : std::uint8_t { kComplete, kIncomplete, kOutdated };
  struct Census {
    std::int64_t generation = 0;  // The newest.
    std::int64_t slices = 0;      // Of that generation.

    void add(const ResourceSlice& slice);
    [[nodiscard]] Standing standing_of(const ResourceSlice& slice) const;
  };
  struct Pool {
    std::vector<const Published*> slices;
    Census census;
    bool may_repeat_names = false;
  };
  using PoolId = std::pair<std::string, std::string>;  // The driver and the name.
  struct Published {
    Ptr<ResourceSlice> slice;
    Ptr<Layout> layout;
    DeviceSet taken = 0;
    std::uint64_t serial = 0;
    const Pool* pool = nullptr;
    bool has_device_reach = false;
    absl::flat_hash_set<NodeId> nodes;  // Those that it reaches.

    [[nodiscard]] bool reaches(const Node& node) const;
  };
  // A slice of the newest generation that a node sees of its pool.
  struct Current {
    const Published* published = nullptr;
    const std::string* duplicate = nullptr;
    DeviceSet reachable = 0;
    // If the node sees another number of the pool's slices than there should be, the first that it sees.
    const Published* first_of_partial_pool = nullptr;
  };
  struct NodeState {
    std::vector<Published*> slices;  // All that reach it.
    std::vector<Current> current;    // In the order of the search. Valid only while `is_sorted`.
    bool is_sorted = false;
  };

  NodeState& state_of(NodeId node);
  void slice_changed(const Ptr<ResourceSlice>& before, const Ptr<ResourceSlice>& after);
  void claim_changed(const ResourceClaim* before, const ResourceClaim* after);
  [[nodiscard]] absl::flat_hash_set<NodeId> nodes_reached_by(const Published& published) const;
  Ptr<Layout> layout_of(const ResourceSlice& slice);
  void add_nodes_of_siblings(const ResourceSlice* before, const ResourceSlice* after, const PoolId& id,
                             std::vector<NodeId>& nodes) const;
  void publish(Published entry);
  void withdraw(const std::string& slice_name);
  UsageEntry& usage_of(const DeviceId& device);
  Usages usages_of(const Allocation& allocation);
  void count_holders(const ResourceClaim& claim, std::int32_t change);
  void count_holders(const Usages& usages, std::int32_t change, bool is_allocation);
  void forget_if_unused(const DeviceId& device);
  template <class Edit>
  void change_supply(std::vector<NodeId> nodes, Edit&& edit);
  void note_wide_change(Ptr<Description> description);
  static void sort_pools(NodeState& state, const Node& node);
  static const std::string* find_duplicate(std::span<const Current> pool);

  Cluster& cluster_;
  Catalog catalog_;
  WeakTable<const Layout> layouts_;
  std::uint64_t serials_ = 0;
  absl::node_hash_map<DeviceId, Usage> usages_;
  absl::node_hash_map<PoolId, Pool> pools_;
  absl::node_hash_map<std::string, Published> slices_;                      // By name.
  absl::flat_hash_map<std::string, std::vector<Published*>> by_node_name_;  // Under "": all without a nodeName.
  std::vector<std::uint32_t> stamps_;                                       // By NodeId.
  std::vector<NodeState> nodes_;  // By NodeId. It grows through state_of(), so a cluster without devices has none.
  std::vector<Ptr<DeviceTaintRule>> taint_rules_;
  std::uint64_t wide_changes_ = 0;
  std::deque<Ptr<Description>> latest_wide_changes_;  // The device that was taken or freed; null for anything else.
  // Kept for their memory.
  DeviceId id_;
  Outline outline_;
  Supply supply_;
};

}  // namespace berth::devices
