#include "plugins/devices/inventory.h"

#include <algorithm>
#include <tuple>

#include "framework/model/cache_key.h"

namespace berth::devices {
namespace {

std::string pool_id(const ResourceSlice& slice) { return slice.driver + '/' + slice.pool; }

bool uses_counters(const ResourceSlice& slice) {
  return slice.counter_sets ||
         std::ranges::any_of(slice.devices, [](const Device& each) { return each.consumes != nullptr; });
}

}  // namespace

bool Inventory::Published::reaches(const Node& node) const {
  const auto is_reached = [&](const Device& each) { return each.reach && each.reach->includes(node); };
  return slice->reach.includes(node) || (has_device_reach && std::ranges::any_of(slice->devices, is_reached));
}

DeviceSet Inventory::Published::reachable_from(const Node& node) const {
  if (!has_device_reach) return slice->devices.empty() ? 0 : ~DeviceSet{0} >> (128 - slice->devices.size());
  DeviceSet reachable = 0;
  for (std::size_t i = 0; i < slice->devices.size(); ++i) {
    const std::optional<Reach>& reach = slice->devices[i].reach;
    if (!reach || reach->includes(node)) reachable |= only_device(i);
  }
  return reachable;
}

void Inventory::Census::add(const ResourceSlice& slice) {
  if (slices == 0 || slice.pool_generation > generation) *this = {slice.pool_generation};
  slices += slice.pool_generation == generation ? 1 : 0;
}

Inventory::Standing Inventory::Census::standing_of(const ResourceSlice& slice) const {
  if (slice.pool_generation < generation) return Standing::kOutdated;
  return slices == slice.pool_slices ? Standing::kComplete : Standing::kIncomplete;
}

void Inventory::change_nodes(std::vector<NodeId> nodes, const std::function<void()>& edit) {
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
  ++map_changes_;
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
    // The new uses come first, so that a device that stays taken never looks free.
    if (after != nullptr) count_claim(*object_as<ResourceClaim>(after), 1);
    if (before != nullptr) count_claim(*object_as<ResourceClaim>(before), -1);
  } else if (object_as<ResourceSlice>(either) != nullptr) {
    slice_changed(before != nullptr ? object_ptr<ResourceSlice>(*before) : nullptr,
                  after != nullptr ? object_ptr<ResourceSlice>(*after) : nullptr);
  } else if (as_taint_rule(either)) {
    std::erase(taint_rules_, as_taint_rule(before));
    if (after != nullptr) taint_rules_.push_back(as_taint_rule(after));
    ++resets_;
  }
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
  Layout layout;
  std::string key;
  for (const Device& device : slice.devices) {
    if (device.is_shared) layout.shared |= only_device(layout.descriptions.size());
    layout.has_left_out |= device.left_out != LeftOut::kNo;
    layout.descriptions.push_back(catalog_.description(device.facts));
    key += CacheKey::of(layout.descriptions.back()->slot(), device.left_out, device.consumes != nullptr,
                        static_cast<std::uint32_t>(device.taints.size()));
    for (const Taint& taint : device.taints) key += CacheKey::of(taint.key, taint.value, taint.effect);
  }
  return layouts_.get(key, [&] {
    layout.serial = ++serials_;
    return std::make_shared<const Layout>(std::move(layout));
  });
}

// Adds the nodes of the pool's other slices whose standing or counters change when `before` gives way to `after`. It
// stops once they are too many to tell.
void Inventory::add_nodes_of_siblings(const ResourceSlice* before, const ResourceSlice* after, const std::string& id,
                                      std::vector<NodeId>& nodes) const {
  const auto found = pools_.find(id);
  if (found == pools_.end()) return;
  const Pool& pool = found->second;
  Census next;
  if (after != nullptr && pool_id(*after) == id) next.add(*after);
  for (const Published* each : pool.slices) {
    if (each->slice.get() != before) next.add(*each->slice);
  }
  const bool has_counters = pool.has_counters || (after != nullptr && uses_counters(*after));
  for (const Published* each : pool.slices) {
    if (nodes.size() > 2 * kMostNodesToTell) return;
    if (has_counters || pool.census.standing_of(*each->slice) != next.standing_of(*each->slice))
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
    entry.has_binding_conditions =
        std::ranges::any_of(after->devices, [](const Device& each) { return each.binding_conditions != nullptr; });
    entry.nodes = nodes_reached_by(entry);
  }
  std::vector<NodeId> nodes(entry.nodes.begin(), entry.nodes.end());
  if (before) {
    const absl::flat_hash_set<NodeId>& former = slices_.at(before->name).nodes;
    nodes.insert(nodes.end(), former.begin(), former.end());
  }
  const ResourceSlice* replaced = before ? slices_.at(before->name).slice.get() : nullptr;
  for (const ResourceSlice* each : {replaced, after.get()}) {
    if (each != nullptr) add_nodes_of_siblings(replaced, after.get(), pool_id(*each), nodes);
  }
  const bool are_many = nodes.size() > 2 * kMostNodesToTell;
  if (are_many) nodes.clear();
  change_nodes(std::move(nodes), [&] {
    if (before) withdraw(before->name);
    if (after) publish(std::move(entry));
    ++map_changes_;
    resets_ += are_many ? 1 : 0;
  });
}

void Inventory::pool_changed(Pool& pool) {
  ++pool.version;
  pool.counters.clear();
  pool.census = {};
  pool.is_on_one_node = true;
  for (const Published* each : pool.slices) {
    pool.census.add(*each->slice);
    pool.is_on_one_node &= each->slice->reach.node_name == pool.slices.front()->slice->reach.node_name;
  }
  // The answers that are kept for a wide part do not follow its pool's version.
  resets_ += pool.is_wide ? 1 : 0;
  if (pool.slices.empty()) pool.may_repeat_names = pool.has_counters = pool.is_wide = false;
  has_seen_counters_ |= pool.has_counters;
  if (pool.may_repeat_names || pool.has_counters) {
    doubtful_pools_.insert(&pool);
  } else {
    doubtful_pools_.erase(&pool);
  }
}

void Inventory::publish(Published entry) {
  const Ptr<ResourceSlice> slice = entry.slice;
  Published& published = slices_[slice->name] = std::move(entry);
  Pool& pool = pools_[pool_id(*slice)];
  pool.slices.push_back(&published);
  pool.has_counters |= uses_counters(*slice);
  published.pool = &pool;
  published.occupancy.reserve(slice->devices.size());
  for (std::size_t place = 0; place < slice->devices.size(); ++place) {
    Usage& usage = usage_of(device_id(slice->driver, slice->pool, slice->devices[place].name), &pool);
    pool.may_repeat_names |= !usage.listed_in.empty();
    usage.listed_in.emplace_back(&published, place);
    published.occupancy.push_back(&usage.occupancy);
    published.note_use(place);
  }
  pool_changed(pool);
  by_serial_.emplace(published.serial, &published);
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
  Pool& pool = *published->pool;
  std::erase(pool.slices, published);
  pool_changed(pool);
  if (pool.slices.empty() && pool.usages == 0) pools_.erase(pool_id(slice));
  std::vector<Published*>& neighbours = by_node_name_.at(slice.reach.node_name);
  std::erase(neighbours, published);
  if (neighbours.empty()) by_node_name_.erase(slice.reach.node_name);
  for (const NodeId id : published->nodes) {
    std::erase(nodes_[id].slices, published);
    nodes_[id].is_sorted = false;
  }
  by_serial_.erase(published->serial);
  slices_.erase(found);
}

void Inventory::for_each_slice_after(std::uint64_t seen,
                                     const std::function<bool(std::uint64_t, const Layout&)>& visit) const {
  for (auto each = by_serial_.upper_bound(seen); each != by_serial_.end() && visit(each->first, *each->second->layout);)
    ++each;
}

const absl::flat_hash_set<NodeId>* Inventory::nodes_of_slice(std::uint64_t serial) const {
  const auto found = by_serial_.find(serial);
  return found != by_serial_.end() ? &found->second->nodes : nullptr;
}

std::vector<std::uint64_t> Inventory::doubtful_slices() {
  std::vector<std::uint64_t> serials;
  absl::erase_if(doubtful_pools_, [&](const Pool* pool) {
    const bool is_valid = !pool->may_repeat_names && std::ranges::all_of(pool->slices, [&](const Published* each) {
      return counters_of(*each)->table().fault().empty();
    });
    for (std::size_t i = 0; !is_valid && i < pool->slices.size(); ++i) serials.push_back(pool->slices[i]->serial);
    return is_valid;
  });
  return serials;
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
    if (one->pool == other->pool) return std::tie(b.pool_generation, a.name) < std::tie(a.pool_generation, b.name);
    return std::tie(a.driver, a.pool) < std::tie(b.driver, b.pool);
  });
  state.current.clear();
  state.current.reserve(state.slices.size());
  for (auto next = state.slices.begin(); next != state.slices.end();) {
    const Published& first = **next;
    const std::size_t begin = state.current.size();
    for (; next != state.slices.end() && (*next)->pool == first.pool; ++next) {
      const ResourceSlice& slice = *(*next)->slice;
      if (slice.pool_generation != first.slice->pool_generation) continue;
      state.current.push_back({.published = *next, .reachable = (*next)->reachable_from(node)});
    }
    const std::span<Current> pool = std::span(state.current).subspan(begin);
    // An unreadable slice holds up only the pods that may want its devices, which the Allocator sees to.
    const bool is_partial = std::ssize(pool) != first.slice->pool_slices && first.slice->unreadable.empty();
    const std::string* duplicate = find_duplicate(pool);
    const bool goes_last =
        std::ranges::any_of(pool, [](const Current& each) { return each.published->has_binding_conditions; });
    for (Current& each : pool) {
      each.goes_last = goes_last;
      each.duplicate = duplicate;
      each.first_of_partial_pool = is_partial ? &first : nullptr;
    }
  }
  if (std::ranges::any_of(state.current, &Current::goes_last))
    std::ranges::stable_sort(state.current, {}, &Current::goes_last);
  state.is_sorted = true;
}

Part Inventory::part_of(const Published& published, DeviceSet reachable) {
  const Pool& pool = *published.pool;
  const PoolCounters* counters = counters_of(published);
  return {.slice = published.slice.get(),
          .serial = published.serial,
          .layout = published.layout.get(),
          .reachable = reachable,
          .taken = published.taken,
          .in_use = published.in_use,
          .occupancy = published.occupancy,
          .counters = counters,
          .has_lost_device = counters != nullptr && counters->in_use() < pool.devices_in_use,
          .pool_version = pool.version,
          .spans_nodes = published.slice->reach.node_name.empty() || (pool.has_counters && !pool.is_on_one_node),
          .is_wide = pool.has_counters ? pool.is_wide : published.is_wide};
}

// As in kube-scheduler, a node that sees a whole generation of a pool takes no notice of the slices elsewhere.
const Outline& Inventory::outline_on(const NodeInfo& node, bool skips_faulty_pools) {
  NodeState& state = state_of(node.id);
  if (!state.is_sorted) sort_pools(state, *node.node);
  outline_.parts.clear();
  outline_.taint_rules = taint_rules_;
  PoolFaults& faults = outline_.faults = {};
  for (const Current& each : state.current) {
    const Published* first = each.first_of_partial_pool;
    Standing standing = first == nullptr ? Standing::kComplete : Standing::kIncomplete;
    if (first != nullptr && skips_faulty_pools) standing = first->pool->census.standing_of(*first->slice);
    if (standing == Standing::kOutdated) continue;
    const bool is_incomplete = standing == Standing::kIncomplete;
    Part part = part_of(*each.published, each.reachable);
    part.duplicate = each.duplicate;
    const bool has_bad_counters = part.counters != nullptr && !part.counters->table().fault().empty();
    if (faults.first == nullptr && (is_incomplete || has_bad_counters || each.duplicate != nullptr)) {
      faults.first = part.slice;
      faults.is_incomplete = is_incomplete;
    }
    if (is_incomplete && (skips_faulty_pools || has_bad_counters)) continue;
    if (has_bad_counters || (each.duplicate != nullptr && skips_faulty_pools)) {
      faults.skipped = part.slice;
      faults.duplicate = each.duplicate;
      faults.counter_fault = has_bad_counters ? &part.counters->table().fault() : nullptr;
    } else {
      outline_.parts.push_back(part);
    }
  }
  return outline_;
}

void Inventory::for_each_part_on(const NodeInfo& node, const std::function<void(const Part&)>& visit) {
  for (const Published* each : state_of(node.id).slices) visit(part_of(*each, each->reachable_from(*node.node)));
}

}  // namespace berth::devices
