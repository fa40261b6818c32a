#include "plugins/resource_policy/policy_index.h"

#include <utility>

#include "plugins/resource_policy/deletion_cost.h"

namespace berth {

PolicyIndex::Usages PolicyIndex::governing(const PodShape& shape) const {
  Usages selecting;
  const auto usages = usages_.find(shape.ns);
  if (usages == usages_.end()) return selecting;
  for (const auto& [name, usage] : usages->second) {
    if (usage->selects(shape)) selecting.push_back(usage.get());
  }
  return selecting;
}

PolicyIndex::Usages PolicyIndex::governing(const Pod& pod) const {
  if (usages_.empty()) return {};
  if (last_answer_.shape != pod.shape || last_answer_.revision != revision_)
    last_answer_ = {pod.shape, revision_, governing(*pod.shape)};
  return last_answer_.usages;
}

PolicyUsage* PolicyIndex::sole_policy(const Pod& pod) const {
  const Usages usages = governing(pod);
  return usages.size() == 1 ? usages.front() : nullptr;
}

const PolicyUsage* PolicyIndex::find(const std::string& ns, const std::string& name) const {
  const auto usages = usages_.find(ns);
  return usages != usages_.end() && usages->second.contains(name) ? usages->second.at(name).get() : nullptr;
}

Time PolicyIndex::wait_start(const Pod& pod, Time now) const {
  if (const auto known = wait_starts_.find(pod.uid); known != wait_starts_.end()) return known->second;
  const bool has_failed = pod.pending && pod.pending->reason != "SchedulingGated" && pod.pending->since != Time();
  return has_failed ? std::min(pod.pending->since, now) : now;
}

void PolicyIndex::begin_wait(const Pod& pod, Time now) { wait_starts_.try_emplace(pod.uid, wait_start(pod, now)); }

std::size_t PolicyIndex::zone_hash_of(const NodeInfo& node) {
  if (node.id >= zone_hashes_.size()) zone_hashes_.resize(known_nodes_.size());
  std::size_t& hash = zone_hashes_[node.id];
  if (hash != 0) return hash;
  const std::string* zone = node.labels().find(kZoneLabel);
  return hash = TextHash()(zone != nullptr ? std::string_view(*zone) : "");
}

template <class Edit>
void PolicyIndex::edit_usages(const Pod& pod, Edit&& edit) {
  const Usages usages = governing(pod);
  for (PolicyUsage* usage : usages) {
    edit(*usage);
    for (Listener* listener : listeners_) listener->member_changed(*usage, pod);
  }
  if (!usages.empty() || !pod.annotations.contains(kCostMarkAnnotation)) return;
  for (Listener* listener : listeners_) listener->stray_cost(pod);
}

void PolicyIndex::node_changed(const NodeInfo& info, const Node* before) {
  if (before != nullptr && info.node && before->labels == info.labels()) return;
  if (info.id >= known_nodes_.size()) known_nodes_.resize(info.id + 1);
  known_nodes_[info.id] = info.node != nullptr;
  if (info.id < zone_hashes_.size()) zone_hashes_[info.id] = 0;
  for (auto& [ns, usages] : usages_) {
    for (auto& [name, usage] : usages) usage->node_changed(info, before != nullptr);
  }
  for (Listener* listener : listeners_) listener->nodes_changed();
}

void PolicyIndex::pod_added(const Pod& pod, const NodeInfo& node) {
  edit_usages(pod, [&](PolicyUsage& usage) { usage.add(pod, node.id, zone_hash_of(node)); });
}

void PolicyIndex::pod_removed(const Pod& pod, const NodeInfo& /*node*/) {
  edit_usages(pod, [&](PolicyUsage& usage) { usage.remove(pod); });
}

void PolicyIndex::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) {
  edit_usages(after, [&](PolicyUsage& usage) { usage.replace(before, after, node.id); });
}

void PolicyIndex::nominee_added(const Pod& pod, const NodeInfo& node) {
  for (PolicyUsage* usage : governing(pod)) usage->count_nominee(pod, node.id, 1);
}

void PolicyIndex::nominee_removed(const Pod& pod, const NodeInfo& node) {
  for (PolicyUsage* usage : governing(pod)) usage->count_nominee(pod, node.id, -1);
}

std::unique_ptr<PolicyUsage> PolicyIndex::count_afresh(const Ptr<ResourcePolicy>& policy,
                                                       std::vector<LabelSelector> overriding) {
  auto usage = std::make_unique<PolicyUsage>(policy, std::move(overriding), ++revision_);
  for (NodeId id = 0; id < known_nodes_.size(); ++id) {
    if (!known_nodes_[id]) continue;
    const NodeInfo& node = cluster_.node(id);
    usage->node_changed(node, false);
    for (const Pod* pod : node.pods) {
      if (usage->selects(*pod->shape)) usage->add(*pod, id, zone_hash_of(node));
    }
    for (const Pod* pod : node.nominees) {
      if (usage->selects(*pod->shape)) usage->count_nominee(*pod, id, 1);
    }
  }
  return usage;
}

void PolicyIndex::report_strays(const PolicyUsage& former) const {
  for (const PolicyUsage::Member& member : former.members()) {
    if (!member.pod->annotations.contains(kCostMarkAnnotation) || !governing(*member.pod).empty()) continue;
    for (Listener* listener : listeners_) listener->stray_cost(*member.pod);
  }
}

void PolicyIndex::object_changed(const Object* before, const Object* after) {
  const Ptr<ResourcePolicy>* held = find_ptr<ResourcePolicy>(after != nullptr ? after : before);
  if (held == nullptr) return;
  const Ptr<ResourcePolicy>& changed = *held;
  ByName& usages = usages_[changed->ns];
  std::unique_ptr<PolicyUsage>& slot = usages[changed->name];
  if (after != nullptr && slot && slot->policy()->uid == changed->uid && slot->spec() == changed->spec)
    return slot->set_policy(changed);
  const std::unique_ptr<PolicyUsage> former = std::move(slot);
  usages.erase(changed->name);
  std::vector<Ptr<ResourcePolicy>> policies;
  for (const auto& [name, usage] : usages) policies.push_back(usage->policy());
  if (after != nullptr) policies.push_back(changed);
  // A policy's pods also depend on the selectors of the policies that take precedence over it.
  for (const Ptr<ResourcePolicy>& policy : policies) {
    std::vector<LabelSelector> overriding;
    for (const Ptr<ResourcePolicy>& other : policies) {
      if (other->spec.precedence > policy->spec.precedence) overriding.push_back(other->spec.pod_selector);
    }
    std::unique_ptr<PolicyUsage>& usage = usages[policy->name];
    if (!usage || usage->overriding() != overriding) usage = count_afresh(policy, std::move(overriding));
  }
  if (usages.empty()) usages_.erase(changed->ns);
  ++revision_;
  for (Listener* listener : listeners_) listener->policies_changed();
  if (former) report_strays(*former);
}

}  // namespace berth
