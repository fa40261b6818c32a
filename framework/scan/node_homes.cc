#include "framework/scan/node_homes.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

// The finishing steps of splitmix64.
std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111ebULL;
  return value ^ (value >> 31U);
}

}  // namespace

std::vector<std::uint32_t> NodeHomes::set_shards(std::span<const ShardId> shards) {
  std::vector<std::uint32_t> places(ids_.size(), kNoShard);
  std::vector<Rows> rows(shards.size());
  for (std::size_t old = 0; old < ids_.size(); ++old) {
    const auto kept = std::ranges::find(shards, ids_[old]);
    if (kept == shards.end()) continue;
    places[old] = static_cast<std::uint32_t>(kept - shards.begin());
    rows[places[old]] = std::move(rows_[old]);
  }
  for (Home& home : homes_) {
    if (home.exists()) home.shard = places[home.shard];
  }
  ids_.assign(shards.begin(), shards.end());
  rows_ = std::move(rows);
  return places;
}

std::uint32_t NodeHomes::rightful_shard(const NodeInfo& node) const {
  const auto weight = [&](const ShardId& shard) { return scramble(node.tie_break ^ scramble(shard.name)); };
  return static_cast<std::uint32_t>(std::ranges::max_element(ids_, {}, weight) - ids_.begin());
}

void NodeHomes::assign(NodeId node, std::uint32_t shard) {
  Rows& rows = rows_[shard];
  auto row = static_cast<RowId>(rows.nodes.size());
  if (rows.free.empty()) {
    rows.nodes.push_back(node);
  } else {
    row = rows.free.back();
    rows.free.pop_back();
    rows.nodes[row] = node;
  }
  if (node >= homes_.size()) homes_.resize(node + 1);
  homes_[node] = {shard, row};
}

void NodeHomes::release(NodeId node) {
  const Home home = std::exchange(homes_[node], {});
  rows_[home.shard].free.push_back(home.row);
}

}  // namespace berth
