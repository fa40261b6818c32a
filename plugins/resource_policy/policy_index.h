#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/resource_policy/policy_usage.h"

namespace berth {

// Keeps a PolicyUsage for each ResourcePolicy, and the time since which each of their pods has waited.
class PolicyIndex final : public ClusterIndex {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // A pod joined the policy, left it or changed.
    virtual void member_changed(const PolicyUsage& /*usage*/, const Pod& /*pod*/) {}
    // A policy came, went or changed its spec. Pointers to a PolicyUsage are no longer good.
    virtual void policies_changed() {}
    // A node came, went or may have changed its unit.
    virtual void nodes_changed() {}
    // A bound pod that no policy selects has a deletion cost of Berth's.
    virtual void stray_cost(const Pod& /*pod*/) {}
  };
  using Usages = absl::InlinedVector<PolicyUsage*, 2>;

  explicit PolicyIndex(const Cluster& cluster) : cluster_(cluster) {}

  // The listener is not owned, and must live as long as the cluster changes.
  void add_listener(Listener* listener) { listeners_.push_back(listener); }

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] bool empty() const { return usages_.empty(); }
  // Rises whenever a policy comes, goes or changes its spec.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }
  // The policies of the highest precedence among those that select the shape, in order of name.
  [[nodiscard]] Usages governing(const PodShape& shape) const;
  // The same, but quick for the shape that was asked about last. Each step of a pod's placement asks several times.
  [[nodiscard]] Usages governing(const Pod& pod) const;
  // Null unless exactly one policy governs the pod.
  [[nodiscard]] PolicyUsage* sole_policy(const Pod& pod) const;
  [[nodiscard]] const PolicyUsage* find(const std::string& ns, const std::string& name) const;
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const auto& [ns, usages] : usages_) {
      for (const auto& [name, usage] : usages) visit(std::as_const(*usage));
    }
  }

  // Notes a pod's first attempt. Its wait begins then, or when a former leader marked it as unschedulable.
  void begin_wait(const Pod& pod, Time now);
  void end_wait(const std::string& pod_uid) {
    if (!wait_starts_.empty()) wait_starts_.erase(pod_uid);
  }
  // `now` for a pod that has not been tried yet.
  [[nodiscard]] Time wait_start(const Pod& pod, Time now) const;

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override;
  void pod_removed(const Pod& pod, const NodeInfo& node) override;
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;
  void nominee_added(const Pod& pod, const NodeInfo& node) override;
  void nominee_removed(const Pod& pod, const NodeInfo& node) override;
  void object_changed(const Object* before, const Object* after) override;

 private:
  using ByName = std::map<std::string, std::unique_ptr<PolicyUsage>>;
  struct Answer {
    ShapePtr shape;
    std::uint64_t revision = 0;
    Usages usages;
  };

  std::unique_ptr<PolicyUsage> count_afresh(const Ptr<ResourcePolicy>& policy, std::vector<LabelSelector> overriding);
  void report_strays(const PolicyUsage& former) const;
  std::size_t zone_hash_of(const NodeInfo& node);
  template <class Edit>
  void edit_usages(const Pod& pod, Edit&& edit);

  const Cluster& cluster_;
  std::map<std::string, ByName> usages_;  // By namespace.
  std::vector<Listener*> listeners_;
  std::vector<bool> known_nodes_;         // Lags the cluster while this index is first being filled.
  std::vector<std::size_t> zone_hashes_;  // By NodeId; 0 until one is needed.
  std::uint64_t revision_ = 0;
  mutable Answer last_answer_;
  absl::flat_hash_map<std::string, Time> wait_starts_;  // By UID.
};

}  // namespace berth
