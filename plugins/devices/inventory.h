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

// The one owner of which devices exist, which nodes reach them, and which are taken. It follows the Cluster, on the
// scheduler's thread, and all profiles share it.
//
// A device is taken while a stored claim lists it in its allocation or its intent, or while a reserved pod holds it.
class Inventory final : public ClusterIndex {
 public:
  explicit Inventory(Cluster& cluster) : cluster_(cluster) {}

  // For a reserved pod. Each hold needs its own release.
  void hold(std::span<const DeviceId> devices) { count_holders(devices, 1, false); }
  void release(std::span<const DeviceId> devices) { count_holders(devices, -1, false); }
  // Whether a stored claim has the device in its allocation.
  [[nodiscard]] bool is_allocated(const DeviceId& device) const;

  // Good until the next call or change. From Kubernetes 1.35 on, incomplete pools offer nothing.
  const Supply& supply_on(const NodeInfo& node, bool skips_incomplete_pools);
  // Changes with the node's supply, except for the changes that wide_changes() counts. Never 0.
  [[nodiscard]] std::uint32_t stamp(NodeId node) const { return nodes_[node].stamp; }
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
    std::int32_t allocations = 0;  // The holders that are stored allocations.
    absl::InlinedVector<std::pair<const Published*, std::size_t>, 1> listed_in;  // Slices, and places in them.
  };
  struct Published {
    Ptr<ResourceSlice> slice;
    std::vector<Ptr<Description>> descriptions;  // These and the usages go with the slice's devices.
    std::vector<const Usage*> usages;
    absl::flat_hash_set<NodeId> nodes;  // Those that it reaches.

    [[nodiscard]] bool reaches(const Node& node) const;
  };
  // A slice of the newest generation that a node sees of its pool.
  struct Current {
    const Published* published = nullptr;
    bool is_incomplete = false;
    const std::string* duplicate = nullptr;
  };
  struct NodeState {
    std::vector<Published*> slices;  // All that reach it.
    std::vector<Current> current;    // In the order of the search. Valid only while `is_sorted`.
    bool is_sorted = false;
    std::uint32_t stamp = 1;
  };

  void slice_changed(const Ptr<ResourceSlice>& before, const Ptr<ResourceSlice>& after);
  void claim_changed(const ResourceClaim* before, const ResourceClaim* after);
  [[nodiscard]] absl::flat_hash_set<NodeId> nodes_reached_by(const Published& published) const;
  void publish(Published entry);
  void withdraw(const std::string& slice_name);
  void count_holders(std::span<const DeviceId> devices, std::int32_t change, bool is_allocation);
  void forget_if_unused(const DeviceId& device);
  template <class Edit>
  void change_supply(std::vector<NodeId> nodes, Edit&& edit);
  void note_wide_change(Ptr<Description> description);
  static void sort_pools(NodeState& state);

  Cluster& cluster_;
  Catalog catalog_;
  absl::node_hash_map<DeviceId, Usage> usages_;
  absl::node_hash_map<std::string, Published> slices_;                      // By name.
  absl::flat_hash_map<std::string, std::vector<Published*>> by_node_name_;  // Under "": all without a nodeName.
  std::vector<NodeState> nodes_;                                            // By NodeId.
  std::vector<Ptr<DeviceTaintRule>> taint_rules_;
  std::uint64_t wide_changes_ = 0;
  std::deque<Ptr<Description>> latest_wide_changes_;  // The device that was taken or freed; null for anything else.
  Supply supply_;
};

}  // namespace berth::devices
