#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/config/settings.h"

namespace berth::packing {

// Which nodes are worth removing, for Consolidation and for `capacity --removable`. Get it with Cluster::index.
class RemovalRules final : public ClusterIndex {
 public:
  using IsLeaving = std::function<bool(const NodeInfo&)>;

  explicit RemovalRules(const Cluster& cluster) : cluster_(cluster) {}

  void read(const Settings& args);

  // From the node's label, or else by its instance type. A label that is no number gives none.
  [[nodiscard]] std::optional<double> price_of(const Node& node) const;
  // All nodes: the dearest first, and of these the emptiest.
  [[nodiscard]] std::vector<const NodeInfo*> in_order() const;
  // Says so if, without the node, those in use could not make up for the loss of some zone. It compares sums.
  [[nodiscard]] std::string lack_of_reserve(const NodeInfo& node, const IsLeaving& is_leaving) const;

 private:
  const Cluster& cluster_;
  std::string price_label_ = "berth.scheduling/price";
  std::map<std::string, double, std::less<>> prices_;
  std::string zone_label_;  // Empty: no room is kept.
};

}  // namespace berth::packing
