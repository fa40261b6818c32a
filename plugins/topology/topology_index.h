#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/support/recent_cache.h"
#include "framework/support/weak_table.h"
#include "plugins/topology/domain_counts.h"
#include "plugins/topology/label_index.h"
#include "plugins/topology/owned_terms.h"
#include "plugins/topology/term_index.h"

namespace berth {

// Keeps the counts of pods by topology domain that spread and affinity need. Each count follows the cluster for as long
// as someone holds a pointer to it.
class TopologyIndex final : public ClusterIndex {
 public:
  // Pods that all of `terms` select. The terms' topology keys and weights play no part.
  struct PodFilter {
    std::vector<PodAffinityTerm> terms;
    bool skips_terminating = false;

    bool operator==(const PodFilter&) const = default;
  };
  struct Selected {
    PodFilter filter;
    std::shared_ptr<DomainCounts> counts;
  };

  struct Selecting {
    std::shared_ptr<const OwnedTerms> owned;
    OwnedTerms::Effect effect;
  };

  explicit TopologyIndex(Cluster& cluster) : cluster_(cluster) {}

  std::shared_ptr<const Domains> domains(const std::string& key);
  // Namespace selectors are resolved now, so the result is good until revision() rises.
  std::shared_ptr<const Selected> count(const std::string& key, PodFilter filter,
                                        const std::optional<NodeEligibility>& eligibility = std::nullopt);
  [[nodiscard]] bool matches(const PodFilter& filter, const PodShape& shape) const;
  // The terms of placed pods that have an effect on this shape, until revision() rises. Some may have no owner left.
  [[nodiscard]] std::vector<Selecting> terms_selecting(const PodShape& shape) const;
  // The shape's own terms, as they are counted once it is placed. Good until the next call.
  const std::vector<std::shared_ptr<OwnedTerms>>& terms_of(const ShapePtr& shape);
  [[nodiscard]] OwnedTerms::Effect effect_on(const OwnedTerms& owned, const PodShape& shape) const {
    return owned.effect_on(cluster_, shape, namespaces_revision_);
  }
  // Rises when the namespaces' labels change, when a term gets its first owner, when one becomes or stops being lone,
  // and when a key gets its first domain of a single node.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }

  void node_changed(const NodeInfo& info, const Node* before) override;
  void object_changed(const Object* before, const Object* after) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override { tally(pod, node.id, 1); }
  void pod_removed(const Pod& pod, const NodeInfo& node) override { tally(pod, node.id, -1); }
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;

 private:
  struct TermsOfShape {
    ShapePtr shape;
    std::vector<std::shared_ptr<OwnedTerms>> terms;
  };

  void resolve_namespaces(PodAffinityTerm& term) const;
  void tally_selected(const Selected& selected, const Pod& pod, NodeId node, std::int32_t pods) const;
  void fill(Selected& selected);
  void tally(const Pod& pod, NodeId node, std::int32_t pods);
  void tally_terms(const std::shared_ptr<OwnedTerms>& owned, const Pod& pod, NodeId node, std::int32_t pods);
  void revise();

  Cluster& cluster_;
  std::uint64_t last_id_ = 0;
  std::uint64_t revision_ = 0;
  std::uint64_t namespaces_revision_ = 0;
  WeakTable<Domains> domains_;
  WeakTable<Scope> scopes_;
  WeakTable<Selected> selected_;
  WeakTable<OwnedTerms> owned_;
  TermIndex<Selected> selected_by_label_;
  TermIndex<OwnedTerms> owned_by_label_;
  absl::flat_hash_set<std::shared_ptr<OwnedTerms>> in_use_;
  RecentCache<const PodShape*, TermsOfShape> terms_by_shape_{1024};
  LabelIndex labels_{cluster_};
};

}  // namespace berth
