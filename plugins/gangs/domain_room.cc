#include "plugins/gangs/domain_room.h"

#include <algorithm>
#include <map>
#include <utility>

#include "framework/model/cache_key.h"

namespace berth::gangs {
namespace {

constexpr std::int64_t kMostPodsOnANode = 1 << 20;

}  // namespace

bool stays_with_node(const Pod& pod) {
  const std::string& kind = pod.shape->controller.kind;
  return kind == "DaemonSet" || kind == "Node";
}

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

DomainRoom::DomainRoom(const Cluster& cluster, std::shared_ptr<const TopologyLevel> level, const Resources& requests,
                       Without without)
    : cluster_(cluster),
      level_(std::move(level)),
      without_(without),
      position_(cluster.change_journal().end()),
      by_node_(cluster.slots().size()),
      by_domain_(level_->domains().size()) {
  // A resource that no node offers may be an extender's or a device driver's. The filters will know.
  requests.for_each([&](std::string_view name, std::int64_t amount) {
    const auto offers = [&](const NodeInfo& node) { return node.node && node.node->allocatable.get(name) > 0; };
    if (amount > 0 && std::ranges::any_of(cluster.slots(), offers)) requests_.set(name, amount);
  });
  for (NodeId id = 0; id < by_node_.size(); ++id) recount(id);
}

void DomainRoom::refresh() {
  const auto changed = cluster_.change_journal().since(std::exchange(position_, cluster_.change_journal().end()));
  if (changed && changed->size() < by_node_.size()) {
    for (const NodeId id : *changed) recount(id);
  } else {
    for (NodeId id = 0; id < by_node_.size(); ++id) recount(id);
  }
}

void DomainRoom::recount(NodeId id) {
  const std::uint32_t domain = level_->domain_of(id);
  if (domain == TopologyLevel::kNoDomain) return;
  const NodeInfo& node = cluster_.node(id);
  Resources staying;
  for (std::size_t i = 0; without_.pods != Without::Pods::kNone && i < node.pods.size(); ++i) {
    const Pod& pod = *node.pods[i];
    if (without_.pods == Without::Pods::kAllThatEnd ? stays_with_node(pod) : pod.priority() >= without_.priority)
      staying += pod.requests();
  }
  const Resources& taken = without_.pods == Without::Pods::kNone ? node.requested : staying;
  std::int64_t pods = kMostPodsOnANode;
  requests_.for_each([&](std::string_view name, std::int64_t amount) {
    const std::int64_t capacity = node.node->allocatable.get(name);
    pods = std::min(pods, (capacity - std::clamp<std::int64_t>(taken.get(name), 0, capacity)) / amount);
  });
  by_domain_[domain] += pods - std::exchange(by_node_[id], pods);
}

std::shared_ptr<const TopologyLevel> DomainCache::level(std::span<const std::string> labels,
                                                        std::span<const std::string> required) {
  if (const Journal::Position end = cluster_.node_journal().end(); std::exchange(nodes_seen_, end) != end) {
    levels_ = decltype(levels_)(16);
    rooms_ = decltype(rooms_)(64);
  }
  std::string key;
  for (const auto& list : {labels, required}) {
    for (const std::string& label : list) key.append(label).push_back(',');
    key.push_back(';');
  }
  std::shared_ptr<const TopologyLevel>& level = levels_[key];
  if (!level) level = std::make_shared<const TopologyLevel>(cluster_, labels, required);
  return level;
}

std::shared_ptr<const DomainRoom> DomainCache::room(const std::shared_ptr<const TopologyLevel>& level,
                                                    const Resources& requests, DomainRoom::Without without) {
  // The count keeps its level alive, so the address stays that level's.
  std::shared_ptr<DomainRoom>& room =
      rooms_[CacheKey::of(reinterpret_cast<std::uintptr_t>(level.get()), requests, without.pods, without.priority)];
  if (!room) room = std::make_shared<DomainRoom>(cluster_, level, requests, without);
  room->refresh();
  return room;
}

}  // namespace berth::gangs
