#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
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
  [[nodiscard]] bool has_price_label(const Node& node) const { return node.labels.contains(price_label_); }
  // Says so if a claimed PersistentVolume is on the node alone, even if no pod uses it now.
  [[nodiscard]] std::string data_on(const Node& node) const;
  // All nodes: the dearest first, of these those with the fewest pods to evict, and then the emptiest.
  [[nodiscard]] std::vector<const NodeInfo*> in_order() const;
  // Says so if, without the node, those in use could not make up for the loss of some zone. It compares sums, and
  // leaves out nodes with taints that this one lacks.
  [[nodiscard]] std::string lack_of_reserve(const NodeInfo& node, const IsLeaving& is_leaving) const;

  void object_changed(const Object* before, const Object* after) override;

  bool is_being_tried = false;  // `capacity --removable` is draining nodes, and Consolidation rests meanwhile.

 private:
  const Cluster& cluster_;
  std::string price_label_ = "berth.scheduling/price";
  std::map<std::string, double, std::less<>> prices_;
  std::string zone_label_;  // Empty: no room is kept.
  std::set<std::pair<std::string, std::string>>
      local_volumes_;  // A hostname, and a claimed volume that is there alone.
};

}  // namespace berth::packing
