#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/support/recent_cache.h"

namespace berth::gangs {

// Whether the pod is there for as long as its node, as those of DaemonSets and static pods are.
[[nodiscard]] bool stays_with_node(const Pod& pod);

// The nodes divided by one topology label. Two racks of one name in different blocks are different domains.
class TopologyLevel {
 public:
  static constexpr std::uint32_t kNoDomain = -1;

  struct Domain {
    std::string value;  // Of the level's own label.
    std::vector<NodeId> nodes;
  };

  // `labels` are the level's own and then all wider ones; with none, all nodes are one domain. A node must have the
  // first label and, if `required` is not empty, one of those.
  TopologyLevel(const Cluster& cluster, std::span<const std::string> labels, std::span<const std::string> required);

  [[nodiscard]] const std::vector<Domain>& domains() const { return domains_; }
  [[nodiscard]] std::uint32_t domain_of(NodeId node) const {
    return node < domain_of_.size() ? domain_of_[node] : kNoDomain;
  }

 private:
  std::vector<Domain> domains_;  // In order of their labels' values.
  std::vector<std::uint32_t> domain_of_;
};

// How many pods with the same requests each node and domain could take, by resources alone. Filters may allow fewer,
// so this only orders domains and rules out hopeless ones.
class DomainRoom {
 public:
  // Which of a node's pods are taken to be gone.
  struct Without {
    enum class Pods : std::uint8_t { kNone, kOfLowerPriority, kAllThatEnd };

    Pods pods = Pods::kNone;
    std::int32_t priority = 0;
  };

  DomainRoom(const Cluster& cluster, std::shared_ptr<const TopologyLevel> level, const Resources& requests,
             Without without);

  // Follows the pods that have come and gone. The nodes must be the same as before.
  void refresh();
  [[nodiscard]] std::int64_t on_node(NodeId node) const { return by_node_[node]; }
  [[nodiscard]] std::int64_t in_domain(std::uint32_t domain) const { return by_domain_[domain]; }

 private:
  void recount(NodeId id);

  const Cluster& cluster_;
  std::shared_ptr<const TopologyLevel> level_;
  Resources requests_;
  Without without_;
  Journal::Position position_;
  std::vector<std::int64_t> by_node_;
  std::vector<std::int64_t> by_domain_;
};

// Keeps recent levels and counts, so that a gang costs a pass over the domains and not over the nodes.
class DomainCache {
 public:
  explicit DomainCache(const Cluster& cluster) : cluster_(cluster) {}

  // The results are good until a Node changes; the counts, until a pod does.
  std::shared_ptr<const TopologyLevel> level(std::span<const std::string> labels,
                                             std::span<const std::string> required);
  std::shared_ptr<const DomainRoom> room(const std::shared_ptr<const TopologyLevel>& level, const Resources& requests,
                                         DomainRoom::Without without);

 private:
  const Cluster& cluster_;
  Journal::Position nodes_seen_ = 0;
  RecentCache<std::string, std::shared_ptr<const TopologyLevel>> levels_{16};
  RecentCache<std::string, std::shared_ptr<DomainRoom>> rooms_{64};
};

}  // namespace berth::gangs
