#pragma once

#include <string>
#include <vector>

#include "simulation/api/api_server.h"

namespace berth::simulation {

// What kubelets and the controllers around nodes do in time: terminating pods go, a node that is not ready is tainted,
// and pods leave nodes that are missing or whose NoExecute taints they do not tolerate for ever.
class NodeLifecycle final : public StoreListener {
 public:
  explicit NodeLifecycle(ApiServer& api) : api_(api) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  void reconcile();
  // For after a rollback to a settled state.
  void forget_work();

 private:
  void finish_terminating(ObjectId id);
  void sync_node(ObjectId id);
  void evict_by_taint(ObjectId id, const Node& node, bool is_down);

  ApiServer& api_;
  std::vector<ObjectId> due_pods_;
  std::vector<ObjectId> due_nodes_;
  std::vector<std::string> deleted_nodes_;
};

}  // namespace berth::simulation
