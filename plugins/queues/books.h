#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/room.h"
#include "plugins/queues/membership.h"
#include "plugins/queues/usage.h"

namespace berth::queues {

// One tree of queues, with what its pods take and ask for and the shares that follow. QueueIndex makes new books when a
// queue changes, and tells them of all else.
//
// Usage follows the view at once, drafts included. Demand follows only the cluster's own changes, so shares stand
// still while the scheduler decides.
class Books {
 public:
  struct Placed {
    const Pod* pod = nullptr;  // Null once its Node has been deleted.
    NodeId node = kNoNode;
    QueueId leaf = kOutside;
    Charge charge;
    bool is_leaving = false;
  };
  // The least important first.
  struct ByEvictionOrder {
    bool operator()(const Pod* a, const Pod* b) const;
  };
  using Pods = std::set<const Pod*, ByEvictionOrder>;

  // All three must outlive it.
  Books(Handle& handle, const Tree& tree, const Membership& membership);
  Books(const Books&) = delete;
  Books& operator=(const Books&) = delete;

  // A pod is charged in the pools of `node` or, without one, in those that it could go to.
  [[nodiscard]] Charge charge_of(const Pod& pod, const NodeInfo* node) const;
  [[nodiscard]] Charge charge_on(const Labels& node_labels, const Resources& taken) const;
  // Only in the pools that the pod must go to.
  [[nodiscard]] Charge least_charge(const PodShape& shape, const Resources& taken) const;
  // Whether the pod's profile has the plugin.
  [[nodiscard]] bool governs(const Pod& pod) const;

  void place(const Pod& pod, const NodeInfo& node);
  void replace(const Pod& before, const Pod& after);
  void unplace(const std::string& uid);
  // Its Node has been deleted. It still counts against limits.
  void strand(const std::string& uid);
  void nominate(const Pod& pod, const NodeInfo& node);
  void drop_nomination(const std::string& uid);
  // Returns whether the pod has just been seen on its node.
  bool follow_demand(const PodPtr& pod, bool deleted);
  void claim_arrived(const std::string& ns) { namespaces_with_new_claims_.insert(ns); }
  void capacity_changed() { capacity_is_stale_ = true; }
  void set_past_usage(std::span<const double> by_queue);
  void lower_ceiling(QueueId leaf, DimensionId dimension, std::int64_t amount) {
    usage_.lower_ceiling(leaf, dimension, amount);
    ++revision_;
  }
  void lift_ceilings(QueueId leaf) {
    usage_.lift_ceilings(leaf);
    ++revision_;
  }
  // Brings capacity and shares up to date.
  void refresh();
  // The leaves whose rank() may have changed since the last call.
  [[nodiscard]] std::vector<QueueId> take_changed_leaves();

  [[nodiscard]] const Tree& tree() const { return tree_; }
  [[nodiscard]] const Membership& membership() const { return membership_; }
  [[nodiscard]] const Usage& usage() const { return usage_; }
  // Without the pod's own nomination.
  [[nodiscard]] Usage usage_beside(const Pod& pod) const;
  [[nodiscard]] const Table<Share>& shares() const { return shares_; }
  [[nodiscard]] std::int64_t capacity(DimensionId dimension) const { return capacity_[dimension]; }
  [[nodiscard]] double weight(QueueId queue) const { return weights_[queue]; }
  // Below 1 while the leaf is below its share.
  [[nodiscard]] double rank(QueueId leaf) const;
  // Of the queue's pods, whether they run or wait.
  [[nodiscard]] std::int64_t demand(QueueId queue, DimensionId dimension) const { return demand_.at(queue, dimension); }
  [[nodiscard]] std::int64_t waiting_pods(QueueId queue) const { return waiting_[queue]; }
  [[nodiscard]] std::int64_t waiting_amount(QueueId queue, DimensionId dimension) const {
    return waiting_amounts_.at(queue, dimension);
  }
  // Whether the pods of the queue or of an ancestor, running and waiting, together ask for more than its limit.
  [[nodiscard]] bool asks_beyond_limit(QueueId queue) const;
  [[nodiscard]] bool some_ask_beyond_limit() const { return limits_asked_beyond_ != 0; }
  // kOutside unless the pod is unbound and has no gate.
  [[nodiscard]] QueueId leaf_of_waiting(const std::string& uid) const;
  [[nodiscard]] const Placed* find_placed(const std::string& uid) const;
  [[nodiscard]] bool has_nominees_in(QueueId leaf) const { return pods_[leaf].nominees != 0; }
  [[nodiscard]] const Pods& staying_in(QueueId leaf) const { return pods_[leaf].staying; }
  [[nodiscard]] const Pods& leaving_in(QueueId leaf) const { return pods_[leaf].leaving; }
  // An area is the nodes that are in the same pools. Each is given by the labels of one of them.
  [[nodiscard]] const std::vector<Labels>& areas() const { return areas_; }
  [[nodiscard]] std::uint32_t area_of(NodeId node) const { return area_by_node_[node]; }
  // Rises when anything changes that is on the node.
  [[nodiscard]] std::uint64_t version_of(const NodeInfo& node) const {
    return node.version + (node.id < own_versions_.size() ? own_versions_[node.id] : 0);
  }
  // Rises with every change to usage, demand or shares.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }
  // Rises when a claim that has failed may work for another cause than that a pod has gone.
  [[nodiscard]] std::uint64_t openings() const { return openings_; }

 private:
  struct Demand {
    PodPtr pending;  // Null if the pod is bound.
    QueueId leaf = kOutside;
    Charge charge;
  };
  struct Nominee {
    QueueId leaf = kOutside;
    Charge charge;
  };
  struct LeafPods {
    Pods staying;
    Pods leaving;
    std::size_t nominees = 0;
  };

  template <class Counts>
  [[nodiscard]] Charge charge_where(const Resources& taken, Counts&& counts) const;
  void add_usage(QueueId leaf, const Charge& charge, Usage::Times times);
  void add_demand(const Demand& demand, int times);
  void mark_changed(QueueId leaf);
  [[nodiscard]] bool stands_for_moved_pod(const Pod& nominee) const;
  void recount_copy_of(const std::string& uid);
  Pods& list_of(const Placed& placed);
  void measure_capacity();

  Handle& handle_;
  const Cluster& cluster_;
  const Room& room_;
  const Tree& tree_;
  const Membership& membership_;
  mutable absl::flat_hash_map<const Profile*, bool> governed_;

  std::vector<std::int64_t> capacity_;
  std::vector<Labels> areas_;
  std::vector<std::uint32_t> area_by_node_;
  std::vector<double> weights_;
  Table<Share> shares_;
  Usage usage_;
  Table<std::int64_t> demand_;
  Table<std::int64_t> waiting_amounts_;
  std::vector<std::int64_t> waiting_;
  std::int64_t limits_asked_beyond_ = 0;
  std::vector<LeafPods> pods_;
  std::vector<std::uint64_t> own_versions_;
  // By UID.
  absl::flat_hash_map<std::string, Placed> placed_;
  absl::flat_hash_map<std::string, Nominee> nominees_;
  absl::flat_hash_map<std::string, Demand> demands_;
  absl::flat_hash_map<std::string, absl::flat_hash_set<std::string>> pending_with_claims_;  // By namespace.
  absl::flat_hash_set<std::string> namespaces_with_new_claims_;

  std::size_t unmeasured_claims_ = 0;
  bool capacity_is_stale_ = true;
  bool shares_are_stale_ = true;
  std::vector<QueueId> changed_leaves_;
  std::vector<bool> is_changed_;
  std::uint64_t revision_ = 0;
  std::uint64_t openings_ = 0;
};

}  // namespace berth::queues
