#include "plugins/gangs/domain_room.h"

#include <algorithm>
#include <map>
#include <utility>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "plugins/gangs/pod_ends.h"

namespace berth::gangs {
namespace {

constexpr std::int64_t kMostPodsOnANode = 1 << 20;

bool filters_with(const Profile& profile, std::string_view plugin) {
  return std::ranges::any_of(profile.points().filter,
                             [&](const auto& each) { return profile.name_of(each.bit) == plugin; });
}

std::uintptr_t address_of(const void* object) { return reinterpret_cast<std::uintptr_t>(object); }

}  // namespace

TopologyLevel::TopologyLevel(const Cluster& cluster, std::span<const std::string> labels,
                             std::span<const std::string> required)
    : domain_of_(cluster.slots().size(), kNoDomain) {
  std::map<std::vector<std::string_view>, std::vector<NodeId>> by_values;
  std::vector<std::string_view> values;
  cluster.for_each_node([&](const NodeInfo& node) {
    const auto has = [&](const std::string& label) { return node.labels().contains(label); };
    if ((!labels.empty() && !has(labels.front())) || (!required.empty() && std::ranges::none_of(required, has))) return;
    values.clear();
    for (const std::string& label : labels)
      values.emplace_back(has(label) ? *node.labels().find(label) : std::string_view());
    by_values[values].push_back(node.id);
  });
  for (auto& [key, nodes] : by_values) {
    for (const NodeId node : nodes) domain_of_[node] = domains_.size();
    domains_.push_back({key.empty() ? "" : std::string(key.front()), std::move(nodes)});
  }
}

std::int64_t pods_that_fit(const Room& room, const NodeInfo& node, const Resources& needs, const IsGone& is_gone) {
  std::int64_t pods = kMostPodsOnANode;
  needs.for_each([&](std::string_view name, std::int64_t amount) {
    if (pods > 0) pods = std::min(pods, room.stock(node, name, is_gone).free / amount);
  });
  return pods;
}

DomainRoom::DomainRoom(const Cluster& cluster, const Room& room, std::shared_ptr<const TopologyLevel> level,
                       std::shared_ptr<const OpenNodes> open, Resources needs, Without without)
    : cluster_(cluster),
      room_(room),
      level_(std::move(level)),
      open_(std::move(open)),
      needs_(std::move(needs)),
      without_(without),
      by_node_(cluster.slots().size()),
      by_domain_(level_->domains().size()) {
  if (without.pods == Without::Pods::kAllThatEnd) is_gone_ = will_end;
  if (without.pods == Without::Pods::kOfLowerPriority)
    is_gone_ = [priority = without.priority](const Pod& pod) { return pod.priority() < priority; };
}

void DomainRoom::refresh() {
  std::uint64_t revision = 0;
  needs_.for_each([&](std::string_view name, std::int64_t /*amount*/) { revision += room_.stock_revision(name); });
  const auto changed = cluster_.change_journal().since(std::exchange(position_, cluster_.change_journal().end()));
  if (std::exchange(stock_revision_, revision) == revision && changed && changed->size() < by_node_.size()) {
    for (const NodeId id : *changed) recount(id);
  } else {
    for (NodeId id = 0; id < by_node_.size(); ++id) recount(id);
  }
}

void DomainRoom::recount(NodeId id) {
  const std::uint32_t domain = level_->domain_of(id);
  if (domain == TopologyLevel::kNoDomain || !(*open_)[id]) return;
  const NodeInfo& node = cluster_.node(id);
  std::int64_t pods = 0;
  if (without_.pods == Without::Pods::kOfLowerPriority && !node.nominees.empty()) {
    // The room that other preemptors have made is theirs.
    NodeInfo crowded = node;
    for (const Pod* nominee : node.nominees) crowded.add(*nominee);
    pods = pods_that_fit(room_, crowded, needs_, is_gone_);
  } else {
    pods = pods_that_fit(room_, node, needs_, is_gone_);
  }
  by_domain_[domain] += pods - std::exchange(by_node_[id], static_cast<std::int32_t>(pods));
}

bool is_open_to(const Profile& profile, const PodShape& shape, const Node& node) {
  static const Taint cordon{"node.kubernetes.io/unschedulable", "", TaintEffect::kNoSchedule};
  return (!node.unschedulable || tolerates(shape.tolerations, cordon) || !filters_with(profile, "NodeUnschedulable")) &&
         (tolerates_hard_taints(shape.tolerations, node) || !filters_with(profile, "TaintToleration")) &&
         (selects_node(shape.node_selector, shape.node_affinity.required, node) ||
          !filters_with(profile, "NodeAffinity"));
}

DomainCache::Known& DomainCache::known() {
  if (const Journal::Position end = cluster_.node_journal().end(); std::exchange(nodes_seen_, end) != end)
    known_ = Known();
  return known_;
}

std::shared_ptr<const TopologyLevel> DomainCache::level(std::span<const std::string> labels,
                                                        std::span<const std::string> required) {
  const std::string key =
      CacheKey::of(std::vector(labels.begin(), labels.end()), std::vector(required.begin(), required.end()));
  std::shared_ptr<const TopologyLevel>& level = known().levels[key];
  if (!level) level = std::make_shared<const TopologyLevel>(cluster_, labels, required);
  return level;
}

std::shared_ptr<const OpenNodes> DomainCache::open_to(const Profile& profile, const PodShape& shape) {
  std::shared_ptr<const OpenNodes>& open = known().open_nodes[CacheKey::of(
      address_of(&profile), shape.node_selector, shape.node_affinity.required, shape.tolerations)];
  if (open) return open;
  OpenNodes nodes(cluster_.slots().size());
  cluster_.for_each_node([&](const NodeInfo& info) { nodes[info.id] = is_open_to(profile, shape, *info.node); });
  return open = std::make_shared<const OpenNodes>(std::move(nodes));
}

std::shared_ptr<const DomainRoom> DomainCache::room(const std::shared_ptr<const TopologyLevel>& level,
                                                    const std::shared_ptr<const OpenNodes>& open,
                                                    const Resources& needs, DomainRoom::Without without) {
  // The count keeps these two alive, so the addresses stay theirs.
  std::shared_ptr<DomainRoom>& room =
      known()
          .rooms[CacheKey::of(address_of(level.get()), address_of(open.get()), needs, without.pods, without.priority)];
  if (!room) room = std::make_shared<DomainRoom>(cluster_, room_, level, open, needs, without);
  room->refresh();
  return room;
}

Resources DomainCache::needs_of(const Pod& pod) {
  Resources needs;
  room_.needed_by(pod).for_each([&](std::string_view name, std::int64_t amount) {
    const auto offers = [&](const NodeInfo& node) { return node.node && node.node->allocatable.get(name) > 0; };
    std::optional<bool>& is_offered = known().is_offered[std::string(name)];
    if (!is_offered) is_offered = std::ranges::any_of(cluster_.slots(), offers);
    if (amount > 0 && (*is_offered || room_.counts(name))) needs.set(name, amount);
  });
  return needs;
}

}  // namespace berth::gangs
