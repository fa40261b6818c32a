#include "plugins/volumes/node_areas.h"

#include <algorithm>
#include <utility>

#include "framework/model/cache_key.h"

namespace berth {
namespace {

// Up to this many nodes are judged again one by one when their storage changes. For more, a whole column is cheaper.
constexpr std::size_t kFewNodes = 32;

struct Filing {
  std::vector<std::string> keys;
  std::vector<std::string> areas;  // For each, its values of those keys, encoded.
};

// Uses all requirements that demand one value. Without any, it uses the first that allows several, an area for each.
Filing filing_of(const LabelSelector& selector) {
  Filing filing{{}, {""}};
  for (const Requirement& each : selector.requirements) {
    if (each.op != Operator::kIn || each.values.size() != 1) continue;
    filing.keys.push_back(each.key);
    filing.areas.front() += CacheKey::of(each.values.front());
  }
  const auto several = std::ranges::find(selector.requirements, Operator::kIn, &Requirement::op);
  if (!filing.keys.empty() || several == selector.requirements.end()) return filing;
  filing = {{several->key}, {}};
  for (const std::string& value : several->values) filing.areas.push_back(CacheKey::of(value));
  return filing;
}

}  // namespace

NodeAreas::Area& NodeAreas::area_in(Partition& partition, const std::string& values) {
  const auto [entry, is_new] = partition.by_values.try_emplace(values);
  if (is_new) entry->second = {&partition, values};
  return entry->second;
}

void NodeAreas::drop_if_unused(Area& area) {
  if (area.nodes.empty() && area.pools.empty()) area.partition->by_values.erase(std::string(area.values));
}

void NodeAreas::join(const NodeInfo& node, const Keys& keys, Partition& partition) {
  std::string values;
  for (const std::string& key : keys) {
    const std::string* value = node.labels().find(key);
    if (value == nullptr) return;
    values += CacheKey::of(*value);
  }
  Area& area = area_in(partition, values);
  if (node.id >= by_node_.size()) by_node_.resize(node.id + 1);
  if (area.nodes.insert(node.id).second) by_node_[node.id].push_back(&area);
}

void NodeAreas::update(const NodeInfo& node) {
  if (node.id < by_node_.size()) {
    for (Area* area : std::exchange(by_node_[node.id], {})) {
      area->nodes.erase(node.id);
      drop_if_unused(*area);
    }
  }
  if (!node.node) return;
  for (auto& [keys, partition] : partitions_) join(node, keys, partition);
}

// Building a partition costs a pass over the nodes, so unused ones are kept until there are many.
void NodeAreas::drop_unused_partitions() {
  for (auto& areas : by_node_) {
    const auto unused = std::ranges::remove_if(areas, [](const Area* area) { return area->partition->pools == 0; });
    areas.erase(unused.begin(), unused.end());
  }
  std::erase_if(partitions_, [](const auto& entry) { return entry.second.pools == 0; });
  drop_partitions_at_ = 2 * partitions_.size() + 16;
}

NodeAreas::Partition& NodeAreas::partition_for(const Keys& keys) {
  if (const auto known = partitions_.find(keys); known != partitions_.end()) return known->second;
  if (partitions_.size() >= drop_partitions_at_) drop_unused_partitions();
  Partition& partition = partitions_[keys];
  cluster_.for_each_node([&](const NodeInfo& node) { join(node, keys, partition); });
  return partition;
}

template <class Visit>
void NodeAreas::for_each_area(const Reach& reach, Visit&& visit) {
  for (const LabelSelector& selector : reach) {
    if (selector.absent) continue;
    const Filing filing = filing_of(selector);
    Partition& partition = partition_for(filing.keys);
    for (const std::string& values : filing.areas) {
      Area& area = area_in(partition, values);
      visit(area);
      drop_if_unused(area);
    }
  }
}

void NodeAreas::add(const VolumePool* pool, const Reach& reach) {
  for_each_area(reach, [&](Area& area) {
    area.pools.push_back(pool);
    ++area.partition->pools;
  });
}

void NodeAreas::remove(const VolumePool* pool, const Reach& reach) {
  for_each_area(reach, [&](Area& area) {
    area.pools.erase(std::ranges::find(area.pools, pool));
    --area.partition->pools;
  });
}

std::optional<std::vector<NodeId>> NodeAreas::few_nodes_in(const Reach& reach) {
  std::vector<NodeId> nodes;
  std::size_t count = 0;
  for_each_area(reach, [&](const Area& area) {
    count += area.nodes.size();
    if (count <= kFewNodes) nodes.insert(nodes.end(), area.nodes.begin(), area.nodes.end());
  });
  if (count > kFewNodes) return std::nullopt;
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

}  // namespace berth
