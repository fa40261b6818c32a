#include "framework/cluster/cluster.h"

#include <algorithm>

#include "framework/support/check.h"

namespace berth {
namespace {

// FNV-1a with a splitmix finish: the same on every machine and in every run.
std::uint64_t stable_hash(std::uint64_t seed, std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325ULL ^ (seed * 0x9e3779b97f4a7c15ULL);
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3ULL;
  hash = (hash ^ (hash >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  hash = (hash ^ (hash >> 27U)) * 0x94d049bb133111ebULL;
  return hash ^ (hash >> 31U);
}

bool counts_alike(const Pod& a, const Pod& b) { return a.terminating == b.terminating && has_same_shape(a, b); }

const Cluster::Placement* find_in(const Cluster::Placements& placements, std::string_view uid) {
  const auto found = placements.find(uid);
  return found != placements.end() ? &found->second : nullptr;
}

Cluster::Placement take_from(Cluster::Placements& placements, std::string_view uid) {
  const auto found = placements.find(uid);
  return found != placements.end() ? std::move(placements.extract(found).mapped()) : Cluster::Placement();
}

void put_in(Cluster::Placements& placements, PodPtr pod, NodeId node) {
  const std::string_view uid = pod->uid;
  const bool is_new = placements.try_emplace(uid, Cluster::Placement{std::move(pod), node}).second;
  BERTH_CHECK(is_new);
}

}  // namespace

Cluster::~Cluster() {
  // Later indexes may use earlier ones.
  while (!indexes_.empty()) indexes_.pop_back();
}

template <class Hook, class... Args>
void Cluster::notify(Hook hook, const Args&... args) {
  for (const auto& entry : indexes_) (entry.second.get()->*hook)(args...);
}

void Cluster::begin_change(NodeInfo& info) {
  if (info.node) notify(&ClusterIndex::before_pods_change, info);
  ++info.version;
  info.load_version = ++load_version_;
  change_journal_.record(info.id);
}

void Cluster::end_change(const NodeInfo& info) {
  if (info.node) notify(&ClusterIndex::after_pods_change, info);
}

const NodeInfo* Cluster::find_node(std::string_view name) const {
  const auto found = slot_by_name_.find(name);
  return found != slot_by_name_.end() && slots_[found->second].node ? &slots_[found->second] : nullptr;
}

const Cluster::Placement* Cluster::find_placed(std::string_view uid) const { return find_in(placed_, uid); }

const Cluster::Placement* Cluster::find_nominee(std::string_view uid) const { return find_in(nominees_, uid); }

const Cluster::ByNamespace& Cluster::objects_of(std::type_index type) const {
  static const ByNamespace none;
  const auto found = objects_.find(type);
  return found != objects_.end() ? found->second : none;
}

const Object* Cluster::find_object(std::type_index type, std::string_view ns, std::string_view name) const {
  const ByNamespace& all = objects_of(type);
  const auto by_name = all.find(ns);
  if (by_name == all.end()) return nullptr;
  const auto found = by_name->second.find(name);
  return found != by_name->second.end() ? &found->second : nullptr;
}

ClusterIndex& Cluster::add_index(std::type_index type, std::unique_ptr<ClusterIndex> index) {
  for (const auto& [kind, by_namespace] : objects_) {
    for (const auto& [ns, by_name] : by_namespace) {
      for (const auto& [name, object] : by_name) index->object_changed(nullptr, &object);
    }
  }
  for_each_node([&](const NodeInfo& info) {
    index->node_changed(info, nullptr);
    for (const Pod* pod : info.pods) index->pod_added(*pod, info);
    for (const Pod* pod : info.nominees) index->nominee_added(*pod, info);
  });
  return *indexes_.emplace_back(type, std::move(index)).second;
}

NodeId Cluster::slot_for(const std::string& name) {
  if (const auto found = slot_by_name_.find(name); found != slot_by_name_.end()) return found->second;
  if (free_slots_.empty()) {
    free_slots_.push_back(static_cast<NodeId>(slots_.size()));
    slots_.emplace_back().id = free_slots_.back();
    slot_names_.emplace_back();
  }
  const NodeId id = free_slots_.back();
  free_slots_.pop_back();
  BERTH_CHECK(!slots_[id].node && slots_[id].pods.empty() && slots_[id].nominees.empty());
  slot_names_[id] = name;
  slot_by_name_.emplace(name, id);
  slots_[id].tie_break = stable_hash(seed_, name);
  return id;
}

void Cluster::release_if_unused(NodeId id) {
  const NodeInfo& info = slots_[id];
  if (info.node || !info.pods.empty() || !info.nominees.empty()) return;
  const bool was_in_use = slot_by_name_.erase(slot_names_[id]) == 1;
  BERTH_CHECK(was_in_use);
  free_slots_.push_back(id);
}

NodePtr Cluster::replace_node(NodeInfo& info, NodePtr node) {
  const bool recount = !info.node || !node || info.node->labels != node->labels || info.node->taints != node->taints;
  if (recount && info.node) {
    for (const Pod* pod : info.nominees) notify(&ClusterIndex::nominee_removed, *pod, info);
    for (const Pod* pod : info.pods) notify(&ClusterIndex::pod_removed, *pod, info);
  }
  NodePtr before = std::exchange(info.node, std::move(node));
  node_count_ = node_count_ + (info.node ? 1 : 0) - (before ? 1 : 0);
  ++info.version;
  node_journal_.record(info.id);
  change_journal_.record(info.id);
  notify(&ClusterIndex::node_changed, info, before.get());
  if (recount && info.node) {
    for (const Pod* pod : info.pods) notify(&ClusterIndex::pod_added, *pod, info);
    for (const Pod* pod : info.nominees) notify(&ClusterIndex::nominee_added, *pod, info);
  }
  return before;
}

NodePtr Cluster::set_node(NodePtr node) {
  NodeInfo& info = slots_[slot_for(node->name)];
  if (info.node && *info.node == *node) return info.node;
  return replace_node(info, std::move(node));
}

NodePtr Cluster::remove_node(std::string_view name) {
  const NodeInfo* known = find_node(name);
  if (known == nullptr) return nullptr;
  notify(&ClusterIndex::before_node_removed, *known);
  NodePtr before = replace_node(slots_[known->id], nullptr);
  release_if_unused(known->id);
  return before;
}

std::optional<Object> Cluster::set_object(const Object& object) {
  const Meta& meta = std::get<AnyObject>(object).meta();
  const auto [stored, is_new] = objects_[type_of(object)][meta.ns].try_emplace(meta.name, object);
  std::optional<Object> before;
  if (!is_new) before = std::exchange(stored->second, object);
  ++epoch_;
  notify(&ClusterIndex::object_changed, before ? &*before : nullptr, &object);
  return before;
}

std::optional<Object> Cluster::remove_object(const Object& object) {
  const Meta& meta = std::get<AnyObject>(object).meta();
  const Object* known = find_object(type_of(object), meta.ns, meta.name);
  if (known == nullptr) return std::nullopt;
  const Object before = *known;
  ByNamespace& all = objects_[type_of(object)];
  ByName& by_name = all[meta.ns];
  by_name.erase(meta.name);
  if (by_name.empty()) all.erase(meta.ns);
  ++epoch_;
  notify(&ClusterIndex::object_changed, &before, nullptr);
  return before;
}

Cluster::Placement Cluster::place(PodPtr pod, const std::string& node_name) {
  return place(std::move(pod), slot_for(node_name));
}

Cluster::Placement Cluster::place(PodPtr pod, NodeId node) {
  BERTH_CHECK(node < slots_.size());
  const Pod& added = *pod;
  Placement before = take_from(placed_, added.uid);
  put_in(placed_, std::move(pod), node);
  NodeInfo& info = slots_[node];
  if (before.node == node && counts_alike(*before.pod, added)) {
    const auto listed = std::ranges::find(info.pods, before.pod.get());
    BERTH_CHECK(listed != info.pods.end());
    *listed = &added;
    // Caches keep pointers to pods, so this is a change to them, though not to any amount.
    ++info.version;
    change_journal_.record(node);
    if (info.node) notify(&ClusterIndex::pod_replaced, *before.pod, added, info);
    return before;
  }
  if (before.pod) {
    NodeInfo& former = slots_[before.node];
    begin_change(former);
    former.remove(*before.pod);
    if (former.node) notify(&ClusterIndex::pod_removed, *before.pod, former);
    if (!former.node && before.node != node) notify(&ClusterIndex::pod_left_unknown_node, *before.pod);
    end_change(former);
  }
  begin_change(info);
  info.add(added);
  if (info.node) notify(&ClusterIndex::pod_added, added, info);
  end_change(info);
  if (before.pod) release_if_unused(before.node);
  return before;
}

Cluster::Placement Cluster::unplace(std::string_view uid) {
  Placement before = take_from(placed_, uid);
  if (!before.pod) return before;
  NodeInfo& info = slots_[before.node];
  begin_change(info);
  info.remove(*before.pod);
  if (info.node) notify(&ClusterIndex::pod_removed, *before.pod, info);
  if (!info.node) notify(&ClusterIndex::pod_left_unknown_node, *before.pod);
  end_change(info);
  release_if_unused(before.node);
  return before;
}

Cluster::Placement Cluster::nominate(PodPtr pod, const std::string& node_name) {
  Placement before = drop_nomination(pod->uid);
  const Pod& added = *pod;
  NodeInfo& info = slots_[slot_for(node_name)];
  put_in(nominees_, std::move(pod), info.id);
  begin_change(info);
  info.nominees.push_back(&added);
  if (info.node) notify(&ClusterIndex::nominee_added, added, info);
  end_change(info);
  return before;
}

Cluster::Placement Cluster::drop_nomination(std::string_view uid) {
  Placement before = take_from(nominees_, uid);
  if (!before.pod) return before;
  NodeInfo& info = slots_[before.node];
  begin_change(info);
  const bool was_listed = std::erase(info.nominees, before.pod.get()) == 1;
  BERTH_CHECK(was_listed);
  if (info.node) notify(&ClusterIndex::nominee_removed, *before.pod, info);
  end_change(info);
  release_if_unused(before.node);
  return before;
}

}  // namespace berth
