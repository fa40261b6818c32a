#include "plugins/volumes/volume_supply.h"

#include <algorithm>
#include <functional>

#include "framework/model/cache_key.h"

namespace berth {
namespace {

bool is_available(const PersistentVolume& volume) {
  return !volume.claim && volume.phase == "Available" && !volume.terminating && volume.unreadable.empty();
}

std::string claim_key_of(const ClaimRef& reference) { return reference.ns + '/' + reference.name; }

// Removes one `value` from the list under `key`, and the list if it is then empty.
template <class Lists>
void remove_from_list(Lists& lists, const std::string& key, const std::string& value) {
  const auto list = lists.find(key);
  list->second.erase(std::ranges::find(list->second, value));
  if (list->second.empty()) lists.erase(list);
}

}  // namespace

const std::uint64_t& VolumeSupply::revision_of(const std::string& storage_class) const {
  return revisions_[std::hash<std::string>()(storage_class) % revisions_.size()];
}

void VolumeSupply::node_changed(const NodeInfo& info, const Node* before) {
  if (before == nullptr || !info.node || before->labels != info.labels()) areas_.update(info);
}

void VolumeSupply::object_changed(const Object* before, const Object* after) {
  const auto* old_volume = object_as<PersistentVolume>(before);
  const auto* new_volume = object_as<PersistentVolume>(after);
  if (old_volume != nullptr && old_volume->claim)
    remove_from_list(referring_volumes_, claim_key_of(*old_volume->claim), old_volume->name);
  if (new_volume != nullptr && new_volume->claim)
    referring_volumes_[claim_key_of(*new_volume->claim)].push_back(new_volume->name);
  if (old_volume != nullptr || new_volume != nullptr)
    return refresh_volume((new_volume != nullptr ? new_volume : old_volume)->name);
  if (const auto* capacity = find_ptr<CsiStorageCapacity>(before)) set_capacity(*capacity, false);
  if (const auto* capacity = find_ptr<CsiStorageCapacity>(after)) set_capacity(*capacity, true);
}

// `bin` is the one bin that `edit` adds a volume to or takes one from, if that is all it does.
template <class Edit>
void VolumeSupply::edit_pool(const std::string& storage_class, const Reach& reach, const VolumePool::BinKey* bin,
                             Edit&& edit) {
  const auto [entry, is_new] = pools_.try_emplace(CacheKey::of(storage_class, reach));
  VolumePool& pool = entry->second;
  if (is_new) {
    pool = {storage_class, reach};
    areas_.add(&pool, reach);
  }
  const auto twins = bin != nullptr ? pool.bins.find(*bin) : pool.bins.end();
  if (twins != pool.bins.end() && twins->second.size() > kMaxClaimsPerColumn) {
    edit(pool);
  } else if (const auto nodes = areas_.few_nodes_in(reach)) {
    cluster_.change_nodes(*nodes, [&] { edit(pool); });
  } else {
    edit(pool);
    ++revisions_[&revision_of(storage_class) - revisions_.data()];
  }
  if (!pool.bins.empty() || !pool.capacities.empty()) return;
  areas_.remove(&pool, reach);
  pools_.erase(entry);
}

void VolumeSupply::set_free(const Ptr<PersistentVolume>& volume, bool is_free) {
  const VolumePool::BinKey key(volume->capacity_bytes, CacheKey::of(volume->access_modes, volume->block_mode,
                                                                    volume->attributes_class, volume->labels));
  edit_pool(volume->storage_class, reach_of(*volume), &key, [&](VolumePool& pool) {
    const auto [bin, is_new] = pool.bins.try_emplace(key);
    if (is_free) {
      bin->second[volume->name] = volume;
    } else {
      bin->second.erase(volume->name);
    }
    if (is_new || bin->second.empty()) pool.bins_version = ++last_bins_version_;
    if (bin->second.empty()) pool.bins.erase(bin);
  });
}

void VolumeSupply::refresh_volume(const std::string& name) {
  if (const auto listed = free_.extract(name)) set_free(listed.mapped(), false);
  const auto volume = cluster_.get<PersistentVolume>("", name);
  if (!volume || !is_available(*volume) || promises_by_volume_.contains(name)) return;
  free_[name] = volume;
  set_free(volume, true);
}

void VolumeSupply::set_capacity(const Ptr<CsiStorageCapacity>& capacity, bool exists) {
  const auto largest = capacity->maximum_volume_bytes ? capacity->maximum_volume_bytes : capacity->capacity_bytes;
  if (!largest || capacity->node_topology.absent || !capacity->unreadable.empty()) return;
  edit_pool(capacity->storage_class, {capacity->node_topology}, nullptr, [&](VolumePool& pool) {
    if (exists) {
      pool.capacities[{*largest, capacity->key()}] = capacity;
    } else {
      pool.capacities.erase({*largest, capacity->key()});
    }
  });
}

std::vector<Ptr<PersistentVolume>> VolumeSupply::volumes_meant_for(const PersistentVolumeClaim& claim) const {
  std::vector<Ptr<PersistentVolume>> volumes;
  const std::string key = claim.key();
  if (const auto names = referring_volumes_.find(key); names != referring_volumes_.end()) {
    for (const std::string& name : names->second) {
      const auto volume = cluster_.get<PersistentVolume>("", name);
      if (volume->claim->uid.empty() || volume->claim->uid == claim.uid) volumes.push_back(volume);
    }
  }
  if (const auto pods = promising_pods_.find(key); pods != promising_pods_.end()) {
    for (const std::string& pod : pods->second) {
      for (const VolumePromise& promise : promises_by_pod_.at(pod)) {
        if (!promise.volume || promise.claim->name != claim.name || promise.claim->uid != claim.uid) continue;
        const auto volume = cluster_.get<PersistentVolume>("", promise.volume->name);
        if (volume && !volume->claim) volumes.push_back(volume);
      }
    }
  }
  std::ranges::sort(volumes, {}, &PersistentVolume::name);
  return volumes;
}

std::string VolumeSupply::node_promised_to(const PersistentVolumeClaim& claim) const {
  const auto pods = promising_pods_.find(claim.key());
  if (pods == promising_pods_.end()) return {};
  for (const std::string& pod : pods->second) {
    for (const VolumePromise& promise : promises_by_pod_.at(pod)) {
      if (!promise.volume && promise.claim->name == claim.name && promise.claim->uid == claim.uid) return promise.node;
    }
  }
  return {};
}

void VolumeSupply::promise(const std::string& pod_uid, std::vector<VolumePromise> promises) {
  release(pod_uid);
  for (const VolumePromise& promise : promises) {
    promising_pods_[promise.claim->key()].push_back(pod_uid);
    if (promise.volume && ++promises_by_volume_[promise.volume->name] == 1) refresh_volume(promise.volume->name);
  }
  promises_by_pod_[pod_uid] = std::move(promises);
}

void VolumeSupply::release(const std::string& pod_uid) {
  const auto made = promises_by_pod_.extract(pod_uid);
  if (!made) return;
  for (const VolumePromise& promise : made.mapped()) {
    remove_from_list(promising_pods_, promise.claim->key(), pod_uid);
    if (!promise.volume || --promises_by_volume_[promise.volume->name] != 0) continue;
    promises_by_volume_.erase(promise.volume->name);
    refresh_volume(promise.volume->name);
  }
}

const std::vector<VolumePromise>* VolumeSupply::promises_of(const std::string& pod_uid) const {
  const auto found = promises_by_pod_.find(pod_uid);
  return found != promises_by_pod_.end() ? &found->second : nullptr;
}

}  // namespace berth
