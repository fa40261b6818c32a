#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/model/selector_index.h"
#include "framework/support/weak_table.h"
#include "plugins/resource_policy/pods_by_label.h"
#include "plugins/resource_policy/policy_usage.h"

namespace berth {

// Why no placeholder asks for a waiting pod's node.
enum class Unrequested : std::uint8_t { kNo, kNoNamespace, kRefused, kNoLikeness };

// Keeps a PolicyUsage for each policy, and what is known of each of their pods that waits.
class PolicyIndex final : public ClusterIndex {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // A pod joined the policy, left it or changed, or the controller of some of its pods changed.
    virtual void members_changed(const PolicyUsage& /*usage*/) {}
    // Some of the policy's pods may be of a revision that a newer one replaces.
    virtual void rollout_began(const PolicyUsage& /*usage*/) {}
    // A policy came, went, or changed its spec or its namespaces. Pointers to a PolicyUsage are no longer good.
    virtual void policies_changed() {}
    // The devices of some of a policy's pods count otherwise than before.
    virtual void devices_recounted() {}
    // A node came, went or may have changed its unit.
    virtual void nodes_changed() {}
    // A bound pod that no policy selects has a deletion cost of Berth's.
    virtual void stray_cost(const Pod& /*pod*/) {}
  };
  using Usages = PolicyUsages;

  explicit PolicyIndex(Cluster& cluster);

  // The listener is not owned, and must live as long as the cluster changes.
  void add_listener(Listener* listener) { listeners_.push_back(listener); }

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] const Revisions& revisions() const { return revisions_; }
  [[nodiscard]] bool empty() const { return usages_.empty(); }
  [[nodiscard]] std::size_t size() const { return usages_.size(); }
  // Rises whenever Listener::policies_changed is called.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }
  // The policies that rank highest among those that select the pod, in order of name.
  [[nodiscard]] Usages governing(const PodShape& shape) const;
  [[nodiscard]] Usages governing(const Pod& pod) const { return governing(*pod.shape); }
  [[nodiscard]] bool governs(const PolicyUsage& usage, const PodShape& shape) const;
  // Null unless exactly one policy governs the pod.
  [[nodiscard]] PolicyUsage* sole_policy(const Pod& pod) const;
  // `ns` is empty for a cluster-wide policy.
  [[nodiscard]] const PolicyUsage* find(const std::string& ns, const std::string& name) const;
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const auto& [name, usage] : usages_) visit(std::as_const(*usage));
  }

  // Notes a pod's first attempt. Its wait begins then, or when a former leader marked it as unschedulable.
  void begin_wait(const Pod& pod, Time now);
  void end_wait(const std::string& pod_uid) { waits_.erase(pod_uid); }
  // `now` for a pod that has not been tried yet.
  [[nodiscard]] Time wait_start(const Pod& pod, Time now) const;
  [[nodiscard]] Unrequested unrequested(const Pod& pod) const;
  // True if that is news.
  bool set_unrequested(const Pod& pod, Unrequested why, Time now);

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override;
  void pod_removed(const Pod& pod, const NodeInfo& node) override;
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;
  void nominee_added(const Pod& pod, const NodeInfo& node) override { add_guest(pod, {node.node, true}); }
  void nominee_removed(const Pod& pod, const NodeInfo& /*node*/) override { remove_guest(pod); }
  void before_node_removed(const NodeInfo& node) override;
  void pod_left_unknown_node(const Pod& pod) override;
  void object_changed(const Object* before, const Object* after) override;

  bool is_simulated = false;  // Nobody reads a status, and there is no autoscaler.

 private:
  using Entry = PodsByLabel::Entry;
  struct Wait {
    Time start{};
    Unrequested unrequested = Unrequested::kNo;
  };

  [[nodiscard]] Usages select_policies(const PodShape& shape) const;
  Entry& entry_for(const Pod& pod);
  void add_guest(const Pod& pod, const Guest& guest);
  void remove_guest(const Pod& pod);
  void tell_of(const Entry& entry, const Pod& pod) const;
  void tell_of_rollout(const Entry& entry) const;
  // Moves the pods to the policies that govern them now.
  void govern_anew(const std::vector<Entry*>& entries);
  void list_pods();
  std::shared_ptr<const NodeUnits> node_units_for(const PolicySpec& spec);
  void policy_changed(const Ptr<ResourcePolicy>& policy, bool exists);
  void namespace_changed(const std::string& name);
  void controller_changed(const std::string& ns, const std::string& name, bool may_be_superseded = false) const;
  void raise_revision();

  const Cluster& cluster_;
  Room& room_;
  std::map<std::pair<std::string, std::string>, std::unique_ptr<PolicyUsage>> usages_;  // By namespace and name.
  SelectorIndex<PolicyUsage*> policies_;
  PodsByLabel pods_;  // Empty while there is no policy.
  std::map<std::string, std::pair<PodPtr, NodePtr>>
      stranded_;  // Pods on deleted nodes, both as they last were, by UID.
  Revisions revisions_;
  WeakTable<NodeUnits> node_units_;  // By their selectors.
  std::vector<Listener*> listeners_;
  std::vector<bool> known_nodes_;  // Lags the cluster while this index is first being filled.
  std::uint64_t revision_ = 0;
  absl::flat_hash_map<std::string, Wait> waits_;  // By UID.
};

}  // namespace berth
