#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "framework/cluster/node_info.h"

namespace berth {

using DomainId = std::int32_t;
inline constexpr DomainId kNoDomain = -1;

// Gives a small number to each topology domain of one key, that is, to each value that nodes have for that label. With
// an empty key, each node is a domain of its own, whose number is the node's.
class Domains {
 public:
  explicit Domains(std::string key) : key_(std::move(key)) {}

  // For a node that has come, gone or changed.
  void update(const NodeInfo& node);

  [[nodiscard]] const std::string& key() const { return key_; }
  // Above every domain's ID.
  [[nodiscard]] std::size_t id_limit() const { return key_.empty() ? node_limit_ : domains_.size(); }
  // kNoDomain if the node lacks the label.
  [[nodiscard]] DomainId of(NodeId node) const {
    if (key_.empty()) return static_cast<DomainId>(node);
    return node < by_node_.size() ? by_node_[node] : kNoDomain;
  }
  // The domain's only node, or kNoNode if it has several.
  [[nodiscard]] NodeId sole_node(DomainId domain) const {
    return key_.empty() ? static_cast<NodeId>(domain) : sole_nodes_[domain];
  }
  [[nodiscard]] bool has_sole_nodes() const { return key_.empty() || sole_node_count_ != 0; }
  // Rises when a domain goes from one node to several, or back.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }

 private:
  struct Domain {
    const std::string* value = nullptr;
    std::uint32_t nodes = 0;
    NodeId xor_of_nodes = 0;  // Equals the node's ID when only one is left.
  };

  void leave(NodeId node);
  void join(NodeId node, const std::string& value);
  void count_node(DomainId id, NodeId node, std::int32_t nodes);

  std::string key_;
  std::vector<DomainId> by_node_;
  std::vector<Domain> domains_;
  std::vector<NodeId> sole_nodes_;  // Goes with domains_. It is read far more often, so it is kept compact.
  std::vector<DomainId> free_;
  std::unordered_map<std::string, DomainId> by_value_;
  std::size_t sole_node_count_ = 0;
  std::size_t node_limit_ = 0;  // Above the ID of every node so far.
  std::uint64_t revision_ = 0;
};

// Which nodes' pods a spread constraint counts.
struct NodeEligibility {
  std::vector<std::string> required_keys;
  Labels node_selector;
  std::optional<NodeSelector> node_affinity;
  std::optional<std::vector<Toleration>> tolerations;  // Absent: taints are ignored.
};

// The nodes that one NodeEligibility admits, and the domains that they are in.
class Scope {
 public:
  // `required` are the domains of the rule's required keys.
  Scope(std::shared_ptr<const Domains> domains, NodeEligibility rule,
        std::vector<std::shared_ptr<const Domains>> required)
      : domains_(std::move(domains)), rule_(std::move(rule)), required_(std::move(required)) {}

  // Call this after Domains::update for the same node.
  void update(const NodeInfo& node);

  // kNoDomain if the node is not admitted.
  [[nodiscard]] DomainId domain_of(NodeId node) const { return node < by_node_.size() ? by_node_[node] : kNoDomain; }
  [[nodiscard]] std::size_t domain_count() const { return nodes_by_domain_.size(); }

 private:
  [[nodiscard]] bool admits(const NodeInfo& node) const;

  std::shared_ptr<const Domains> domains_;
  NodeEligibility rule_;
  std::vector<std::shared_ptr<const Domains>> required_;
  std::vector<DomainId> by_node_;
  absl::flat_hash_map<DomainId, std::uint32_t> nodes_by_domain_;
};

}  // namespace berth
