#include "plugins/resource_policy/policy_index.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "framework/model/cache_key.h"
#include "plugins/resource_policy/deletion_cost.h"

namespace berth {
namespace {

// Of the policies that select a pod, the highest governs it.
auto rank_among_policies(const PolicyUsage& usage) {
  const PolicySpec& spec = usage.spec();
  return std::tuple(!usage.policy()->is_cluster_wide(), spec.precedence, !spec.pod_selector.matches_everything(),
                    !spec.namespace_selector.matches_everything());
}

// None stand for all.
std::span<const std::string> namespaces_of(const ResourcePolicy& policy) {
  return {&policy.ns, policy.is_cluster_wide() ? 0U : 1U};
}

// A namespace that is not in the view has the one label that every namespace has.
bool selects_namespace(const Cluster& cluster, const LabelSelector& selector, const std::string& name) {
  if (selector.matches_everything()) return true;
  const Ptr<Namespace> known = cluster.get<Namespace>("", name);
  return known ? selector.matches(known->labels) : selector.matches({{"kubernetes.io/metadata.name", name}});
}

bool lists_usage(const PolicyUsages& usages, const PolicyUsage* usage) {
  return std::ranges::find(usages, usage) != usages.end();
}

}  // namespace

PolicyIndex::PolicyIndex(Cluster& cluster) : cluster_(cluster), room_(cluster.index<Room>()) {
  room_.on_recount([this](const Pod& pod, const NodeInfo& node, const Resources& /*before*/) {
    for (PolicyUsage* usage : governing(pod)) {
      if (!usage->may_cap_devices() || usage->find_member(pod.uid) == nullptr) continue;
      usage->recount(pod, node);
      for (Listener* listener : listeners_) {
        listener->members_changed(*usage);
        listener->devices_recounted();
      }
    }
  });
}

PolicyIndex::Usages PolicyIndex::select_policies(const PodShape& shape) const {
  Usages best;
  if (belongs_to_its_node(shape) || shape.scheduler_name == kPlaceholderScheduler) return best;
  policies_.for_each_candidate(shape.ns, shape.labels, [&](PolicyUsage* usage) {
    const ResourcePolicy& policy = *usage->policy();
    const bool has_namespace = policy.is_cluster_wide()
                                   ? selects_namespace(cluster_, policy.spec.namespace_selector, shape.ns)
                                   : policy.ns == shape.ns;
    if (!has_namespace || !policy.spec.pod_selector.matches(shape.labels) || lists_usage(best, usage)) return;
    if (!best.empty() && rank_among_policies(*usage) > rank_among_policies(*best.front())) best.clear();
    if (best.empty() || rank_among_policies(*usage) == rank_among_policies(*best.front())) best.push_back(usage);
  });
  std::ranges::sort(best, {}, [](const PolicyUsage* usage) -> const std::string& { return usage->policy()->name; });
  return best;
}

PolicyIndex::Usages PolicyIndex::governing(const PodShape& shape) const {
  if (usages_.empty()) return {};
  const Entry* entry = pods_.find(shape);
  return entry != nullptr ? entry->usages : select_policies(shape);
}

bool PolicyIndex::governs(const PolicyUsage& usage, const PodShape& shape) const {
  return lists_usage(governing(shape), &usage);
}

PolicyUsage* PolicyIndex::sole_policy(const Pod& pod) const {
  const Usages usages = governing(pod);
  return usages.size() == 1 ? usages.front() : nullptr;
}

const PolicyUsage* PolicyIndex::find(const std::string& ns, const std::string& name) const {
  const auto found = usages_.find({ns, name});
  return found != usages_.end() ? found->second.get() : nullptr;
}

Time PolicyIndex::wait_start(const Pod& pod, Time now) const {
  if (const auto known = waits_.find(pod.uid); known != waits_.end()) return known->second.start;
  const bool has_failed = pod.pending && pod.pending->reason != "SchedulingGated" && pod.pending->since != Time();
  return has_failed ? std::min(pod.pending->since, now) : now;
}

void PolicyIndex::begin_wait(const Pod& pod, Time now) { waits_.try_emplace(pod.uid, Wait{wait_start(pod, now)}); }

Unrequested PolicyIndex::unrequested(const Pod& pod) const {
  const auto known = waits_.find(pod.uid);
  return known != waits_.end() ? known->second.unrequested : Unrequested::kNo;
}

bool PolicyIndex::set_unrequested(const Pod& pod, Unrequested why, Time now) {
  begin_wait(pod, now);
  return std::exchange(waits_.at(pod.uid).unrequested, why) != why;
}

void PolicyIndex::node_changed(const NodeInfo& info, const Node* before) {
  if (before != nullptr && info.node && before->labels == info.labels()) return;
  if (info.id >= known_nodes_.size()) known_nodes_.resize(info.id + 1);
  known_nodes_[info.id] = info.node != nullptr;
  node_units_.for_each([&](NodeUnits& units) { units.node_changed(info, before != nullptr); });
  for (Listener* listener : listeners_) listener->nodes_changed();
}

PolicyIndex::Entry& PolicyIndex::entry_for(const Pod& pod) {
  const auto [entry, is_new] = pods_.enter(pod.shape);
  if (is_new) {
    entry->usages = select_policies(*pod.shape);
    tell_of_rollout(*entry);
  }
  return *entry;
}

void PolicyIndex::tell_of(const Entry& entry, const Pod& pod) const {
  for (Listener* listener : listeners_) {
    for (const PolicyUsage* usage : entry.usages) listener->members_changed(*usage);
    if (entry.usages.empty() && pod.annotations.contains(kCostMarkAnnotation)) listener->stray_cost(pod);
  }
}

void PolicyIndex::tell_of_rollout(const Entry& entry) const {
  for (const PolicyUsage* usage : entry.usages) {
    if (!usage->has_caps() || !revisions_.is_outgoing(*entry.shape)) continue;
    for (Listener* listener : listeners_) listener->rollout_began(*usage);
  }
}

void PolicyIndex::pod_added(const Pod& pod, const NodeInfo& node) {
  pod_left_unknown_node(pod);
  // A pod may keep its cost from a policy that went while no Berth ran.
  if (usages_.empty()) return tell_of({}, pod);
  Entry& entry = entry_for(pod);
  entry.pods[&pod] = node.id;
  for (PolicyUsage* usage : entry.usages) usage->add(pod, node);
  tell_of(entry, pod);
}

void PolicyIndex::pod_removed(const Pod& pod, const NodeInfo& /*node*/) {
  if (usages_.empty()) return;
  Entry& entry = entry_for(pod);
  entry.pods.erase(&pod);
  for (PolicyUsage* usage : entry.usages) usage->remove(pod);
  tell_of(entry, pod);
  pods_.drop_if_empty(entry);
}

// The two versions have equal shapes, which need not be one object.
void PolicyIndex::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) {
  if (usages_.empty()) return tell_of({}, after);
  Entry& former = entry_for(before);
  Entry& entry = entry_for(after);
  former.pods.erase(&before);
  entry.pods[&after] = node.id;
  for (PolicyUsage* usage : entry.usages) usage->replace(before, after, node);
  tell_of(entry, after);
  pods_.drop_if_empty(former);
}

void PolicyIndex::add_guest(const Pod& pod, const Guest& guest) {
  if (usages_.empty()) return;
  Entry& entry = entry_for(pod);
  entry.guests[&pod] = guest;
  for (PolicyUsage* usage : entry.usages) usage->add_guest(pod, guest);
}

void PolicyIndex::remove_guest(const Pod& pod) {
  if (usages_.empty()) return;
  Entry& entry = entry_for(pod);
  entry.guests.erase(&pod);
  for (PolicyUsage* usage : entry.usages) usage->remove_guest(pod);
  pods_.drop_if_empty(entry);
}

void PolicyIndex::before_node_removed(const NodeInfo& node) {
  for (const Pod* pod : node.pods) {
    stranded_[pod->uid] = {cluster_.find_placed(pod->uid)->pod, node.node};
    add_guest(*pod, {node.node});
  }
}

void PolicyIndex::pod_left_unknown_node(const Pod& pod) {
  if (const auto stranded = stranded_.extract(pod.uid)) remove_guest(*stranded.mapped().first);
}

void PolicyIndex::govern_anew(const std::vector<Entry*>& entries) {
  for (Entry* entry : entries) {
    const Usages former = std::exchange(entry->usages, select_policies(*entry->shape));
    if (former == entry->usages) continue;
    for (PolicyUsage* usage : former) {
      if (lists_usage(entry->usages, usage)) continue;
      for (const auto& [pod, node] : entry->pods) usage->remove(*pod);
      for (const auto& [pod, guest] : entry->guests) usage->remove_guest(*pod);
    }
    for (PolicyUsage* usage : entry->usages) {
      if (lists_usage(former, usage)) continue;
      for (const auto& [pod, node] : entry->pods) usage->add(*pod, cluster_.node(node));
      for (const auto& [pod, guest] : entry->guests) usage->add_guest(*pod, guest);
    }
    for (const auto& [pod, node] : entry->pods) tell_of(*entry, *pod);
    tell_of_rollout(*entry);
  }
}

void PolicyIndex::list_pods() {
  for (NodeId id = 0; id < known_nodes_.size(); ++id) {
    if (!known_nodes_[id]) continue;
    for (const Pod* pod : cluster_.node(id).pods) entry_for(*pod).pods[pod] = id;
    for (const Pod* pod : cluster_.node(id).nominees) entry_for(*pod).guests[pod] = {cluster_.node(id).node, true};
  }
  for (const auto& [uid, last] : stranded_) entry_for(*last.first).guests[last.first.get()] = {last.second};
}

std::shared_ptr<const NodeUnits> PolicyIndex::node_units_for(const PolicySpec& spec) {
  std::vector<LabelSelector> selectors = PolicyUsage::selectors_in_order(spec);
  return node_units_.get(CacheKey::of(selectors), [&] {
    auto units = std::make_shared<NodeUnits>(std::move(selectors));
    for (NodeId id = 0; id < known_nodes_.size(); ++id) {
      if (known_nodes_[id]) units->node_changed(cluster_.node(id), false);
    }
    return units;
  });
}

void PolicyIndex::raise_revision() {
  ++revision_;
  for (Listener* listener : listeners_) listener->policies_changed();
}

void PolicyIndex::policy_changed(const Ptr<ResourcePolicy>& policy, bool exists) {
  if (usages_.empty()) list_pods();
  std::unique_ptr<PolicyUsage>& slot = usages_[{policy->ns, policy->name}];
  if (exists && slot && slot->policy()->uid == policy->uid && slot->spec() == policy->spec)
    return slot->set_policy(policy);
  const std::unique_ptr<PolicyUsage> former = std::move(slot);
  if (former) policies_.erase(namespaces_of(*policy), former->spec().pod_selector, former.get());
  if (exists) {
    slot = std::make_unique<PolicyUsage>(policy, node_units_for(policy->spec), room_, ++revision_);
    policies_.insert(namespaces_of(*policy), policy->spec.pod_selector, slot.get());
  } else {
    usages_.erase({policy->ns, policy->name});
  }
  if (former) govern_anew(pods_.candidates(policy->ns, former->spec().pod_selector));
  if (exists) govern_anew(pods_.candidates(policy->ns, policy->spec.pod_selector));
  if (usages_.empty()) pods_ = {};
  raise_revision();
}

void PolicyIndex::namespace_changed(const std::string& name) {
  // Cluster-wide policies sort first.
  if (usages_.empty() || !usages_.begin()->second->policy()->is_cluster_wide()) return;
  govern_anew(pods_.candidates(name, {}));
  raise_revision();
}

void PolicyIndex::controller_changed(const std::string& ns, const std::string& name, bool may_be_superseded) const {
  for (const Entry* entry : pods_.of_controller(ns, name)) {
    if (may_be_superseded) tell_of_rollout(*entry);
    for (PolicyUsage* usage : entry->usages) {
      usage->controller_changed(*entry->shape);
      for (Listener* listener : listeners_) listener->members_changed(*usage);
    }
  }
}

void PolicyIndex::object_changed(const Object* before, const Object* after) {
  const Object* either = after != nullptr ? after : before;
  if (const Ptr<ResourcePolicy> policy = policy_in(*either)) return policy_changed(policy, after != nullptr);
  if (const auto* changed = object_as<Namespace>(either)) return namespace_changed(changed->name);
  if (const auto* set = object_as<StatefulSet>(either)) return controller_changed(set->ns, set->name);
  if (const auto* set = object_as<ReplicationController>(either)) return controller_changed(set->ns, set->name);
  const auto* set = object_as<ReplicaSet>(either);
  if (set == nullptr) return;
  const bool supersedes = revisions_.set_changed(object_as<ReplicaSet>(before), object_as<ReplicaSet>(after));
  controller_changed(set->ns, set->name);
  for (const Revisions::Set& other : revisions_.beside(set->ns, set->name))
    controller_changed(set->ns, other.name, supersedes);
}

}  // namespace berth
