#include "plugins/volumes/volume_matcher.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <utility>

#include "plugins/volumes/claims.h"

namespace berth {
namespace {

bool refers_to(const ClaimRef& ref, const PersistentVolumeClaim& claim) {
  return ref.ns == claim.ns && ref.name == claim.name && (ref.uid.empty() || ref.uid == claim.uid);
}

bool could_serve(const PersistentVolume& volume, const PersistentVolumeClaim& claim) {
  return volume.storage_class == claim.storage_class && volume.capacity_bytes >= claim.request_bytes &&
         volume.block_mode == claim.block_mode && volume.attributes_class == claim.attributes_class &&
         !volume.terminating;
}

}  // namespace

void VolumePromises::object_changed(const Object* before, const Object* after) {
  const std::type_index kind = type_of(after != nullptr ? *after : *before);
  if (kind != typeid(PersistentVolume) && kind != typeid(PersistentVolumeClaim)) return;
  for (const auto& [pod, watcher] : watchers) watcher();
}

bool is_reachable(const PersistentVolume& volume, const Node& node) {
  return !volume.node_affinity || std::ranges::any_of(volume.node_affinity->terms, [&](const NodeSelectorTerm& term) {
    const auto accepts = [&](const Requirement& each) { return each.accepts(node.labels.find(each.key)); };
    return (!term.expressions.empty() || !term.fields.empty()) && std::ranges::all_of(term.expressions, accepts);
  });
}

VolumeMatcher::VolumeMatcher(const Cluster& cluster, const VolumePromises& promises,
                             const std::vector<Ptr<PersistentVolumeClaim>>& claims) {
  for (const Ptr<PersistentVolumeClaim>& claim : claims) {
    if (is_bound(*claim)) {
      bound_.push_back(cluster.get<PersistentVolume>("", claim->volume_name));
      continue;
    }
    Unbound& unbound = unbound_.emplace_back(Unbound{claim, cluster.get<StorageClass>("", claim->storage_class)});
    if (const std::string* node = claim->annotations.find(kSelectedNodeAnnotation)) unbound.selected_node = *node;
    find_volumes(cluster, promises, unbound);
    find_room(cluster, unbound);
  }
  std::ranges::stable_sort(unbound_, {}, [](const Unbound& each) {
    return std::pair(each.selected_node.empty(), each.claim->request_bytes);
  });
}

void VolumeMatcher::find_volumes(const Cluster& cluster, const VolumePromises& promises, Unbound& unbound) {
  const PersistentVolumeClaim& claim = *unbound.claim;
  absl::flat_hash_map<std::string, bool> promised;  // Whether to this claim.
  for (const auto& [pod, made] : promises.by_pod) {
    for (const VolumePromises::Promise& promise : made) {
      const bool same_claim = promise.claim->uid == claim.uid;
      if (promise.volume) promised[promise.volume->name] = same_claim;
      if (!promise.volume && same_claim) unbound.selected_node = promise.node;
    }
  }
  if (!unbound.selected_node.empty()) return;
  cluster.for_each<PersistentVolume>([&](const Ptr<PersistentVolume>& volume) {
    if (unbound.is_prebound || !could_serve(*volume, claim)) return;
    const auto promise = promised.find(volume->name);
    if (volume->claim || promise != promised.end()) {
      unbound.is_prebound = volume->claim ? refers_to(*volume->claim, claim) : promise->second;
      if (unbound.is_prebound) unbound.volumes = {volume};
    } else if (volume->phase == "Available" && claim.selector.matches(volume->labels) &&
               (claim.access_modes & ~volume->access_modes) == 0) {
      unbound.volumes.push_back(volume);
    }
  });
  std::ranges::stable_sort(unbound.volumes, {}, &PersistentVolume::capacity_bytes);
}

void VolumeMatcher::find_room(const Cluster& cluster, Unbound& unbound) {
  const auto driver = cluster.get<CsiDriver>("", unbound.storage_class->provisioner);
  if (!driver || !driver->reports_capacity) return;
  unbound.room.emplace();
  cluster.for_each<CsiStorageCapacity>([&](const Ptr<CsiStorageCapacity>& room) {
    const auto limit = room->maximum_volume_bytes ? room->maximum_volume_bytes : room->capacity_bytes;
    if (room->storage_class == unbound.storage_class->name && limit && *limit >= unbound.claim->request_bytes)
      unbound.room->push_back(room);
  });
}

unsigned VolumeMatcher::provisioning_problem(const Unbound& unbound, const NodeInfo& node) {
  const StorageClass& storage_class = *unbound.storage_class;
  const auto matches = [&](const LabelSelector& selector) { return selector.matches(node.labels()); };
  if (storage_class.provisioner.empty() || storage_class.provisioner == "kubernetes.io/no-provisioner")
    return kNoVolume;
  if (!storage_class.allowed_topologies.empty() && std::ranges::none_of(storage_class.allowed_topologies, matches))
    return kNoVolume;
  return unbound.room && std::ranges::none_of(*unbound.room, matches, &CsiStorageCapacity::node_topology) ? kNoSpace
                                                                                                          : 0;
}

VolumeMatcher::Outcome VolumeMatcher::on(const NodeInfo& node) const {
  Outcome outcome;
  for (const Ptr<PersistentVolume>& volume : bound_) {
    if (volume && is_reachable(*volume, *node.node)) continue;
    outcome.problems |= volume ? kAffinity : kVolumeMissing;
    break;
  }
  unsigned unbound_problem = 0;
  for (const Unbound& unbound : unbound_) {
    if (!unbound.selected_node.empty() && unbound.selected_node != node.name()) return {outcome.problems | kNoVolume};
    const auto found = std::ranges::find_if(unbound.volumes, [&](const Ptr<PersistentVolume>& volume) {
      return is_reachable(*volume, *node.node) &&
             std::ranges::count(outcome.promises, volume, &VolumePromises::Promise::volume) == 0;
    });
    outcome.promises.push_back({unbound.claim, found != unbound.volumes.end() ? *found : nullptr, node.name()});
    if (found == unbound.volumes.end() && unbound_problem == 0) unbound_problem = provisioning_problem(unbound, node);
  }
  outcome.problems |= unbound_problem;
  return outcome;
}

}  // namespace berth
