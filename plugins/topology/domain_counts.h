#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "framework/plugin/planner.h"
#include "plugins/topology/count_table.h"
#include "plugins/topology/domains.h"

namespace berth {

// How many pods of some kind each topology domain has. The TopologyIndex decides which pods count, and keeps this
// current.
class DomainCounts {
 public:
  // The pods that a trial has added to each domain, or taken from it.
  using Deltas = absl::flat_hash_map<DomainId, std::int32_t>;

  // `id` is never reused. Without a scope, every node that has the key counts.
  DomainCounts(std::uint64_t id, std::shared_ptr<const Domains> domains, std::shared_ptr<const Scope> scope)
      : id_(id), domains_(std::move(domains)), scope_(std::move(scope)) {}

  // Counts a pod on each of these nodes, far more quickly than add() would. Only for counts that are new.
  void start_with(std::span<const NodeId> nodes);
  void add(NodeId node, std::int32_t pods);
  // Call this for every matching pod, including the terminating ones that are not counted.
  void note_priority(std::int32_t priority) { lowest_priority_ = std::min(lowest_priority_, priority); }
  // False if no such pod has ever had a lower priority, so that a preemptor's victims cannot change the counts.
  [[nodiscard]] bool may_concern_pods_below(std::int32_t priority) const { return lowest_priority_ < priority; }

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const Domains& domains() const { return *domains_; }
  [[nodiscard]] bool covers(NodeId node) const { return counted_domain(node) != kNoDomain; }
  [[nodiscard]] std::int64_t total() const { return total_; }
  [[nodiscard]] std::int32_t in(DomainId domain) const { return counts_.in(domain); }
  [[nodiscard]] std::int32_t in(DomainId domain, const Deltas& deltas) const {
    const auto found = deltas.empty() ? deltas.end() : deltas.find(domain);
    return in(domain) + (found != deltas.end() ? found->second : 0);
  }
  // How many domains have eligible nodes, and the lowest count among those domains. Both need a scope.
  [[nodiscard]] std::size_t domain_count() const { return scope_->domain_count(); }
  [[nodiscard]] std::int32_t minimum(const Deltas& deltas) const;

  // Groups nodes so that all nodes of a group see the same count. The column holds on to `owner`, the object whose
  // existence makes the TopologyIndex keep these counts current. The plan must depend on the index's revision().
  void plan(Planner& planner, const std::shared_ptr<const void>& owner) const;

 private:
  [[nodiscard]] DomainId counted_domain(NodeId node) const {
    return scope_ ? scope_->domain_of(node) : domains_->of(node);
  }

  std::uint64_t id_;
  std::shared_ptr<const Domains> domains_;
  std::shared_ptr<const Scope> scope_;
  CountTable counts_;
  std::map<std::int32_t, std::size_t> domains_by_count_;  // Kept with a scope only.
  std::int64_t total_ = 0;
  std::int32_t lowest_priority_ = std::numeric_limits<std::int32_t>::max();
  Journal journal_{1024};
};

// Nodes that are alone in their domains share one group, so that a hostname key does not make a group of each node.
void group_by_domain(const std::shared_ptr<const Domains>& domains, Planner& planner);

}  // namespace berth
