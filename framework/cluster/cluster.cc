#include "framework/cluster/cluster.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <span>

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

bool counts_alike(const Pod& a, const Pod& b) {
  return a.terminating == b.terminating && (a.shape == b.shape || *a.shape == *b.shape);
}

const Cluster::Placement* find_in(const Cluster::Placements& placements, std::string_view uid) {
  const auto found = placements.find(uid);
  return found != placements.end() ? &found->second : nullptr;
}

Cluster::Placement take_from(Cluster::Placements& placements, std::string_view uid) {
  const auto found = placements.find(uid);
  return found != placements.end() ? std::move(placements.extract(found).mapped()) : Cluster::Placement();
}

// Returns the pod's former entry, if it had one.
Cluster::Placement put_in(Cluster::Placements& placements, PodPtr pod, NodeId node) {
  const HashedView uid(pod->uid);
  const auto entry = placements.try_emplace(uid).first;
  repoint_key(entry->first, uid);
  return std::exchange(entry->second, {std::move(pod), node});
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
  if (info.node) {
    for (ClusterIndex* index : around_changes_) index->before_pods_change(info);
  }
  ++info.version;
  info.load_version = ++load_version_;
  change_journal_.record(info.id);
}

void Cluster::end_change(const NodeInfo& info) {
  if (!info.node) return;
  for (ClusterIndex* index : around_changes_) index->after_pods_change(info);
}

template <class Edit>
void Cluster::change_pods(NodeInfo& info, Edit&& edit) {
  begin_change(info);
  edit();
  end_change(info);
}

const NodeInfo* Cluster::find_node(std::string_view name) const {
  const auto found = slot_by_name_.find(name);
  return found != slot_by_name_.end() && slots_[found->second].node ? &slots_[found->second] : nullptr;
}

const Cluster::Placement* Cluster::find_placed(std::string_view uid) const { return find_in(placed_, uid); }

const Cluster::Placement* Cluster::find_nominee(std::string_view uid) const {
  return nominees_.empty() ? nullptr : find_in(nominees_, uid);
}

void Cluster::expect(std::size_t nodes, std::size_t pods) {
  slots_.reserve(nodes);
  slot_by_name_.reserve(nodes);
  placed_.reserve(pods);
}

void Cluster::prefetch_slot(NodeId id) const {
  prefetch(&slots_[id], sizeof(NodeInfo));
  prefetch(&slot_names_[id], sizeof(std::string));
}

// Labels are found through the shape, the shape through its pod, and that through the node's list, so each is fetched
// one node before the next.
void Cluster::prefetch_pods_after(NodeId id) const {
  const auto pods_on = [&](std::size_t slot) {
    return slot < slots_.size() ? std::span(slots_[slot].pods) : std::span<const Pod* const>();
  };
  prefetch(pods_on(id + 4).data(), pods_on(id + 4).size_bytes());
  for (const Pod* pod : pods_on(id + 3)) {
    prefetch(&pod->shape, 1);
    prefetch(&pod->terminating, 1);
  }
  for (const Pod* pod : pods_on(id + 2)) prefetch_namespace_and_labels(*pod->shape);
  for (const Pod* pod : pods_on(id + 1)) prefetch(std::to_address(pod->labels().begin()), sizeof(Labels::Entry));
}

const Cluster::ByNamespace& Cluster::objects_of(std::type_index type) const {
  static const ByNamespace none;
  // Comparing the addresses of the types' names first saves comparing their texts, which is slow on a mismatch.
  for (const auto& [known, objects] : objects_) {
    if (known.name() == type.name()) return objects;
  }
  for (const auto& [known, objects] : objects_) {
    if (known == type) return objects;
  }
  return none;
}

Cluster::ByNamespace& Cluster::table_for(std::type_index type) {
  for (auto& [known, objects] : objects_) {
    if (known == type) return objects;
  }
  return objects_.emplace_back(type, ByNamespace()).second;
}

std::size_t Cluster::ObjectName::Hash::operator()(const ObjectName& key) const {
  return absl::HashOf(key.kind, hash_of_text(key.ns), hash_of_text(key.name));
}

const Object* Cluster::find_object(std::type_index type, std::string_view ns, std::string_view name) const {
  const auto found = object_by_name_.find({&objects_of(type), ns, name});
  return found != object_by_name_.end() ? found->second : nullptr;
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
  slot_by_name_.emplace(HashedView(slot_names_[id] = name), id);
  slots_[id].tie_break = stable_hash(seed_, name);
  return id;
}

void Cluster::release_if_unused(NodeId id) {
  const NodeInfo& info = slots_[id];
  if (info.node || !info.pods.empty() || !info.nominees.empty()) return;
  slot_by_name_.erase(slot_names_[id]);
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
  NodePtr before = replace_node(slots_[known->id], nullptr);
  release_if_unused(known->id);
  return before;
}

std::optional<Object> Cluster::set_object(const Object& object) {
  const Meta& meta = std::get<AnyObject>(object).meta();
  ByNamespace& all = table_for(type_of(object));
  std::optional<Object> before;
  if (const auto known = object_by_name_.find({&all, meta.ns, meta.name}); known != object_by_name_.end()) {
    before = std::exchange(*known->second, object);
  } else {
    auto& [ns, by_name] = *all.try_emplace(meta.ns).first;
    auto& [name, stored] = *by_name.emplace(meta.name, object).first;
    object_by_name_.emplace(ObjectName{&all, ns, name}, &stored);
  }
  ++epoch_;
  notify(&ClusterIndex::object_changed, before ? &*before : nullptr, &object);
  return before;
}

std::optional<Object> Cluster::remove_object(const Object& object) {
  const Meta& meta = std::get<AnyObject>(object).meta();
  const Object* known = find_object(type_of(object), meta.ns, meta.name);
  if (known == nullptr) return std::nullopt;
  const Object before = *known;
  ByNamespace& all = table_for(type_of(object));
  object_by_name_.erase({&all, meta.ns, meta.name});
  ByName& by_name = all[meta.ns];
  by_name.erase(meta.name);
  if (by_name.empty()) all.erase(meta.ns);
  ++epoch_;
  notify(&ClusterIndex::object_changed, &before, nullptr);
  return before;
}

Cluster::Placement Cluster::place(PodPtr pod, const std::string& node_name) {
  // Most versions are of a pod that is already there, and its entry has to be read anyway.
  const Placement* known = find_placed(pod->uid);
  const bool stays = known != nullptr && slot_names_[known->node] == node_name;
  return place(std::move(pod), stays ? known->node : slot_for(node_name));
}

Cluster::Placement Cluster::place(PodPtr pod, NodeId node) {
  const Pod& added = *pod;
  Placement before = put_in(placed_, std::move(pod), node);
  NodeInfo& info = slots_[node];
  if (before.node == node && counts_alike(*before.pod, added)) {
    *std::ranges::find(info.pods, before.pod.get()) = &added;
    // Caches hold pointers to pods, so this is a change to them, though not to any amount.
    ++info.version;
    change_journal_.record(node);
    if (info.node) notify(&ClusterIndex::pod_replaced, *before.pod, added, info);
    return before;
  }
  if (before.pod) {
    NodeInfo& former = slots_[before.node];
    change_pods(former, [&] {
      former.remove(*before.pod);
      if (former.node) notify(&ClusterIndex::pod_removed, *before.pod, former);
    });
  }
  change_pods(info, [&] {
    info.add(added);
    if (info.node) notify(&ClusterIndex::pod_added, added, info);
  });
  if (before.pod) release_if_unused(before.node);
  return before;
}

Cluster::Placement Cluster::unplace(std::string_view uid) {
  Placement before = take_from(placed_, uid);
  if (!before.pod) return before;
  NodeInfo& info = slots_[before.node];
  change_pods(info, [&] {
    info.remove(*before.pod);
    if (info.node) notify(&ClusterIndex::pod_removed, *before.pod, info);
  });
  release_if_unused(before.node);
  return before;
}

Cluster::Placement Cluster::nominate(PodPtr pod, const std::string& node_name) {
  Placement before = drop_nomination(pod->uid);
  const Pod& added = *pod;
  NodeInfo& info = slots_[slot_for(node_name)];
  put_in(nominees_, std::move(pod), info.id);
  change_pods(info, [&] {
    info.nominees.push_back(&added);
    if (info.node) notify(&ClusterIndex::nominee_added, added, info);
  });
  return before;
}

Cluster::Placement Cluster::drop_nomination(std::string_view uid) {
  if (nominees_.empty()) return {};
  Placement before = take_from(nominees_, uid);
  if (!before.pod) return before;
  NodeInfo& info = slots_[before.node];
  change_pods(info, [&] {
    std::erase(info.nominees, before.pod.get());
    if (info.node) notify(&ClusterIndex::nominee_removed, *before.pod, info);
  });
  release_if_unused(before.node);
  return before;
}

}  // namespace berth
