#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <typeindex>
#include <vector>

#include "framework/cluster/journal.h"
#include "framework/cluster/node_info.h"
#include "framework/model/objects.h"
#include "framework/support/text_hash.h"

namespace berth {

// Data derived from the cluster and kept up to date as it changes. Hooks run after the change.
//
// Only pods on known nodes are reported, reserved ones included. A pod whose shape, node or `terminating` changes is
// removed and added. When a node's labels or taints change, its pods are removed before node_changed and added after.
class ClusterIndex {
 public:
  virtual ~ClusterIndex() = default;
  // `before` is null for a new node; `info.node` is null for one that went.
  virtual void node_changed(const NodeInfo& /*info*/, const Node* /*before*/) {}
  virtual void pod_added(const Pod& /*pod*/, const NodeInfo& /*node*/) {}
  virtual void pod_removed(const Pod& /*pod*/, const NodeInfo& /*node*/) {}
  // Called for any other new version of a placed pod, as when a reservation is seen bound. `before` is freed
  // afterwards.
  virtual void pod_replaced(const Pod& /*before*/, const Pod& /*after*/, const NodeInfo& /*node*/) {}
  virtual void nominee_added(const Pod& /*pod*/, const NodeInfo& /*node*/) {}
  virtual void nominee_removed(const Pod& /*pod*/, const NodeInfo& /*node*/) {}
  // A deleted Node may be registered again while its pods still run, so a limit must go on counting them. The first
  // hook runs before they are reported as removed. Each is then either added again with its node, or passed to the
  // second.
  virtual void before_node_removed(const NodeInfo& /*node*/) {}
  virtual void pod_left_unknown_node(const Pod& /*pod*/) {}
  // Called for kinds other than Pod and Node. `before` is null for a new object, and `after` for a deleted one.
  virtual void object_changed(const Object* /*before*/, const Object* /*after*/) {}
  // These two run before and after every change to what is on a node, and so around the other hooks of all indexes.
  virtual void before_pods_change(const NodeInfo& /*node*/) {}
  virtual void after_pods_change(const NodeInfo& /*node*/) {}
};

// The scheduler's view: nodes, the pods bound to or reserved on them, nominations and all other objects.
// Pending pods live in the queue. The scheduler owns the view and is the only one to change it. Use it on the
// scheduler's thread only; pointers and references into it are good until the next change.
class Cluster {
 public:
  struct Placement {
    PodPtr pod;  // A reserved pod's node_name is still empty.
    NodeId node = kNoNode;
  };
  // By UID. Each key points into its entry's pod.
  using Placements = absl::flat_hash_map<std::string_view, Placement, TextHash>;

  explicit Cluster(std::uint64_t seed) : seed_(seed) {}
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  [[nodiscard]] std::size_t node_count() const { return node_count_; }
  // Indexed by NodeId. Slots whose `node` is null are free, or have pods whose node is unknown.
  [[nodiscard]] const std::vector<NodeInfo>& slots() const { return slots_; }
  [[nodiscard]] const NodeInfo& node(NodeId id) const { return slots_[id]; }
  [[nodiscard]] const NodeInfo* find_node(std::string_view name) const;
  template <class Visit>
  void for_each_node(Visit&& visit) const {
    for (const NodeInfo& info : slots_) {
      if (info.node) visit(info);
    }
  }
  // Calls visit(pod, node) for each bound or reserved pod on a known node.
  template <class Visit>
  void for_each_pod(Visit&& visit) const {
    for (const NodeInfo& info : slots_) {
      if (!info.node) continue;
      for (const Pod* pod : info.pods) visit(*pod, info);
    }
  }

  [[nodiscard]] const Placement* find_placed(std::string_view uid) const;
  [[nodiscard]] const Placements& placed() const { return placed_; }
  [[nodiscard]] const Placement* find_nominee(std::string_view uid) const;
  [[nodiscard]] const Placements& nominees() const { return nominees_; }

  // Objects of the other kinds; `ns` is empty for cluster-scoped ones. Visits go in order of name.
  template <class T>
  [[nodiscard]] Ptr<T> get(std::string_view ns, std::string_view name) const {
    const Ptr<T>* found = find_ptr<T>(find_object(typeid(T), ns, name));
    return found != nullptr ? *found : nullptr;
  }
  template <class T, class Visit>
  void for_each_in(std::string_view ns, Visit&& visit) const {
    const ByNamespace& all = objects_of(typeid(T));
    const auto found = all.find(ns);
    if (found == all.end()) return;
    for (const auto& [name, object] : found->second) visit(*find_ptr<T>(&object));
  }
  template <class T, class Visit>
  void for_each(Visit&& visit) const {
    for (const auto& [ns, by_name] : objects_of(typeid(T))) {
      for (const auto& [name, object] : by_name) visit(*find_ptr<T>(&object));
    }
  }

  // Returns the cluster's one index of type T. The first call makes it, and tells it of all that is already here.
  template <class T>
  T& index() {
    for (const auto& [type, index] : indexes_) {
      if (type == typeid(T)) return static_cast<T&>(*index);
    }
    return static_cast<T&>(add_index(typeid(T), std::make_unique<T>(*this)));
  }

  // Rises whenever an object other than a node or a pod changes. What a plugin has derived from such objects is good
  // while this stays the same.
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }
  // For an index whose own state has changed in a way that makes such derived data stale.
  void advance_epoch() { ++epoch_; }
  // The highest NodeInfo::load_version so far. A node whose pods change takes the next number.
  [[nodiscard]] std::uint64_t load_version() const { return load_version_; }
  // Lists the nodes whose Node object has changed.
  [[nodiscard]] const Journal& node_journal() const { return node_journal_; }
  // Lists those, and the nodes whose pods or nominees have changed.
  [[nodiscard]] const Journal& change_journal() const { return change_journal_; }

  // For an index that keeps data about nodes, such as their free volumes, which columns read. Runs `edit` as a change
  // to these nodes, so that shortlists and kept verdicts judge them again. Until `edit` runs, columns must give their
  // old values. `nodes` has no repeats. Not for use in a hook about a pod or node: that node is changing already.
  template <class Nodes, class Edit>
  void change_nodes(const Nodes& nodes, Edit&& edit) {
    for (const NodeId id : nodes) begin_change(slots_[id]);
    edit();
    for (const NodeId id : nodes) end_change(slots_[id]);
  }

  // Each returns the version that it replaced or removed, if any.
  NodePtr set_node(NodePtr node);
  NodePtr remove_node(std::string_view name);
  std::optional<Object> set_object(const Object& object);
  std::optional<Object> remove_object(const Object& object);
  Placement place(PodPtr pod, const std::string& node_name);
  Placement place(PodPtr pod, NodeId node);
  Placement unplace(std::string_view uid);
  Placement nominate(PodPtr pod, const std::string& node_name);
  Placement drop_nomination(std::string_view uid);

 private:
  using ByName = std::map<std::string, Object, std::less<>>;
  using ByNamespace = std::map<std::string, ByName, std::less<>>;

  [[nodiscard]] const ByNamespace& objects_of(std::type_index type) const;
  [[nodiscard]] const Object* find_object(std::type_index type, std::string_view ns, std::string_view name) const;
  ClusterIndex& add_index(std::type_index type, std::unique_ptr<ClusterIndex> index);
  NodeId slot_for(const std::string& name);
  void release_if_unused(NodeId id);
  NodePtr replace_node(NodeInfo& info, NodePtr node);
  void begin_change(NodeInfo& info);
  void end_change(const NodeInfo& info);
  template <class Hook, class... Args>
  void notify(Hook hook, const Args&... args);

  std::uint64_t seed_;
  std::uint64_t epoch_ = 1;
  std::uint64_t load_version_ = 0;
  std::size_t node_count_ = 0;
  std::vector<NodeInfo> slots_;
  std::vector<std::string> slot_names_;  // Also of the slots whose node is unknown.
  std::vector<NodeId> free_slots_;
  absl::flat_hash_map<std::string, NodeId, TextHash, std::equal_to<>> slot_by_name_;
  Placements placed_;
  Placements nominees_;
  std::map<std::type_index, ByNamespace> objects_;
  Journal node_journal_;
  Journal change_journal_;
  std::vector<std::pair<std::type_index, std::unique_ptr<ClusterIndex>>> indexes_;
};

}  // namespace berth
