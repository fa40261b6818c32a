#include "plugins/devices/inventory.h"

#include <algorithm>
#include <tuple>

namespace berth::devices {
namespace {

// A change to a slice that reaches more nodes than this makes columns start over, which is cheaper than telling each.
constexpr std::size_t kMostNodesToTell = 128;
constexpr std::size_t kWideChangesKept = 1024;

}  // namespace

bool Inventory::Published::reaches(const Node& node) const {
  return slice->reach.includes(node) || std::ranges::any_of(slice->devices, [&](const Device& each) {
           return each.reach && each.reach->includes(node);
         });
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
    for (const NodeId id : nodes) nodes_[id].stamp = std::max(nodes_[id].stamp + 1, 1U);
  });
}

void Inventory::node_changed(const NodeInfo& info, const Node* before) {
  if (nodes_.size() <= info.id) nodes_.resize(info.id + 1);
  NodeState& state = nodes_[info.id];
  state.stamp = std::max(state.stamp + 1, 1U);
  if (before != nullptr && info.node && before->labels == info.labels()) return;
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
  if (after != nullptr) count_holders(after->held_devices(), 1, after->allocation != nullptr);
  if (before != nullptr) count_holders(before->held_devices(), -1, before->allocation != nullptr);
}

void Inventory::count_holders(std::span<const DeviceId> devices, std::int32_t change, bool is_allocation) {
  if (devices.empty()) return;
  absl::InlinedVector<Usage*, 8> usages;
  for (const DeviceId& id : devices) usages.push_back(&usages_[id]);
  std::vector<NodeId> nodes;
  std::vector<Ptr<Description>> widely_seen;
  for (const Usage* usage : usages) {
    // A stored list may name a device twice.
    if (usage->holders != (change > 0 ? 0 : std::ranges::count(usages, usage))) continue;
    for (const auto& [published, place] : usage->listed_in) {
      if (published->nodes.size() > kMostNodesToTell) {
        widely_seen.push_back(published->descriptions[place]);
      } else {
        nodes.insert(nodes.end(), published->nodes.begin(), published->nodes.end());
      }
    }
  }
  change_supply(std::move(nodes), [&] {
    for (Usage* usage : usages) {
      usage->holders += change;
      usage->allocations += is_allocation ? change : 0;
    }
    for (Ptr<Description>& each : widely_seen) note_wide_change(std::move(each));
  });
  if (change > 0) return;
  for (const DeviceId& id : devices) forget_if_unused(id);
}

void Inventory::forget_if_unused(const DeviceId& device) {
  const auto found = usages_.find(device);
  if (found != usages_.end() && found->second.holders == 0 && found->second.listed_in.empty()) usages_.erase(found);
}

// Leaves out nodes that this index has not been told of yet, as when it is made after them.
absl::flat_hash_set<NodeId> Inventory::nodes_reached_by(const Published& published) const {
  absl::flat_hash_set<NodeId> nodes;
  const auto consider = [&](const NodeInfo& info) {
    if (info.id < nodes_.size() && published.reaches(*info.node)) nodes.insert(info.id);
  };
  if (const std::string& name = published.slice->reach.node_name; name.empty()) {
    cluster_.for_each_node(consider);
  } else if (const NodeInfo* info = cluster_.find_node(name)) {
    consider(*info);
  }
  return nodes;
}

void Inventory::slice_changed(const Ptr<ResourceSlice>& before, const Ptr<ResourceSlice>& after) {
  Published entry{after};
  if (after) {
    for (const Device& device : after->devices) entry.descriptions.push_back(catalog_.description(device.description));
    entry.nodes = nodes_reached_by(entry);
  }
  std::vector<NodeId> nodes(entry.nodes.begin(), entry.nodes.end());
  if (before) {
    const absl::flat_hash_set<NodeId>& former = slices_.at(before->name).nodes;
    nodes.insert(nodes.end(), former.begin(), former.end());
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
  for (const Device& device : slice->devices) {
    Usage& usage = usages_[device_id(slice->driver, slice->pool, device.name)];
    usage.listed_in.emplace_back(&published, published.usages.size());
    published.usages.push_back(&usage);
  }
  by_node_name_[slice->reach.node_name].push_back(&published);
  for (const NodeId id : published.nodes) {
    nodes_[id].slices.push_back(&published);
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
    listed.erase(std::ranges::find(listed, published, &std::pair<const Published*, std::size_t>::first));
    forget_if_unused(id);
  }
  std::vector<Published*>& neighbours = by_node_name_.at(slice.reach.node_name);
  std::erase(neighbours, published);
  if (neighbours.empty()) by_node_name_.erase(slice.reach.node_name);
  for (const NodeId id : published->nodes) {
    std::erase(nodes_[id].slices, published);
    nodes_[id].is_sorted = false;
  }
  slices_.erase(found);
}

// Pools and slices go by name, as they do in Kubernetes from 1.36 on. Earlier releases take them in random order.
void Inventory::sort_pools(NodeState& state) {
  std::ranges::sort(state.slices, [](const Published* one, const Published* other) {
    const ResourceSlice& a = *one->slice;
    const ResourceSlice& b = *other->slice;
    return std::tie(a.driver, a.pool, b.pool_generation, a.name) <
           std::tie(b.driver, b.pool, a.pool_generation, b.name);
  });
  state.current.clear();
  absl::flat_hash_set<const Usage*> seen;
  for (auto next = state.slices.begin(); next != state.slices.end();) {
    const ResourceSlice& first = *(*next)->slice;
    const std::size_t begin = state.current.size();
    const std::string* duplicate = nullptr;
    for (; next != state.slices.end() && (*next)->slice->driver == first.driver && (*next)->slice->pool == first.pool;
         ++next) {
      const Published& published = **next;
      if (published.slice->pool_generation != first.pool_generation) continue;
      state.current.push_back({&published});
      for (std::size_t i = 0;
           i < published.usages.size() && duplicate == nullptr && published.slice->unreadable.empty(); ++i) {
        if (!seen.insert(published.usages[i]).second) duplicate = &published.slice->devices[i].name;
      }
    }
    const std::span<Current> pool = std::span(state.current).subspan(begin);
    // An unreadable slice holds up only the pods that may want its devices, which the Allocator sees to.
    const bool is_incomplete = std::ssize(pool) != first.pool_slices && first.unreadable.empty();
    for (Current& each : pool) each = {each.published, is_incomplete, duplicate};
  }
  state.is_sorted = true;
}

const Supply& Inventory::supply_on(const NodeInfo& node, bool skips_incomplete_pools) {
  NodeState& state = nodes_[node.id];
  if (!state.is_sorted) sort_pools(state);
  supply_.node = node.node.get();
  supply_.offers.clear();
  supply_.unusable_pool = nullptr;
  supply_.taint_rules = taint_rules_;
  for (const auto& [published, is_incomplete, duplicate] : state.current) {
    const ResourceSlice& slice = *published->slice;
    if (supply_.unusable_pool == nullptr && (is_incomplete || duplicate != nullptr)) {
      supply_.unusable_pool = &slice;
      supply_.is_incomplete = is_incomplete;
    }
    if (is_incomplete && skips_incomplete_pools) continue;
    for (std::size_t i = 0; i < slice.devices.size(); ++i) {
      const Device& device = slice.devices[i];
      if (device.reach && !device.reach->includes(*node.node)) continue;
      supply_.offers.push_back(
          {&slice, &device, published->descriptions[i].get(), published->usages[i]->holders > 0, duplicate});
    }
  }
  return supply_;
}

}  // namespace berth::devices
