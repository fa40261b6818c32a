#include "plugins/devices/device_room.h"

#include <algorithm>
#include <array>

namespace berth::devices {
namespace {

// What is left of a shared device depends on the requests, so it is taken to have room for any number of pods.
constexpr std::int64_t kSharesOfADevice = 1 << 20;

// Enough for any claim, and small enough for any sum.
std::int64_t countable(std::int64_t count) { return std::min<std::int64_t>(count, 1 << 20); }

void add_amount(Resources& amounts, std::string_view name, std::int64_t more) {
  amounts.set(name, amounts.get(name) + more);
}

bool has_counters_left(const Part& part, std::size_t place) {
  if (part.counters == nullptr || (part.in_use & only_device(place)) != 0) return true;
  return std::ranges::all_of(
      part.counters->table().draws_of(part.slice->devices[place]),
      [&](const CounterTable::Draw& each) { return each.amount <= part.counters->left(each.counter); });
}

void add_to_stock(const Part& part, DeviceSet devices, Stock& stock) {
  stock.capacity += size_of(devices);
  stock.used += size_of(devices & part.in_use);
  for_each_place(devices & ~part.taken, [&](std::size_t place) {
    if (has_counters_left(part, place)) stock.free += part.slice->devices[place].is_shared ? kSharesOfADevice : 1;
  });
}

std::int64_t times_usable(const Offer& offer, const Amounts& requests) {
  std::int64_t times = offer.device->is_shared ? kSharesOfADevice : 1;
  std::size_t met = 0;
  for (const Capacity& each : offer.device->capacities ? *offer.device->capacities : std::span<const Capacity>()) {
    met += find_amount(requests, each.name) != nullptr ? 1 : 0;
    const std::optional<Amount> wanted = each.consumed_by(requests);
    if (!wanted) return 0;
    const Nanos left = each.value.nanos - offer.occupancy->consumed(each.name);
    if (wanted->nanos > 0) times = static_cast<std::int64_t>(std::clamp<Nanos>(left / wanted->nanos, 0, times));
  }
  return met == requests.size() ? times : 0;
}

// Counts the device against a copy of its pool's counters, if they suffice.
bool draw_on(absl::node_hash_map<const PoolCounters*, PoolCounters>& copies, const Offer& offer) {
  if (offer.counters == nullptr || !offer.device->consumes || offer.occupancy->has_shares()) return true;
  PoolCounters& counters = copies.try_emplace(offer.counters, *offer.counters).first->second;
  counters.count(*offer.device, 1);
  if (!counters.is_overdrawn() && !offer.has_lost_device) return true;
  counters.count(*offer.device, -1);
  return false;
}

}  // namespace

DeviceRoom::DeviceRoom(Cluster& cluster)
    : cluster_(cluster),
      room_(cluster.index<Room>()),
      inventory_(cluster.index<Inventory>()),
      classes_(cluster.index<ClassIndex>()),
      users_(cluster.index<ClaimUsers>()) {
  room_.add(*this);
}

void DeviceRoom::object_changed(const Object* before, const Object* after) {
  if (const auto* changed = object_as<DeviceClass>(after != nullptr ? after : before)) {
    members_.erase(changed->name);
    revision_base_ += inventory_.resets() + inventory_.wide_changes();
    return room_.resources_changed();
  }
  // A claim that goes or loses its allocation is left counted, since its pods are about to go too.
  const auto* old = object_as<ResourceClaim>(before);
  const auto* claim = object_as<ResourceClaim>(after);
  if (claim == nullptr || (old != nullptr && (old->allocation || !claim->allocation))) return;
  for (const std::string& uid : users_.of(*claim)) {
    const Cluster::Placement& placed = *cluster_.find_placed(uid);
    room_.recount(*placed.pod, cluster_.node(placed.node));
  }
}

bool DeviceRoom::counts(std::string_view resource) const { return classes_.counted_as(resource) != nullptr; }

std::vector<std::string> DeviceRoom::resources() const {
  std::vector<std::string> names;
  cluster_.for_each<DeviceClass>([&](const Ptr<DeviceClass>& each) {
    const std::string_view extended = classes_.resource_served_by(each->name);
    names.push_back(extended.empty() ? resource_of_class(each->name) : std::string(extended));
  });
  return names;
}

bool DeviceRoom::serves(std::string_view profile, std::string_view resource) const {
  return classes_.serving(resource) != nullptr && profiles_.contains(profile);
}

bool DeviceRoom::is_being_freed(const NodeInfo& node) const { return !users_.being_released_on(node.id).empty(); }

DeviceSet DeviceRoom::members_in(const DeviceClass& of_class, const Part& part) {
  const auto [entry, is_new] = members_.try_emplace(of_class.name);
  Members& members = entry->second;
  for (std::size_t i = 0; is_new && i < of_class.selectors.size(); ++i)
    members.selectors.push_back(inventory_.catalog().selector(of_class.selectors[i]));
  if (members.by_layout.size() > 2 * inventory_.slice_count()) members.by_layout.clear();
  const auto [known, is_new_layout] = members.by_layout.try_emplace(part.layout->serial);
  for (std::size_t i = 0; is_new_layout && i < part.layout->descriptions.size(); ++i) {
    const Description& device = *part.layout->descriptions[i];
    const auto accepts = [&](const std::shared_ptr<Selector>& each) {
      each->evaluate(device);
      return each->known(device) == Match::kYes;
    };
    if (part.slice->devices[i].left_out == LeftOut::kNo && std::ranges::all_of(members.selectors, accepts))
      known->second |= only_device(i);
  }
  members.has_wide_parts |= part.is_wide && known->second != 0;
  return known->second & part.reachable;
}

// As in kube-scheduler's scores, taints and generations are not looked at.
Stock DeviceRoom::stock(std::span<const NodeInfo* const> nodes, std::string_view resource, const IsGone& is_gone) {
  const DeviceClass& of_class = *classes_.counted_as(resource);
  Stock stock;
  if (!of_class.unreadable.empty() || !of_class.unsupported.empty()) return stock;
  Inventory::Supposition supposition(inventory_);
  if (is_gone) {
    std::vector<const Pod*> gone;
    for (const NodeInfo* node : nodes)
      std::ranges::copy_if(node->pods, std::back_inserter(gone), [&](const Pod* each) { return is_gone(*each); });
    for (const Ptr<ResourceClaim>& claim : users_.freed_by(gone)) supposition.count(claim->uses(), -1);
  }
  absl::flat_hash_map<std::uint64_t, DeviceSet> counted;  // By slice.
  for (const NodeInfo* node : nodes) {
    inventory_.for_each_part_on(*node, [&](const Part& part) {
      DeviceSet devices = members_in(of_class, part);
      if (nodes.size() > 1 && part.slice->reach.node_name.empty()) {
        DeviceSet& earlier = counted[part.serial];
        devices &= ~std::exchange(earlier, earlier | devices);
      }
      add_to_stock(part, devices, stock);
    });
  }
  return stock;
}

std::int64_t DeviceRoom::usable(const DeviceClass& of_class, const Option& like, std::span<const NodeId> nodes,
                                bool skips_faulty_pools) {
  if (!of_class.unreadable.empty() || !of_class.unsupported.empty()) return 0;
  std::int64_t sum = 0;
  absl::flat_hash_map<std::uint64_t, DeviceSet> counted;  // By slice.
  absl::node_hash_map<const PoolCounters*, PoolCounters> counters;
  Supply supply;
  for (const NodeId id : nodes) {
    const NodeInfo& node = cluster_.node(id);
    supply.fill(inventory_.outline_on(node, skips_faulty_pools), *node.node, [&](const Part& part) {
      const DeviceSet devices = members_in(of_class, part) & ~part.taken;
      if (!part.slice->reach.node_name.empty()) return devices;
      DeviceSet& earlier = counted[part.serial];
      return devices & ~std::exchange(earlier, earlier | devices);
    });
    supply.sort_by_draw();
    for (const Offer& offer : supply.offers) {
      const std::int64_t times = supply.is_tolerated(like, offer) ? times_usable(offer, like.capacity) : 0;
      if (times > 0 && draw_on(counters, offer)) sum += times;
    }
  }
  return sum;
}

std::uint64_t DeviceRoom::stock_revision(std::string_view resource) const {
  const DeviceClass* of_class = classes_.counted_as(resource);
  if (of_class == nullptr) return revision_base_;
  const auto members = members_.find(of_class->name);
  const bool is_wide = members != members_.end() && members->second.has_wide_parts;
  return revision_base_ + inventory_.resets() + (is_wide ? inventory_.wide_changes() : 0);
}

// Before the allocation, each alternative counts, and a request for all takes all of its class on the node.
std::map<std::string_view, std::int64_t> DeviceRoom::most_by_class(const ResourceClaim& claim, const NodeInfo* node) {
  const auto count_of = [&](const Option& option) -> std::int64_t {
    if (option.admin_access) return 0;
    if (claim.allocation) return std::ranges::count(claim.allocation->devices, option.name, &AllocatedDevice::request);
    if (!option.takes_all || node == nullptr) return countable(option.count);
    const std::string resource = resource_of_class(option.class_name);
    return counts(resource) ? stock(std::array{node}, resource, nullptr).capacity : 1;
  };
  std::map<std::string_view, std::int64_t> sums;
  for (const Request& request : claim.spec->requests) {
    std::map<std::string_view, std::int64_t> most;
    for (const Option& each : request.options) most[each.class_name] = std::max(most[each.class_name], count_of(each));
    for (const auto& [name, count] : most) sums[name] += count;
  }
  return sums;
}

// Adds to both names of the class, but not to `except`.
void DeviceRoom::add_devices(std::string_view class_name, std::int64_t count, std::string_view except,
                             Resources& needs) const {
  const std::string own = resource_of_class(class_name);
  for (const std::string_view name : {std::string_view(own), classes_.resource_served_by(class_name)}) {
    if (!name.empty() && name != except) add_amount(needs, name, count);
  }
}

void DeviceRoom::add_needs(const Pod& pod, const NodeInfo* node, Bound bound, Resources& needs) {
  if (bound == Bound::kMost && !pod.shape->extended_requests.empty()) {
    for (const auto& [resource, amount] : pod.requests().scalars) {
      const DeviceClass* serving = classes_.serving(resource);
      if (serving != nullptr && (node == nullptr || node->node->allocatable.get(resource) <= 0))
        add_devices(serving->name, countable(amount), resource, needs);
    }
  }
  // An earlier attempt has left the pod its devices.
  if (bound == Bound::kLeast && classes_.has_allocated_extended_claim(pod)) {
    for (const auto& [resource, amount] : pod.requests().scalars) {
      if (classes_.serving(resource) != nullptr) add_amount(needs, resource, -amount);
    }
  }
  if (!pod.shape->has_resource_claims) return;
  for (const std::string& name : claim_names(pod)) {
    const Ptr<ResourceClaim> claim = cluster_.get<ResourceClaim>(pod.ns(), name);
    if (!claim || !claim->spec) continue;
    if (bound == Bound::kMost) {
      for (const auto& [class_name, count] : most_by_class(*claim, node)) add_devices(class_name, count, "", needs);
    } else if (!claim->allocation && users_.is_own(*claim, pod)) {
      for (const Request& request : claim->spec->requests) {
        const Option& option = request.options.front();
        if (request.options.size() == 1 && !option.admin_access)
          add_amount(needs, resource_of_class(option.class_name), countable(option.count));
      }
    }
  }
}

}  // namespace berth::devices
