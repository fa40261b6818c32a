#include "plugins/volumes/volume_matcher.h"

#include <algorithm>
#include <utility>

#include "framework/model/cache_key.h"
#include "plugins/volumes/claims.h"

namespace berth {
namespace {

constexpr std::size_t kFewBins = 4;

// All that is asked of a volume that is already meant for the claim.
bool could_serve(const PersistentVolume& volume, const PersistentVolumeClaim& claim) {
  return volume.storage_class == claim.storage_class && volume.capacity_bytes >= claim.request_bytes &&
         volume.block_mode == claim.block_mode && volume.attributes_class == claim.attributes_class &&
         !volume.terminating && volume.unreadable.empty();
}

bool suits(const PersistentVolume& volume, const PersistentVolumeClaim& claim) {
  return could_serve(volume, claim) && claim.selector.matches(volume.labels) &&
         (claim.access_modes & ~volume.access_modes) == 0;
}

}  // namespace

BoundVolume::BoundVolume(const PersistentVolume* volume) {
  if (volume == nullptr) return;
  is_missing_ = false;
  reach_ = reach_of(*volume);
  const Migration* migration = migration_of(volume->disk.type);
  if (migration == nullptr) return;
  migrated_reach_ = migrated_reach_of(*volume);
  if (migrated_reach_ != reach_) migration_ = migration;
}

bool BoundVolume::is_usable_on(const NodeInfo& node, const NodeVolumes& node_volumes) const {
  const bool has_driver = migration_ != nullptr && has_migrated(node_volumes.on(node.id).csi_node.get(), *migration_);
  return reaches(has_driver ? migrated_reach_ : reach_, node.labels());
}

std::string BoundVolume::key() const {
  return CacheKey::of(is_missing_, reach_, migration_ != nullptr ? migration_->driver : "", migrated_reach_);
}

VolumeMatcher::VolumeMatcher(const Cluster& cluster, const VolumeSupply& supply, const NodeVolumes& node_volumes,
                             const std::vector<Ptr<PersistentVolumeClaim>>& claims)
    : supply_(supply), node_volumes_(node_volumes) {
  for (const Ptr<PersistentVolumeClaim>& claim : claims) {
    if (is_bound(*claim)) {
      bound_.emplace_back(cluster.get<PersistentVolume>("", claim->volume_name).get());
    } else {
      unbound_.push_back(describe(cluster, claim));
    }
  }
  std::ranges::stable_sort(unbound_, {}, [](const Unbound& each) {
    return std::pair(each.selected_node.empty(), each.claim->request_bytes);
  });
}

VolumeMatcher::Unbound VolumeMatcher::describe(const Cluster& cluster, const Ptr<PersistentVolumeClaim>& claim) const {
  Unbound unbound{claim, cluster.get<StorageClass>("", claim->storage_class),
                  &supply_.revision_of(claim->storage_class)};
  const auto driver = cluster.get<CsiDriver>("", unbound.storage_class->provisioner);
  unbound.needs_capacity = driver && driver->reports_capacity;
  unbound.selected_node = supply_.node_promised_to(*claim);
  const std::string* selected = claim->annotations.find(kSelectedNodeAnnotation);
  if (selected != nullptr && unbound.selected_node.empty()) unbound.selected_node = *selected;
  if (!unbound.selected_node.empty()) return unbound;
  for (const Ptr<PersistentVolume>& volume : supply_.volumes_meant_for(*claim)) {
    if (!could_serve(*volume, *claim)) continue;
    unbound.prebound = volume;
    unbound.prebound_reach = reach_of(*volume);
    break;
  }
  return unbound;
}

std::string VolumeMatcher::key() const {
  std::string key = CacheKey::of(bound_.size());
  for (const BoundVolume& volume : bound_) key += volume.key();
  for (const Unbound& each : unbound_) {
    const PersistentVolumeClaim& claim = *each.claim;
    key += CacheKey::of(claim.storage_class, claim.request_bytes, claim.access_modes, claim.block_mode,
                        claim.attributes_class, claim.selector, each.storage_class->provisioner,
                        each.storage_class->allowed_topologies, each.needs_capacity, each.selected_node,
                        each.prebound ? each.prebound->capacity_bytes : -1, each.prebound_reach);
  }
  return key;
}

std::uint64_t VolumeMatcher::revision() const {
  std::uint64_t sum = 0;
  for (const Unbound& each : unbound_) sum += *each.revision;
  return sum;
}

// Smallest first. Each of the pod's claims takes one volume, so one bin for each claim is enough.
VolumeMatcher::SuitableBins VolumeMatcher::suitable_bins(const Unbound& unbound, const VolumePool& pool) const {
  SuitableBins* known = pool.bins.size() > kFewBins ? &unbound.searched_pools[&pool] : nullptr;
  if (known != nullptr && known->version == pool.bins_version) return *known;
  SuitableBins found{pool.bins_version};
  auto bin = pool.bins.lower_bound({unbound.claim->request_bytes, ""});
  for (; bin != pool.bins.end() && found.bins.size() < unbound_.size(); ++bin) {
    if (suits(*bin->second.begin()->second, *unbound.claim)) found.bins.push_back(&*bin);
  }
  if (known != nullptr) *known = found;
  return found;
}

// The smallest suitable volume that the pod's other claims have left. Ties go by the bin's key before the volume's
// name, so that which volume of a bin is free never decides whether the next claim finds one.
const Ptr<PersistentVolume>* VolumeMatcher::find_volume(const Unbound& unbound, const NodeInfo& node,
                                                        const Outcome& so_far) const {
  if (!unbound.selected_node.empty()) return nullptr;
  if (unbound.prebound) return reaches(unbound.prebound_reach, node.labels()) ? &unbound.prebound : nullptr;
  const auto is_left = [&](const VolumePool::Bin::value_type& volume) {
    return std::ranges::count(so_far.choices, &volume.second, &Choice::volume) == 0;
  };
  const VolumePool::BinKey* best_key = nullptr;
  const Ptr<PersistentVolume>* best = nullptr;
  supply_.for_each_pool(node, unbound.claim->storage_class, [&](const VolumePool& pool) {
    for (const BinRef bin : suitable_bins(unbound, pool).bins) {
      const auto volume = std::ranges::find_if(bin->second, is_left);
      if (volume == bin->second.end()) continue;
      if (best == nullptr || std::tie(bin->first, volume->first) < std::tie(*best_key, (*best)->name)) {
        best_key = &bin->first;
        best = &volume->second;
      }
      return;
    }
  });
  return best;
}

// Returns the problem with provisioning a volume for the node, if there is one.
unsigned VolumeMatcher::find_capacity(const Unbound& unbound, const NodeInfo& node, Choice& choice) const {
  const StorageClass& storage_class = *unbound.storage_class;
  if (storage_class.provisioner.empty() || storage_class.provisioner == "kubernetes.io/no-provisioner")
    return kNoVolume;
  if (!storage_class.allowed_topologies.empty() && !reaches(storage_class.allowed_topologies, node.labels()))
    return kNoVolume;
  if (!unbound.needs_capacity) return 0;
  const decltype(VolumePool::capacities)::value_type* largest = nullptr;
  supply_.for_each_pool(node, storage_class.name, [&](const VolumePool& pool) {
    if (!pool.capacities.empty() && (largest == nullptr || largest->first < pool.capacities.rbegin()->first))
      largest = &*pool.capacities.rbegin();
  });
  if (largest == nullptr || largest->first.first < unbound.claim->request_bytes) return kNoSpace;
  choice.capacity = largest->second.get();
  return 0;
}

VolumeMatcher::Outcome VolumeMatcher::on(const NodeInfo& node) const {
  Outcome outcome;
  for (const BoundVolume& volume : bound_) {
    if (volume.is_usable_on(node, node_volumes_)) continue;
    outcome.problems |= volume.is_missing() ? kVolumeMissing : kAffinity;
    break;
  }
  unsigned unbound_problem = 0;
  for (const Unbound& unbound : unbound_) {
    if (!unbound.selected_node.empty() && unbound.selected_node != node.name()) return {outcome.problems | kNoVolume};
    Choice choice{&unbound.claim, find_volume(unbound, node, outcome)};
    if (choice.volume == nullptr && unbound_problem == 0) unbound_problem = find_capacity(unbound, node, choice);
    outcome.choices.push_back(choice);
  }
  outcome.problems |= unbound_problem;
  return outcome;
}

}  // namespace berth
