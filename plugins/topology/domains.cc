#include "plugins/topology/domains.h"

#include <algorithm>

#include "framework/model/matching.h"

namespace berth {

void Domains::update(const NodeInfo& node) {
  node_limit_ = std::max<std::size_t>(node_limit_, node.id + 1);
  if (key_.empty()) return;
  const std::string* value = node.node ? node.labels().find(key_) : nullptr;
  const DomainId before = of(node.id);
  if (before != kNoDomain && value != nullptr && *domains_[before].value == *value) return;
  if (before != kNoDomain) leave(node.id);
  if (value != nullptr) join(node.id, *value);
}

void Domains::count_node(DomainId id, NodeId node, std::int32_t nodes) {
  Domain& domain = domains_[id];
  const std::uint32_t before = std::exchange(domain.nodes, domain.nodes + nodes);
  domain.xor_of_nodes ^= node;
  sole_nodes_[id] = domain.nodes == 1 ? domain.xor_of_nodes : kNoNode;
  sole_node_count_ = sole_node_count_ + (domain.nodes == 1 ? 1 : 0) - (before == 1 ? 1 : 0);
  if (std::max(before, domain.nodes) == 2) ++revision_;
}

void Domains::leave(NodeId node) {
  const DomainId id = std::exchange(by_node_[node], kNoDomain);
  count_node(id, node, -1);
  if (domains_[id].nodes != 0) return;
  by_value_.erase(by_value_.find(*domains_[id].value));
  free_.push_back(id);
}

void Domains::join(NodeId node, const std::string& value) {
  const auto [entry, is_new] =
      by_value_.try_emplace(value, free_.empty() ? static_cast<DomainId>(domains_.size()) : free_.back());
  if (is_new && free_.empty()) domains_.emplace_back();
  if (is_new && !free_.empty()) free_.pop_back();
  sole_nodes_.resize(domains_.size());
  domains_[entry->second].value = &entry->first;
  count_node(entry->second, node, 1);
  if (node >= by_node_.size()) by_node_.resize(node + 1, kNoDomain);
  by_node_[node] = entry->second;
}

bool Scope::admits(const NodeInfo& node) const {
  return std::ranges::all_of(required_, [&](const auto& domains) { return domains->of(node.id) != kNoDomain; }) &&
         selects_node(rule_.node_selector, rule_.node_affinity, *node.node) &&
         (!rule_.tolerations || tolerates_hard_taints(*rule_.tolerations, *node.node));
}

void Scope::update(const NodeInfo& node) {
  if (node.id >= by_node_.size()) by_node_.resize(node.id + 1, kNoDomain);
  const DomainId after = node.node && admits(node) ? domains_->of(node.id) : kNoDomain;
  const DomainId before = std::exchange(by_node_[node.id], after);
  if (before != kNoDomain && --nodes_by_domain_[before] == 0) nodes_by_domain_.erase(before);
  if (after != kNoDomain) ++nodes_by_domain_[after];
}

}  // namespace berth
