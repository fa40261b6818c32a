#include "plugins/topology/domains.h"

#include <algorithm>

#include "framework/model/matching.h"

namespace berth {

void Domains::update(const NodeInfo& node) {
  const std::string* value = !node.node ? nullptr : key_.empty() ? &node.name() : node.labels().find(key_);
  const DomainId before = of(node.id);
  if (before != kNoDomain && value != nullptr && *domains_[before].value == *value) return;
  if (before != kNoDomain) leave(node.id);
  if (value != nullptr) join(node.id, *value);
}

void Domains::leave(NodeId node) {
  const DomainId id = std::exchange(by_node_[node], kNoDomain);
  Domain& domain = domains_[id];
  domain.xor_of_nodes ^= node;
  if (--domain.nodes == 1) {
    ++sole_nodes_;
    ++revision_;
  }
  if (domain.nodes != 0) return;
  --sole_nodes_;
  by_value_.erase(by_value_.find(*domain.value));
  free_.push_back(id);
}

void Domains::join(NodeId node, const std::string& value) {
  const auto [entry, is_new] =
      by_value_.try_emplace(value, free_.empty() ? static_cast<DomainId>(domains_.size()) : free_.back());
  if (is_new && free_.empty()) domains_.emplace_back();
  if (is_new && !free_.empty()) free_.pop_back();
  Domain& domain = domains_[entry->second];
  domain.value = &entry->first;
  domain.xor_of_nodes ^= node;
  if (++domain.nodes == 1) ++sole_nodes_;
  if (domain.nodes == 2) {
    --sole_nodes_;
    ++revision_;
  }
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
