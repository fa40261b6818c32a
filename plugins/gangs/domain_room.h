#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/room.h"
#include "framework/profile/profile.h"
#include "framework/support/recent_cache.h"

namespace berth::gangs {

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

// By NodeId, whether a pod's node affinity and tolerations let it onto the node.
using OpenNodes = std::vector<bool>;
// Whether the node's labels, taints and cordon let such a pod in.
[[nodiscard]] bool is_open_to(const Profile& profile, const PodShape& shape, const Node& node);

// How many pods with these needs the node's free room would take.
[[nodiscard]] std::int64_t pods_that_fit(const Room& room, const NodeInfo& node, const Resources& needs,
                                         const IsGone& is_gone = nullptr);

// How many like pods each node and domain could take, by their needs and the nodes that are open to them. Filters may
// allow fewer, so this only orders domains and rules out hopeless ones.
class DomainRoom {
 public:
  // Which of a node's pods are taken to be gone.
  struct Without {
    enum class Pods : std::uint8_t { kNone, kOfLowerPriority, kAllThatEnd };

    Pods pods = Pods::kNone;
    std::int32_t priority = 0;
  };

  DomainRoom(const Cluster& cluster, const Room& room, std::shared_ptr<const TopologyLevel> level,
             std::shared_ptr<const OpenNodes> open, Resources needs, Without without);

  // Follows the pods that have come and gone. The nodes must be the same as before.
  void refresh();
  [[nodiscard]] std::int64_t on_node(NodeId node) const { return by_node_[node]; }
  [[nodiscard]] std::int64_t in_domain(std::uint32_t domain) const { return by_domain_[domain]; }

 private:
  void recount(NodeId id);

  const Cluster& cluster_;
  const Room& room_;
  std::shared_ptr<const TopologyLevel> level_;
  std::shared_ptr<const OpenNodes> open_;
  Resources needs_;
  Without without_;
  IsGone is_gone_;
  Journal::Position position_ = 0;
  std::optional<std::uint64_t> stock_revision_;
  std::vector<std::int32_t> by_node_;
  std::vector<std::int64_t> by_domain_;
};

// Keeps recent levels and counts, so that a gang costs a pass over the domains and not over the nodes.
class DomainCache {
 public:
  explicit DomainCache(Cluster& cluster) : cluster_(cluster), room_(cluster.index<Room>()) {}

  // The results are good until a Node changes; the counts, until a pod does.
  std::shared_ptr<const TopologyLevel> level(std::span<const std::string> labels,
                                             std::span<const std::string> required);
  std::shared_ptr<const OpenNodes> open_to(const Profile& profile, const PodShape& shape);
  std::shared_ptr<const DomainRoom> room(const std::shared_ptr<const TopologyLevel>& level,
                                         const std::shared_ptr<const OpenNodes>& open, const Resources& needs,
                                         DomainRoom::Without without);
  // What a pending pod needs of the resources that can be counted. One that no node offers may be an extender's.
  Resources needs_of(const Pod& pod);

 private:
  struct Known {
    RecentCache<std::string, std::shared_ptr<const TopologyLevel>> levels{16};
    RecentCache<std::string, std::shared_ptr<const OpenNodes>> open_nodes{512};
    RecentCache<std::string, std::shared_ptr<DomainRoom>> rooms{512};
    RecentCache<std::string, std::optional<bool>> is_offered{64};
  };

  Known& known();

  const Cluster& cluster_;
  const Room& room_;
  Journal::Position nodes_seen_ = 0;
  Known known_;
};

}  // namespace berth::gangs
