#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/devices/outline.h"

namespace berth::devices {

// The one owner of which devices exist, which nodes reach them, and what is left of each device and counter. It follows
// the Cluster, on the scheduler's thread, and all profiles share it.
//
// A use counts while a stored claim lists it in its allocation or its intent, or while a reserved pod has it.
class Inventory final : public ClusterIndex {
 public:
  // Counts uses for the length of one question, and tells no node. Answers that are found meanwhile must not be kept.
  class Supposition {
   public:
    explicit Supposition(Inventory& inventory) : inventory_(inventory) {}
    Supposition(const Supposition&) = delete;
    Supposition& operator=(const Supposition&) = delete;
    ~Supposition();

    // `change` is 1 to take and -1 to release.
    void count(Uses uses, int change);

   private:
    Inventory& inventory_;
    std::vector<std::pair<Uses, int>> changes_;
  };

  // A change to a slice that reaches more nodes than this is not told to each.
  static constexpr std::size_t kMostNodesToTell = 128;

  explicit Inventory(Cluster& cluster) : cluster_(cluster) {}

  // For a reserved pod, which takes (1) and releases (-1), or a draft, which does the reverse.
  void count(const Uses& uses, int change) { count_and_tell(uses, change, false); }
  // Whether a stored claim has the device, or a share of it, in its allocation.
  [[nodiscard]] bool is_allocated(const DeviceId& device) const;
  // A device of `uses` that the stored allocations give twice, or beyond its capacity or its counters. Unless
  // `are_stored`, the uses count as if they were.
  std::optional<DeviceId> find_overallocated(const Uses& uses, bool are_stored);

  // Good until the next call or change. `skips_faulty_pools` selects the rules from Kubernetes 1.35 on: a pool's slices
  // on other nodes count too, and a pool that is incomplete even so, or lists a name twice, offers nothing.
  const Outline& outline_on(const NodeInfo& node, bool skips_faulty_pools);
  // Every slice that reaches the node, whatever its generation or its pool's faults.
  void for_each_part_on(const NodeInfo& node, const std::function<void(const Part&)>& visit);

  [[nodiscard]] bool has_seen_counters() const { return has_seen_counters_; }
  // Changes with the node's outline, except for the changes that the next two count. Never 0.
  [[nodiscard]] std::uint32_t stamp(NodeId node) const { return stamps_[node]; }
  // Counts the changes in the use of wide parts.
  [[nodiscard]] std::uint64_t wide_changes() const { return wide_changes_; }
  // Counts the changes after which nothing that is known of any node holds.
  [[nodiscard]] std::uint64_t resets() const { return resets_; }
  // Counts the changes to slices and nodes.
  [[nodiscard]] std::uint64_t map_changes() const { return map_changes_; }

  // For indexes over all devices. Visits the slices whose serial is above `seen`, in its order, while `visit` is true.
  void for_each_slice_after(std::uint64_t seen,
                            const std::function<bool(std::uint64_t serial, const Layout&)>& visit) const;
  [[nodiscard]] std::size_t slice_count() const { return slices_.size(); }
  // Null if that version of the slice has gone.
  [[nodiscard]] const absl::flat_hash_set<NodeId>* nodes_of_slice(std::uint64_t serial) const;
  // The slices of every pool that may be invalid.
  std::vector<std::uint64_t> doubtful_slices();

  Catalog& catalog() { return catalog_; }

  void node_changed(const NodeInfo& info, const Node* before) override;
  void object_changed(const Object* before, const Object* after) override;

 private:
  struct Published;
  // What a pool's slices on all nodes say about one of them.
  enum class Standing : std::uint8_t { kComplete, kIncomplete, kOutdated };
  struct Census {
    std::int64_t generation = 0;  // The newest.
    std::int64_t slices = 0;      // Of that generation.

    void add(const ResourceSlice& slice);
    [[nodiscard]] Standing standing_of(const ResourceSlice& slice) const;
  };
  // It lasts while it has a slice or a Usage.
  struct Pool {
    std::vector<Published*> slices;
    Census census;
    std::int64_t usages = 0;
    std::int64_t devices_in_use = 0;
    std::uint64_t version = 0;
    bool may_repeat_names = false;
    bool has_counters = false;
    bool is_on_one_node = true;
    bool is_wide = false;                           // Its counters join more nodes than are told of a change.
    std::map<std::int64_t, PoolCounters> counters;  // By generation. Made on demand.
  };
  struct Usage {
    Occupancy occupancy;
    Pool* pool = nullptr;
    absl::InlinedVector<std::pair<Published*, std::size_t>, 1> listed_in;  // Slices, and places in them.
  };
  struct Published {
    Ptr<ResourceSlice> slice;
    Ptr<Layout> layout;
    DeviceSet taken = 0;
    DeviceSet in_use = 0;
    std::vector<const Occupancy*> occupancy;  // By place.
    std::uint64_t serial = 0;
    Pool* pool = nullptr;
    bool has_device_reach = false;
    bool has_binding_conditions = false;
    bool is_wide = false;
    absl::flat_hash_set<NodeId> nodes;  // Those that it reaches.

    [[nodiscard]] bool reaches(const Node& node) const;
    [[nodiscard]] DeviceSet reachable_from(const Node& node) const;
    void note_use(std::size_t place);
  };
  // A slice of the newest generation that a node sees of its pool.
  struct Current {
    const Published* published = nullptr;
    const std::string* duplicate = nullptr;
    DeviceSet reachable = 0;
    // If the node sees another number of the pool's slices than there should be, the first that it sees.
    const Published* first_of_partial_pool = nullptr;
    bool goes_last = false;  // The pool offers the node a device with binding conditions.
  };
  struct NodeState {
    std::vector<Published*> slices;  // All that reach it.
    std::vector<Current> current;    // In the order of the search. Valid only while `is_sorted`.
    bool is_sorted = false;
  };

  // Slices and nodes: inventory.cc.
  NodeState& state_of(NodeId node);
  void slice_changed(const Ptr<ResourceSlice>& before, const Ptr<ResourceSlice>& after);
  [[nodiscard]] absl::flat_hash_set<NodeId> nodes_reached_by(const Published& published) const;
  Ptr<Layout> layout_of(const ResourceSlice& slice);
  void add_nodes_of_siblings(const ResourceSlice* before, const ResourceSlice* after, const std::string& id,
                             std::vector<NodeId>& nodes) const;
  void publish(Published entry);
  void withdraw(const std::string& slice_name);
  void pool_changed(Pool& pool);
  void change_nodes(std::vector<NodeId> nodes, const std::function<void()>& edit);
  static void sort_pools(NodeState& state, const Node& node);
  static const std::string* find_duplicate(std::span<const Current> pool);
  Part part_of(const Published& published, DeviceSet reachable);

  // What is in use: inventory_uses.cc.
  Usage& usage_of(const DeviceId& device, Pool* pool = nullptr);
  void forget_if_unused(const DeviceId& device);
  void count_claim(const ResourceClaim& claim, int change);
  void count_and_tell(const Uses& uses, int change, bool is_stored);
  void count_silently(const Uses& uses, int change, bool is_stored);
  void start_over_with_wide_parts();
  bool add_nodes_that_see(const Usage& usage, std::vector<NodeId>& nodes);
  const PoolCounters* counters_of(const Published& published);
  bool overdraws_counters(const Published& published, const Device& device);

  Cluster& cluster_;
  Catalog catalog_;
  WeakTable<const Layout> layouts_;
  WeakTable<const CounterTable> counter_tables_;
  std::uint64_t serials_ = 0;
  absl::node_hash_map<DeviceId, Usage> usages_;
  absl::node_hash_map<std::string, Pool> pools_;        // By "driver/pool".
  absl::flat_hash_set<Pool*> doubtful_pools_;           // All others are valid.
  absl::node_hash_map<std::string, Published> slices_;  // By name.
  std::map<std::uint64_t, const Published*> by_serial_;
  absl::flat_hash_map<std::string, std::vector<Published*>> by_node_name_;  // Under "": all without a nodeName.
  std::vector<std::uint32_t> stamps_;                                       // By NodeId.
  std::vector<NodeState> nodes_;  // By NodeId. It grows through state_of(), so a cluster without devices has none.
  std::vector<Ptr<DeviceTaintRule>> taint_rules_;
  std::uint64_t wide_changes_ = 0;
  std::uint64_t resets_ = 0;
  std::uint64_t map_changes_ = 0;
  bool has_seen_counters_ = false;
  Outline outline_;  // Kept for its memory.
};

}  // namespace berth::devices
