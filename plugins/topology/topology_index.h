#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/support/recent_cache.h"
#include "framework/support/weak_table.h"
#include "plugins/topology/domain_counts.h"
#include "plugins/topology/selector_buckets.h"

namespace berth {

// Whether an affinity term selects pods of this shape.
bool term_selects(const Cluster& cluster, const PodAffinityTerm& term, const PodShape& shape);

// Keeps the counts that spread and affinity need up to date, for as long as someone holds them.
class TopologyIndex final : public ClusterIndex {
 public:
  // Pods that all of `terms` select. The terms' topology keys and weights play no part.
  struct PodFilter {
    std::vector<PodAffinityTerm> terms;
    bool skips_terminating = false;
  };
  struct Selected {
    PodFilter filter;
    std::shared_ptr<DomainCounts> counts;
  };

  // A term of placed pods, and where those pods are.
  enum class Role : std::uint8_t {
    kRequiredAffinity,
    kRequiredAntiAffinity,
    kPreferredAffinity,
    kPreferredAntiAffinity
  };
  struct Held {
    Role role = Role::kRequiredAffinity;
    PodAffinityTerm term;
    std::shared_ptr<DomainCounts> counts;
    std::size_t holders = 0;
  };

  explicit TopologyIndex(Cluster& cluster) : cluster_(cluster) {}

  std::shared_ptr<const Domains> domains(const std::string& key);
  // Namespace selectors are resolved now, so the result is good for this epoch.
  std::shared_ptr<const Selected> count(const std::string& key, PodFilter filter,
                                        const std::optional<NodeEligibility>& eligibility = std::nullopt);
  [[nodiscard]] bool matches(const PodFilter& filter, const PodShape& shape) const;
  // A new term advances the epoch. One that no pod holds any longer may be among them.
  [[nodiscard]] std::vector<std::shared_ptr<const Held>> terms_selecting(const PodShape& shape) const;

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override { tally(pod, node.id, 1); }
  void pod_removed(const Pod& pod, const NodeInfo& node) override { tally(pod, node.id, -1); }

 private:
  using NodesByValue = absl::flat_hash_map<std::string, absl::flat_hash_map<NodeId, std::int32_t>>;
  struct TermsOfShape {
    ShapePtr shape;
    std::vector<std::shared_ptr<Held>> terms;
  };

  void resolve_namespaces(PodAffinityTerm& term) const;
  [[nodiscard]] bool counts(const PodFilter& filter, const Pod& pod) const;
  void fill(Selected& selected);
  const NodesByValue& nodes_by_pod_label(const std::string& key);
  const std::vector<std::shared_ptr<Held>>& terms_of(const ShapePtr& shape);
  void tally(const Pod& pod, NodeId node, std::int32_t pods);

  Cluster& cluster_;
  std::uint64_t last_id_ = 0;
  WeakTable<Domains> domains_;
  WeakTable<Scope> scopes_;
  WeakTable<Selected> selected_;
  WeakTable<Held> held_;
  SelectorBuckets<Selected> selected_by_label_;
  SelectorBuckets<Held> held_by_label_;
  absl::flat_hash_set<std::shared_ptr<Held>> in_use_;
  RecentCache<const PodShape*, TermsOfShape> terms_by_shape_{1024};
  std::map<std::string, NodesByValue> pod_labels_;  // Only keys that selectors have used lately.
};

}  // namespace berth
