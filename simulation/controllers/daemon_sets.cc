// The DaemonSet controller.
#include <algorithm>

#include "framework/model/matching.h"
#include "simulation/controllers/workload_controllers.h"

namespace berth::simulation {
namespace {

// The node of a DaemonSet's pod, bound or not.
const std::string& target_of(const Pod& pod) {
  const auto& required = pod.shape->node_affinity.required;
  if (!pod.node_name.empty() || !required || required->terms.empty() || required->terms.front().fields.empty())
    return pod.node_name;
  return required->terms.front().fields.front().values.front();
}

// A NoSchedule taint keeps a new pod off, and lets a running one stay.
bool may_keep_running(const PodShape& shape, const Node& node) {
  return selects_node(shape.node_selector, shape.node_affinity.required, node) &&
         std::ranges::all_of(node.taints, [&](const Taint& taint) {
           return taint.effect != TaintEffect::kNoExecute || tolerates(shape.tolerations, taint);
         });
}

bool should_run(const PodShape& shape, const Node* node) {
  return node != nullptr && selects_node(shape.node_selector, shape.node_affinity.required, *node) &&
         tolerates_hard_taints(shape.tolerations, *node);
}

// The pods of one DaemonSet on one node, during a rollout.
struct DaemonPair {
  ObjectId old_pod = kNoObject;
  ObjectId new_pod = kNoObject;
};

}  // namespace

WorkloadControllers::PodsByNode& WorkloadControllers::daemons_of(ObjectId id) {
  const auto [entry, is_new] = daemons_.try_emplace(id);
  if (!is_new) return entry->second;
  for (const ObjectId pod : api_.index.owned_by(id).pods)
    entry->second[target_of(*api_.store[pod].pod())].push_back(pod);
  return entry->second;
}

void WorkloadControllers::daemon_changed(ObjectId id, const Record& pod, bool is_added) {
  if (!daemon_sets_.contains(pod.owner)) return;
  const std::string& node_name = target_of(*pod.pod());
  if (!is_added) due_nodes_[pod.owner].push_back(node_name);
  const auto known = daemons_.find(pod.owner);
  if (known == daemons_.end()) return;
  PodsOnNode& pods = known->second[node_name];
  is_added ? pods.push_back(id) : void(pods.erase(std::remove(pods.begin(), pods.end(), id), pods.end()));
}

void WorkloadControllers::sync_daemon_set(ObjectId id) {
  const bool is_edited = edited_.erase(id) != 0;
  const bool looks_at_all = is_edited || api_.history.refusals.contains(id);
  const Ptr<Workload> set = workload_at(id);
  PodCreator creator(api_, id, *set->pod_template, may_preempt_);
  std::vector<std::string> nodes = std::exchange(due_nodes_[id], {});
  if (looks_at_all) {
    nodes.clear();
    for (const ObjectId node : api_.index.nodes()) nodes.push_back(api_.store[node].node()->name);
    for (const ObjectId pod : api_.index.owned_by(id).pods) {
      const std::string& target = target_of(*api_.store[pod].pod());
      if (!target.empty() && !api_.store.get("Node", "", target).exists()) nodes.push_back(target);
    }
  }
  for (const std::string& node_name : nodes) sync_daemon_on(id, node_name, creator);
  if ((is_edited || api_.history.rollouts.contains(id)) && !options_.only_creates) roll_daemon_set(id, creator);
}

void WorkloadControllers::sync_daemon_on(ObjectId id, const std::string& node_name, PodCreator& creator) {
  const PodShape& shape = api_.store[id].as<Workload>()->shape();
  const Node* node = api_.store.get("Node", "", node_name).node();
  const PodsOnNode pods = daemons_of(id)[node_name];
  if (pods.empty() && should_run(shape, node)) create_daemon(id, node_name, creator);
  if (pods.empty() || options_.only_creates || (node != nullptr && may_keep_running(shape, *node))) return;
  for (const ObjectId pod : pods) api_.remove_pod(pod, RemovalCause::kController);
}

void WorkloadControllers::create_daemon(ObjectId id, const std::string& node_name, PodCreator& creator) {
  const Workload& set = *api_.store[id].as<Workload>();
  creator.create(api_.store.unused_name("Pod", set.ns, set.name + '-' + node_name),
                 [&](PodShape& shape) { shape.node_affinity.required = only_node(node_name); });
}

void WorkloadControllers::roll_daemon_set(ObjectId id, PodCreator& creator) {
  const Ptr<Workload> set = workload_at(id);
  const Store& store = api_.store;
  const bool surges = set->strategy.max_surge.value != 0;
  std::vector<DaemonPair> outdated;
  std::int64_t wanted = 0;
  std::int64_t updated = 0;
  // With a surge the new pod starts beside the old one; without, the old one makes way. Either way, a node counts
  // against the limit from then until its new pod is ready.
  std::int64_t busy = 0;
  for (const ObjectId each : api_.index.nodes()) {
    const Node& node = *store[each].node();
    if (!should_run(set->shape(), &node)) continue;
    DaemonPair pair;
    for (const ObjectId pod : daemons_of(id)[node.name])
      (is_up_to_date(api_, *set, *store[pod].pod()) ? pair.new_pod : pair.old_pod) = pod;
    const bool is_updated = is_ready(store[pair.new_pod].pod());
    const bool has_both = pair.old_pod != kNoObject && pair.new_pod != kNoObject;
    ++wanted;
    updated += is_updated ? 1 : 0;
    busy += !is_updated && (surges ? has_both : !is_ready(store[pair.old_pod].pod())) ? 1 : 0;
    if (pair.old_pod != kNoObject) outdated.push_back(pair);
  }
  if (set->strategy.type == RolloutStrategy::Type::kOnDelete) {
    if (!outdated.empty())
      api_.history.notices.add(set->title(), "its strategy is OnDelete, so only new pods get the changed template");
    return;
  }
  if (outdated.empty() && (updated == wanted || !api_.history.rollouts.contains(id))) {
    api_.history.rollouts.erase(id);
    return;
  }
  api_.history.rollouts[id] = {set->title(), updated, wanted};
  const CountOrPercent limit = surges ? set->strategy.max_surge : set->strategy.max_unavailable;
  std::int64_t spare = std::max<std::int64_t>(limit.rounded_up(wanted), 1) - busy;
  for (const auto [old_pod, new_pod] : outdated) {
    const Pod& old = *store[old_pod].pod();
    if (new_pod != kNoObject) {
      if (is_ready(store[new_pod].pod()) || !old.ready) api_.remove_pod(old_pod, RemovalCause::kController);
    } else if (!old.ready || spare-- > 0) {
      surges ? create_daemon(id, target_of(old), creator) : api_.remove_pod(old_pod, RemovalCause::kController);
    }
  }
}

}  // namespace berth::simulation
