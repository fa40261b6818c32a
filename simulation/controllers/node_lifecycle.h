#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

#include "simulation/api/api_server.h"

namespace berth::simulation {

// What kubelets and the controllers around nodes do in time: terminating pods go, a node that is not ready is tainted,
// and pods leave nodes that are missing or whose NoExecute taints they do not tolerate for ever. Where too many
// nodes are down at once, the NoExecute taint is withheld, as a real cluster suspects its own network.
class NodeLifecycle final : public StoreListener {
 public:
  explicit NodeLifecycle(ApiServer& api) : api_(api) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  void reconcile();
  // For after a rollback to a settled state.
  void forget_work();

 private:
  struct Health {
    std::int64_t nodes = 0;
    std::int64_t down = 0;
  };

  void count_node(const Record& node, std::int64_t sign);
  // Empty if the node, which is down, gets its NoExecute taint.
  std::string why_pods_stay_on(const Node& node);
  void strand_pods_on(const Node& node, const std::string& why);
  void finish_terminating(ObjectId id);
  void sync_node(ObjectId id);
  void evict_by_taint(ObjectId id, const Node& node, bool is_down);

  ApiServer& api_;
  Health cluster_;
  absl::flat_hash_map<std::size_t, Health> zones_;  // By a hash of region and zone.
  std::vector<ObjectId> due_pods_;
  std::vector<ObjectId> due_nodes_;
  std::vector<std::string> deleted_nodes_;
};

}  // namespace berth::simulation
