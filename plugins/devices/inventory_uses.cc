// How the Inventory counts what is in use.
#include <algorithm>
#include <array>

#include "plugins/devices/inventory.h"

namespace berth::devices {
namespace {

std::string pool_id_of(const DeviceId& device) { return device.substr(0, device.rfind('/')); }

}  // namespace

void Inventory::Supposition::count(Uses uses, int change) {
  inventory_.count_silently(changes_.emplace_back(std::move(uses), change).first, change, false);
}

Inventory::Supposition::~Supposition() {
  for (auto each = changes_.rbegin(); each != changes_.rend(); ++each)
    inventory_.count_silently(each->first, -each->second, false);
}

void Inventory::Published::note_use(std::size_t place) {
  const DeviceSet device = only_device(place);
  taken = (taken & ~device) | (occupancy[place]->is_taken(slice->devices[place]) ? device : 0);
  in_use = (in_use & ~device) | (occupancy[place]->is_in_use() ? device : 0);
}

bool Inventory::is_allocated(const DeviceId& device) const {
  const auto found = usages_.find(device);
  return found != usages_.end() && found->second.occupancy.is_allocated();
}

// `pool` saves a look-up.
Inventory::Usage& Inventory::usage_of(const DeviceId& device, Pool* pool) {
  Usage& usage = usages_[device];
  if (usage.pool == nullptr) {
    usage.pool = pool != nullptr ? pool : &pools_[pool_id_of(device)];
    ++usage.pool->usages;
  }
  return usage;
}

void Inventory::forget_if_unused(const DeviceId& device) {
  const auto found = usages_.find(device);
  if (found == usages_.end() || !found->second.occupancy.empty() || !found->second.listed_in.empty()) return;
  if (Pool& pool = *found->second.pool; --pool.usages == 0 && pool.slices.empty()) pools_.erase(pool_id_of(device));
  usages_.erase(found);
}

void Inventory::count_claim(const ResourceClaim& claim, int change) {
  if (claim.allocation || claim.intent) count_and_tell(claim.uses(), change, claim.allocation != nullptr);
}

// A part that becomes wide has so far been taken for a local one. Others that would follow it become wide with it, so
// that a pool of many slices does not start over for each.
void Inventory::start_over_with_wide_parts() {
  ++resets_;
  for (auto& [name, each] : slices_) {
    if (each.nodes.size() > kMostNodesToTell) (each.pool->has_counters ? each.pool->is_wide : each.is_wide) = true;
  }
}

// False if they are too many.
bool Inventory::add_nodes_that_see(const Usage& usage, std::vector<NodeId>& nodes) {
  const auto add = [&](bool& is_wide, const auto& slices) {
    std::vector<NodeId> more;
    for (auto each = slices.begin(); each != slices.end() && !is_wide; ++each) {
      if ((*each)->nodes.size() <= kMostNodesToTell) {
        more.insert(more.end(), (*each)->nodes.begin(), (*each)->nodes.end());
        std::ranges::sort(more);
        more.erase(std::unique(more.begin(), more.end()), more.end());
      }
      is_wide = std::max(more.size(), (*each)->nodes.size()) > kMostNodesToTell;
      if (is_wide) start_over_with_wide_parts();
    }
    if (!is_wide) nodes.insert(nodes.end(), more.begin(), more.end());
    return !is_wide;
  };
  if (usage.pool->has_counters) return add(usage.pool->is_wide, usage.pool->slices);
  bool are_few = true;
  for (const auto& [published, place] : usage.listed_in) are_few &= add(published->is_wide, std::array{published});
  return are_few;
}

void Inventory::count_and_tell(const Uses& uses, int change, bool is_stored) {
  std::vector<NodeId> nodes;
  absl::InlinedVector<Pool*, 8> changed;
  bool is_wide = false;
  for (const Use& use : uses) {
    const Usage& usage = usage_of(use.device);
    // A stored list may name a device twice.
    const bool is_repeated = uses.size() > 1 && std::ranges::count(uses, use.device, &Use::device) > 1;
    if (!is_repeated && !usage.occupancy.would_change(use.share, change, is_stored)) continue;
    if (usage.pool->has_counters && std::ranges::count(changed, usage.pool) != 0) continue;
    is_wide |= !add_nodes_that_see(usage, nodes);
    changed.push_back(usage.pool);
  }
  change_nodes(std::move(nodes), [&] {
    for (Pool* pool : changed) ++pool->version;
    wide_changes_ += is_wide ? 1 : 0;
    count_silently(uses, change, is_stored);
  });
}

void Inventory::count_silently(const Uses& uses, int change, bool is_stored) {
  for (const Use& use : uses) {
    Usage& usage = usage_of(use.device);
    const int was_in_use = usage.occupancy.is_in_use() ? 1 : 0;
    usage.occupancy.count(use.share, change, is_stored);
    const int step = (usage.occupancy.is_in_use() ? 1 : 0) - was_in_use;
    usage.pool->devices_in_use += step;
    for (const auto& [published, place] : usage.listed_in) {
      published->note_use(place);
      const auto counters = usage.pool->counters.find(published->slice->pool_generation);
      if (counters != usage.pool->counters.end()) counters->second.count(published->slice->devices[place], step);
    }
    if (usage.listed_in.empty()) forget_if_unused(use.device);
  }
}

// Of the slice's generation, on all nodes. Null if the pool has no counters.
const PoolCounters* Inventory::counters_of(const Published& published) {
  Pool& pool = *published.pool;
  if (!pool.has_counters) return nullptr;
  const std::int64_t generation = published.slice->pool_generation;
  if (const auto known = pool.counters.find(generation); known != pool.counters.end()) return &known->second;
  std::vector<const ResourceSlice*> slices;
  for (const Published* each : pool.slices) {
    if (each->slice->pool_generation == generation) slices.push_back(each->slice.get());
  }
  Ptr<CounterTable> table =
      counter_tables_.get(CounterTable::key_of(slices), [&] { return std::make_shared<const CounterTable>(slices); });
  PoolCounters& counters = pool.counters.emplace(generation, std::move(table)).first->second;
  for (const Published* each : pool.slices) {
    if (each->slice->pool_generation == generation)
      for_each_place(each->in_use, [&](std::size_t place) { counters.count(each->slice->devices[place], 1); });
  }
  return &counters;
}

// Whether the stored allocations overdraw a counter that the device draws on.
bool Inventory::overdraws_counters(const Published& published, const Device& device) {
  const PoolCounters* counters = counters_of(published);
  if (counters == nullptr || !counters->is_overdrawn()) return false;
  PoolCounters stored = *counters;
  for (const Published* each : published.pool->slices) {
    if (each->slice->pool_generation != published.slice->pool_generation) continue;
    for_each_place(each->in_use, [&](std::size_t place) {
      if (!each->occupancy[place]->is_allocated()) stored.count(each->slice->devices[place], -1);
    });
  }
  return std::ranges::any_of(stored.table().draws_of(device),
                             [&](const CounterTable::Draw& each) { return stored.left(each.counter) < 0; });
}

std::optional<DeviceId> Inventory::find_overallocated(const Uses& uses, bool are_stored) {
  if (!are_stored) count_silently(uses, 1, true);
  const auto found = std::ranges::find_if(uses, [&](const Use& use) {
    const Usage& usage = usages_.at(use.device);
    return usage.occupancy.is_overallocated(nullptr) || std::ranges::any_of(usage.listed_in, [&](const auto& listing) {
             const Published& published = *listing.first;
             const Device& device = published.slice->devices[listing.second];
             return published.slice->pool_generation == usage.pool->census.generation &&
                    (usage.occupancy.is_overallocated(&device) || overdraws_counters(published, device));
           });
  });
  if (!are_stored) count_silently(uses, -1, true);
  return found != uses.end() ? std::optional(found->device) : std::nullopt;
}

}  // namespace berth::devices
