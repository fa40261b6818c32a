#include "simulation/controllers/node_lifecycle.h"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace berth::simulation {
namespace {

bool is_no_execute(const Taint& taint) { return taint.effect == TaintEffect::kNoExecute; }

std::size_t zone_of(const Node& node) {
  const auto value = [&](std::string_view label, std::string_view older) {
    const std::string* found = node.labels.contains(older) ? node.labels.find(older) : node.labels.find(label);
    return found != nullptr ? std::string_view(*found) : "";
  };
  return absl::HashOf(value("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
                      value("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"));
}

}  // namespace

void NodeLifecycle::count_node(const Record& node, std::int64_t sign) {
  if (node.node() == nullptr || node.node()->labels.contains("node.kubernetes.io/exclude-disruption")) return;
  for (Health* health : {&cluster_, &zones_[zone_of(*node.node())]}) {
    health->nodes += sign;
    health->down += outage_of(node).empty() ? 0 : sign;
  }
}

std::string NodeLifecycle::why_pods_stay_on(const Node& node) {
  constexpr std::int64_t kLargestSmallZone = 50;
  if (cluster_.down != 0 && cluster_.down == cluster_.nodes) return "every node is down";
  const auto [nodes, down] = zones_[zone_of(node)];
  if (down < 3 || down == nodes || 100 * down < 55 * nodes) return "";
  if (nodes <= kLargestSmallZone) return fmt::format("{} of its zone's {} nodes are down", down, nodes);
  api_.history.notices.add("", fmt::format("{} of a zone's {} nodes are down, so a real cluster evicts from only one "
                                           "in 100 s, which takes {} minutes",
                                           down, nodes, down * 100 / 60));
  return "";
}

void NodeLifecycle::on_change(ObjectId id, const Record& before, const Record& after) {
  count_node(before, -1);
  count_node(after, 1);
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
  // A change in a zone's health may end the wait of its other nodes.
  if (!due_nodes_.empty() || !deleted_nodes_.empty()) {
    std::ranges::copy_if(api_.index.down_nodes(), std::back_inserter(due_nodes_), [&](ObjectId node) {
      return std::ranges::none_of(api_.store[node].node()->taints, is_no_execute);
    });
  }
  for (const std::string& name : std::exchange(deleted_nodes_, {})) {
    for (const ObjectId pod : api_.index.pods_on(name)) due_pods_.push_back(pod);
  }
  // By name, so that the order of the nodes in a file changes nothing.
  std::vector<ObjectId> nodes = std::exchange(due_nodes_, {});
  std::erase_if(nodes, [&](ObjectId node) { return api_.store[node].node() == nullptr; });
  std::ranges::sort(nodes, {}, [&](ObjectId node) -> std::string_view { return api_.store[node].node()->name; });
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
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
  const std::string why_pods_stay = outage.empty() ? "" : why_pods_stay_on(*api_.store[id].node());
  if (!outage.empty()) {
    api_.edit_node(id, [&](Node& node) {
      for (const TaintEffect effect : {TaintEffect::kNoSchedule, TaintEffect::kNoExecute}) {
        const Taint taint{outage, "", effect};
        if (is_no_execute(taint) && !why_pods_stay.empty()) continue;
        if (std::ranges::count(node.taints, taint) == 0) node.taints.push_back(taint);
      }
    });
  }
  const NodePtr node = std::get<NodePtr>(api_.store[id].object);
  if (!why_pods_stay.empty() && std::ranges::count(node->taints, Taint{outage, "", TaintEffect::kNoExecute}) == 0)
    strand_pods_on(*node, why_pods_stay);
  for (const ObjectId pod : api_.index.pods_on(node->name)) evict_by_taint(pod, *node, !outage.empty());
}

void NodeLifecycle::strand_pods_on(const Node& node, const std::string& why) {
  for (const ObjectId id : api_.index.pods_on(node.name)) {
    Record record = api_.store[id];
    if (!is_ready(record.pod()) || belongs_to_its_node(*record.pod())) continue;
    api_.history.losses.push_back(
        {std::get<PodPtr>(record.object),
         fmt::format("stays on node {} until that is deleted: {}, so no pod is evicted", node.name, why)});
    record.is_stranded = true;
    api_.store.set(id, std::move(record));
    api_.edit_pod(id, [](Pod& stranded) { stranded.ready = false; });
  }
}

void NodeLifecycle::evict_by_taint(ObjectId id, const Node& node, bool is_down) {
  const Record record = api_.store[id];
  const Pod* pod = record.pod();
  if (!is_active(pod)) return;
  // Their controllers give such pods a lasting toleration of outages.
  const bool is_tied = belongs_to_its_node(*pod);
  const bool stays = std::ranges::all_of(node.taints, [&](const Taint& taint) {
    return !is_no_execute(taint) || facts_of(record).outlasts(taint) || (is_tied && is_condition_taint(taint));
  });
  if (!stays) {
    api_.remove_pod(id, is_down ? RemovalCause::kNodeFailure : RemovalCause::kTaint, is_down);
    const auto* job = api_.store[record.owner].as<Workload>();
    if (is_down && job != nullptr && job->replaces_only_ended_pods && job->replicas != 0) {
      api_.history.losses.push_back(
          {std::get<PodPtr>(record.object),
           fmt::format("cannot end while node {} is down, and {} waits for that", node.name, job->title())});
    }
    return;
  }
  if (!is_down || !pod->ready) return;
  api_.edit_pod(id, [](Pod& stranded) { stranded.ready = false; });
  if (!is_tied) {
    api_.history.losses.push_back({std::get<PodPtr>(record.object),
                                   "tolerates the failure of node " + node.name + " for ever, so nothing replaces it"});
  }
}

}  // namespace berth::simulation
