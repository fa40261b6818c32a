#include "plugins/devices/inventory.h"

#include <algorithm>
#include <tuple>

#include "framework/model/cache_key.h"

namespace berth::devices {
namespace {

// A change to a slice that reaches more nodes than this makes columns start over, which is cheaper than telling each.
constexpr std::size_t kMostNodesToTell = 128;
constexpr std::size_t kWideChangesKept = 1024;

DeviceSet reachable_from(const Node& node, const ResourceSlice& slice) {
  DeviceSet reachable = 0;
  for (std::size_t i = 0; i < slice.devices.size(); ++i) {
    const std::optional<Reach>& reach = slice.devices[i].reach;
    if (!reach || reach->includes(node)) reachable |= only_device(i);
  }
  return reachable;
}

}  // namespace

bool Inventory::Published::reaches(const Node& node) const {
  const auto is_reached = [&](const Device& each) { return each.reach && each.reach->includes(node); };
  return slice->reach.includes(node) || (has_device_reach && std::ranges::any_of(slice->devices, is_reached));
}

void Inventory::Census::add(const ResourceSlice& slice) {
  if (slices == 0 || slice.pool_generation > generation) *this = {slice.pool_generation};
  slices += slice.pool_generation == generation ? 1 : 0;
}

Inventory::Standing Inventory::Census::standing_of(const ResourceSlice& slice) const {
  if (slice.pool_generation < generation) return Standing::kOutdated;
  return slices == slice.pool_slices ? Standing::kComplete : Standing::kIncomplete;
}

bool Inventory::is_allocated(const DeviceId& device) const {
  const auto found = usages_.find(device);
  return found != usages_.end() && found->second.allocations > 0;
}

bool Inventory::is_affected(const Need& need, std::uint64_t seen) const {
  const std::uint64_t unseen = wide_changes_ - seen;
  return unseen > latest_wide_changes_.size() ||
         std::any_of(latest_wide_changes_.end() - static_cast<std::ptrdiff_t>(unseen), latest_wide_changes_.end(),
                     [&](const Ptr<Description>& each) { return !each || need.may_select(*each); });
}

void Inventory::note_wide_change(Ptr<Description> description) {
  ++wide_changes_;
  latest_wide_changes_.push_back(std::move(description));
  if (latest_wide_changes_.size() > kWideChangesKept) latest_wide_changes_.pop_front();
}

template <class Edit>
void Inventory::change_supply(std::vector<NodeId> nodes, Edit&& edit) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  cluster_.change_nodes(nodes, [&] {
    edit();
    for (const NodeId id : nodes) stamps_[id] = std::max(stamps_[id] + 1, 1U);
  });
}

Inventory::NodeState& Inventory::state_of(NodeId node) {
  if (nodes_.size() <= node) nodes_.resize(stamps_.size());
  return nodes_[node];
}

void Inventory::node_changed(const NodeInfo& info, const Node* before) {
  if (stamps_.size() <= info.id) stamps_.resize(info.id + 1, 1);
  stamps_[info.id] = std::max(stamps_[info.id] + 1, 1U);
  if (before != nullptr && info.node && before->labels == info.labels()) return;
  if (slices_.empty() && nodes_.size() <= info.id) return;
  NodeState& state = state_of(info.id);
  for (Published* each : std::exchange(state.slices, {})) each->nodes.erase(info.id);
  state.is_sorted = false;
  if (!info.node || slices_.empty()) return;
  for (const std::string& name : {info.name(), std::string()}) {
    const auto listed = by_node_name_.find(name);
    if (listed == by_node_name_.end()) continue;
    for (Published* each : listed->second) {
      if (each->reaches(*info.node) && each->nodes.insert(info.id).second) state.slices.push_back(each);
    }
  }
}

void Inventory::object_changed(const Object* before, const Object* after) {
  const Object* either = after != nullptr ? after : before;
  if (object_as<ResourceClaim>(either) != nullptr) {
    claim_changed(object_as<ResourceClaim>(before), object_as<ResourceClaim>(after));
  } else if (object_as<ResourceSlice>(either) != nullptr) {
    slice_changed(before != nullptr ? object_ptr<ResourceSlice>(*before) : nullptr,
                  after != nullptr ? object_ptr<ResourceSlice>(*after) : nullptr);
  } else if (const auto* rule = object_as<DeviceTaintRule>(either)) {
    std::erase_if(taint_rules_, [&](const Ptr<DeviceTaintRule>& each) { return each->name == rule->name; });
    if (after != nullptr) taint_rules_.push_back(object_ptr<DeviceTaintRule>(*after));
    note_wide_change(nullptr);
  }
}

// The new holds come first, so that a device that stays taken never looks free.
void Inventory::claim_changed(const ResourceClaim* before, const ResourceClaim* after) {
  if (after != nullptr) count_holders(*after, 1);
  if (before != nullptr) count_holders(*before, -1);
}

Inventory::UsageEntry& Inventory::usage_of(const DeviceId& device) { return *usages_.try_emplace(device).first; }

Inventory::Usages Inventory::usages_of(const Allocation& allocation) {
  Usages usages;
  for (const AllocatedDevice& each : allocation.devices) {
    if (each.admin_access) continue;
    set_device_id(id_, each.driver, each.pool, each.device);
    usages.push_back(&usage_of(id_));
  }
  return usages;
}

void Inventory::count_holders(const ResourceClaim& claim, std::int32_t change) {
  if (claim.allocation) return count_holders(usages_of(*claim.allocation), change, true);
  if (!claim.intent) return;
  Usages usages;
  for (const DeviceId& id : claim.intent->devices) usages.push_back(&usage_of(id));
  count_holders(usages, change, false);
}

void Inventory::count_holders(const Usages& usages, std::int32_t change, bool is_allocation) {
  std::vector<NodeId> nodes;
  std::vector<Ptr<Description>> widely_seen;
  std::vector<DeviceId> unlisted;
  for (const UsageEntry* entry : usages) {
    const auto& [id, usage] = *entry;
    // A stored list may name a device twice.
    if (usage.holders != (change > 0 ? 0 : std::ranges::count(usages, entry))) continue;
    if (change < 0 && usage.listed_in.empty()) unlisted.push_back(id);
    for (const auto& [published, place] : usage.listed_in) {
      if (published->nodes.size() > kMostNodesToTell) {
        widely_seen.push_back(published->layout->descriptions[place]);
      } else {
        nodes.insert(nodes.end(), published->nodes.begin(), published->nodes.end());
      }
    }
  }
  change_supply(std::move(nodes), [&] {
    for (UsageEntry* entry : usages) {
      Usage& usage = entry->second;
      usage.holders += change;
      usage.allocations += is_allocation ? change : 0;
      for (const auto& [published, place] : usage.listed_in)
        published->taken = (published->taken & ~only_device(place)) | (usage.holders > 0 ? only_device(place) : 0);
    }
    for (Ptr<Description>& each : widely_seen) note_wide_change(std::move(each));
  });
  for (const DeviceId& id : unlisted) forget_if_unused(id);
}

void Inventory::forget_if_unused(const DeviceId& device) {
  const auto found = usages_.find(device);
  if (found != usages_.end() && found->second.holders == 0 && found->second.listed_in.empty()) usages_.erase(found);
}

// Leaves out nodes that this index has not been told of yet, as when it is made after them.
absl::flat_hash_set<NodeId> Inventory::nodes_reached_by(const Published& published) const {
  absl::flat_hash_set<NodeId> nodes;
  const auto consider = [&](const NodeInfo& info) {
    if (info.id < stamps_.size() && published.reaches(*info.node)) nodes.insert(info.id);
  };
  if (const std::string& name = published.slice->reach.node_name; name.empty()) {
    cluster_.for_each_node(consider);
  } else if (const NodeInfo* info = cluster_.find_node(name)) {
    consider(*info);
  }
  return nodes;
}

Ptr<Layout> Inventory::layout_of(const ResourceSlice& slice) {
  std::vector<Ptr<Description>> descriptions;
  std::string key;
  for (const Device& device : slice.devices) {
    descriptions.push_back(catalog_.description(device.description));
    key += CacheKey::of(descriptions.back()->slot, device.left_out, static_cast<std::uint32_t>(device.taints.size()));
    for (const Taint& taint : device.taints) key += CacheKey::of(taint.key, taint.value, taint.effect);
  }
  return layouts_.get(std::move(key), [&] {
    const bool is_unreadable = !slice.devices.empty() && slice.devices.front().left_out == LeftOut::kUnreadable;
    return std::make_shared<const Layout>(Layout{++serials_, std::move(descriptions), is_unreadable});
  });
}

// Adds the nodes of the pool's other slices whose standing changes when `before` gives way to `after`.
void Inventory::add_nodes_of_siblings(const ResourceSlice* before, const ResourceSlice* after, const PoolId& id,
                                      std::vector<NodeId>& nodes) const {
  const auto found = pools_.find(id);
  if (found == pools_.end()) return;
  const Pool& pool = found->second;
  Census next;
  if (after != nullptr && after->driver == id.first && after->pool == id.second) next.add(*after);
  for (const Published* each : pool.slices) {
    if (each->slice.get() != before) next.add(*each->slice);
  }
  for (const Published* each : pool.slices) {
    if (pool.census.standing_of(*each->slice) != next.standing_of(*each->slice))
      nodes.insert(nodes.end(), each->nodes.begin(), each->nodes.end());
  }
}

void Inventory::slice_changed(const Ptr<ResourceSlice>& before, const Ptr<ResourceSlice>& after) {
  Published entry{after};
  if (after) {
    entry.layout = layout_of(*after);
    entry.serial = ++serials_;
    entry.has_device_reach =
        std::ranges::any_of(after->devices, [](const Device& each) { return each.reach.has_value(); });
    entry.nodes = nodes_reached_by(entry);
  }
  std::vector<NodeId> nodes(entry.nodes.begin(), entry.nodes.end());
  if (before) {
    const absl::flat_hash_set<NodeId>& former = slices_.at(before->name).nodes;
    nodes.insert(nodes.end(), former.begin(), former.end());
  }
  const ResourceSlice* replaced = before ? slices_.at(before->name).slice.get() : nullptr;
  for (const ResourceSlice* each : {replaced, after.get()}) {
    if (each != nullptr) add_nodes_of_siblings(replaced, after.get(), {each->driver, each->pool}, nodes);
  }
  const bool is_wide = nodes.size() > 2 * kMostNodesToTell;
  if (is_wide) nodes.clear();
  change_supply(std::move(nodes), [&] {
    if (before) withdraw(before->name);
    if (after) publish(std::move(entry));
    if (is_wide) note_wide_change(nullptr);
  });
}

void Inventory::publish(Published entry) {
  const Ptr<ResourceSlice> slice = entry.slice;
  Published& published = slices_[slice->name] = std::move(entry);
  Pool& pool = pools_[{slice->driver, slice->pool}];
  pool.slices.push_back(&published);
  pool.census.add(*slice);
  published.pool = &pool;
  for (std::size_t place = 0; place < slice->devices.size(); ++place) {
    Usage& usage = usages_[device_id(slice->driver, slice->pool, slice->devices[place].name)];
    pool.may_repeat_names |= !usage.listed_in.empty();
    usage.listed_in.emplace_back(&published, place);
    if (usage.holders > 0) published.taken |= only_device(place);
  }
  by_node_name_[slice->reach.node_name].push_back(&published);
  for (const NodeId id : published.nodes) {
    state_of(id).slices.push_back(&published);
    nodes_[id].is_sorted = false;
  }
}

void Inventory::withdraw(const std::string& slice_name) {
  const auto found = slices_.find(slice_name);
  Published* published = &found->second;
  const ResourceSlice& slice = *published->slice;
  for (const Device& device : slice.devices) {
    const DeviceId id = device_id(slice.driver, slice.pool, device.name);
    auto& listed = usages_.at(id).listed_in;
    listed.erase(std::ranges::find(listed, published, &std::pair<Published*, std::size_t>::first));
    forget_if_unused(id);
  }
  const auto pool = pools_.find(PoolId(slice.driver, slice.pool));
  std::erase(pool->second.slices, published);
  pool->second.census = {};
  for (const Published* each : pool->second.slices) pool->second.census.add(*each->slice);
  if (pool->second.slices.empty()) pools_.erase(pool);
  std::vector<Published*>& neighbours = by_node_name_.at(slice.reach.node_name);
  std::erase(neighbours, published);
  if (neighbours.empty()) by_node_name_.erase(slice.reach.node_name);
  for (const NodeId id : published->nodes) {
    std::erase(nodes_[id].slices, published);
    nodes_[id].is_sorted = false;
  }
  slices_.erase(found);
}

const std::string* Inventory::find_duplicate(std::span<const Current> pool) {
  if (!pool.front().published->pool->may_repeat_names) return nullptr;
  absl::flat_hash_set<std::string_view> seen;
  for (const Current& each : pool) {
    if (!each.published->slice->unreadable.empty()) continue;
    for (const Device& device : each.published->slice->devices) {
      if (!seen.insert(device.name).second) return &device.name;
    }
  }
  return nullptr;
}

// Pools and slices go by name, as they do in Kubernetes from 1.36 on. Earlier releases take them in random order.
void Inventory::sort_pools(NodeState& state, const Node& node) {
  std::ranges::sort(state.slices, [](const Published* one, const Published* other) {
    const ResourceSlice& a = *one->slice;
    const ResourceSlice& b = *other->slice;
    return std::tie(a.driver, a.pool, b.pool_generation, a.name) <
           std::tie(b.driver, b.pool, a.pool_generation, b.name);
  });
  state.current.clear();
  state.current.reserve(state.slices.size());
  for (auto next = state.slices.begin(); next != state.slices.end();) {
    const Published& first = **next;
    const std::size_t begin = state.current.size();
    for (; next != state.slices.end() && (*next)->pool == first.pool; ++next) {
      const ResourceSlice& slice = *(*next)->slice;
      if (slice.pool_generation != first.slice->pool_generation) continue;
      state.current.push_back(
          {.published = *next, .reachable = (*next)->has_device_reach ? reachable_from(node, slice) : ~DeviceSet{0}});
    }
    const std::span<Current> pool = std::span(state.current).subspan(begin);
    // An unreadable slice holds up only the pods that may want its devices, which the Allocator sees to.
    const bool is_partial = std::ssize(pool) != first.slice->pool_slices && first.slice->unreadable.empty();
    const std::string* duplicate = find_duplicate(pool);
    for (Current& each : pool) {
      each.duplicate = duplicate;
      each.first_of_partial_pool = is_partial ? &first : nullptr;
    }
  }
  state.is_sorted = true;
}

// As in kube-scheduler, a node that sees a whole generation of a pool takes no notice of the slices elsewhere.
const Outline& Inventory::outline_on(const NodeInfo& node, bool skips_incomplete_pools) {
  NodeState& state = state_of(node.id);
  if (!state.is_sorted) sort_pools(state, *node.node);
  outline_.parts.clear();
  outline_.unusable_pool = nullptr;
  outline_.taint_rules = taint_rules_;
  for (const auto& [published, duplicate, reachable, first] : state.current) {
    Standing standing = first == nullptr ? Standing::kComplete : Standing::kIncomplete;
    if (first != nullptr && skips_incomplete_pools) standing = first->pool->census.standing_of(*first->slice);
    if (standing == Standing::kOutdated) continue;
    const bool is_incomplete = standing == Standing::kIncomplete;
    if (outline_.unusable_pool == nullptr && (is_incomplete || duplicate != nullptr)) {
      outline_.unusable_pool = published->slice.get();
      outline_.is_incomplete = is_incomplete;
    }
    if (is_incomplete && skips_incomplete_pools) continue;
    outline_.parts.push_back(
        {published->slice.get(), published->serial, published->layout.get(), duplicate, reachable, published->taken});
  }
  return outline_;
}

const Supply& Inventory::supply_on(const NodeInfo& node, bool skips_incomplete_pools) {
  const Outline& outline = outline_on(node, skips_incomplete_pools);
  supply_.node = node.node.get();
  supply_.unusable_pool = outline.unusable_pool;
  supply_.is_incomplete = outline.is_incomplete;
  supply_.taint_rules = outline.taint_rules;
  supply_.offers.clear();
  for (const Outline::Part& part : outline.parts) {
    for (std::size_t i = 0; i < part.layout->descriptions.size(); ++i) {
      if ((part.reachable & only_device(i)) == 0) continue;
      supply_.offers.push_back({part.slice, &part.slice->devices[i], part.layout->descriptions[i].get(),
                                (part.taken & only_device(i)) != 0, part.duplicate});
    }
  }
  return supply_;
}

}  // namespace berth::devices
