#include "simulation/controllers/node_lifecycle.h"

#include <algorithm>
#include <utility>

namespace berth::simulation {
namespace {

bool is_no_execute(const Taint& taint) { return taint.effect == TaintEffect::kNoExecute; }

}  // namespace

void NodeLifecycle::on_change(ObjectId id, const Record& before, const Record& after) {
  if (const Pod* pod = after.pod()) {
    const bool arrives_bound = !before.exists() && !pod->node_name.empty();
    if (!pod->finished && (arrives_bound || pod->terminating)) due_pods_.push_back(id);
  } else if (const Node* node = after.node()) {
    if (std::ranges::any_of(node->taints, is_no_execute) || !outage_of(after).empty()) due_nodes_.push_back(id);
  } else if (before.node() != nullptr) {
    deleted_nodes_.push_back(before.node()->name);
  }
}

void NodeLifecycle::forget_work() {
  due_pods_.clear();
  due_nodes_.clear();
  deleted_nodes_.clear();
}

void NodeLifecycle::reconcile() {
  for (const std::string& name : std::exchange(deleted_nodes_, {})) {
    for (const ObjectId pod : api_.index.pods_on(name)) due_pods_.push_back(pod);
  }
  // By name, so that the order of the nodes in a file changes nothing.
  std::vector<ObjectId> nodes = std::exchange(due_nodes_, {});
  std::erase_if(nodes, [&](ObjectId node) { return api_.store[node].node() == nullptr; });
  std::ranges::sort(nodes, {}, [&](ObjectId node) -> std::string_view { return api_.store[node].node()->name; });
  for (const ObjectId node : nodes) sync_node(node);
  for (const ObjectId id : std::exchange(due_pods_, {})) {
    const Pod* pod = api_.store[id].pod();
    if (pod == nullptr) continue;
    if (pod->terminating) {
      finish_terminating(id);
    } else if (!pod->node_name.empty() && !api_.store.get("Node", "", pod->node_name).exists()) {
      api_.remove_pod(id, RemovalCause::kMissingNode);
    }
  }
}

// No kubelet ends a pod on a node that is down. A StatefulSet waits for that, so there an operator is taken to step in.
void NodeLifecycle::finish_terminating(ObjectId id) {
  const Record& node = api_.store.get("Node", "", api_.store[id].pod()->node_name);
  if (node.exists() && !outage_of(node).empty()) {
    const auto* owner = api_.store[api_.store[id].owner].as<Workload>();
    if (owner == nullptr || owner->type != Workload::Type::kStatefulSet) return;
    api_.history.notices.add("",
                             "StatefulSets' pods on failed nodes are taken to be deleted by force; a real cluster "
                             "replaces them only then, or once the node is deleted or tainted out-of-service");
  }
  api_.delete_pod(id);
}

void NodeLifecycle::sync_node(ObjectId id) {
  const std::string outage(outage_of(api_.store[id]));
  if (!outage.empty()) {
    api_.edit_node(id, [&](Node& node) {
      for (const TaintEffect effect : {TaintEffect::kNoSchedule, TaintEffect::kNoExecute}) {
        const Taint taint{outage, "", effect};
        if (std::ranges::count(node.taints, taint) == 0) node.taints.push_back(taint);
      }
    });
  }
  const NodePtr node = std::get<NodePtr>(api_.store[id].object);
  for (const ObjectId pod : api_.index.pods_on(node->name)) evict_by_taint(pod, *node, !outage.empty());
}

void NodeLifecycle::evict_by_taint(ObjectId id, const Node& node, bool is_down) {
  const Record record = api_.store[id];
  const Pod* pod = record.pod();
  if (!is_active(pod)) return;
  // Their controllers give such pods a lasting toleration of outages.
  const bool is_tied = is_tied_to_node(*pod);
  const bool stays = std::ranges::all_of(node.taints, [&](const Taint& taint) {
    return !is_no_execute(taint) || facts_of(record).outlasts(taint) || (is_tied && is_condition_taint(taint));
  });
  if (!stays) return api_.remove_pod(id, is_down ? RemovalCause::kNodeFailure : RemovalCause::kTaint, is_down);
  if (!is_down || !pod->ready) return;
  api_.edit_pod(id, [](Pod& stranded) { stranded.ready = false; });
  if (!is_tied) {
    api_.history.losses.push_back({std::get<PodPtr>(record.object),
                                   "tolerates the failure of node " + node.name + " for ever, so nothing replaces it"});
  }
}

}  // namespace berth::simulation
