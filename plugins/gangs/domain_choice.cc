#include "plugins/gangs/domain_choice.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

namespace berth::gangs {
namespace {

constexpr std::size_t kMostSizesCounted = 4;

// Mates that are spread over several domains rule a level out, unless it is the widest that is required. That happens
// when nodes are relabelled, and then the domain with most of them counts.
std::optional<std::uint32_t> domain_of_mates(const TopologyLevel& level, const std::vector<NodeId>& nodes,
                                             bool is_last_resort) {
  std::map<std::uint32_t, std::size_t> counts;
  for (const NodeId node : nodes) ++counts[level.domain_of(node)];
  if (is_last_resort) counts.erase(TopologyLevel::kNoDomain);
  if (counts.empty()) return std::nullopt;
  if (counts.size() > 1 && !is_last_resort) return TopologyLevel::kNoDomain;
  return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

}  // namespace

DomainChoice::DomainChoice(DomainCache& cache, const PodGroup::Spec& spec, std::size_t level, const GangDemand& demand)
    : cache_(cache) {
  const std::span<const std::string> labels = spec.topology;
  const auto level_at = [&](std::size_t place) {
    return cache.level(labels.subspan(place), labels.subspan(spec.first_required));
  };
  level_ = level_at(level);
  narrowest_ = level == 0 ? level_ : level_at(0);
  if (level < labels.size())
    only_ = domain_of_mates(*level_, demand.mates_nodes, spec.requires_topology() && level + 1 == labels.size());

  for (const PodPtr& pod : demand.members) {
    if (sizes_.empty() || *sizes_.back().requests != pod->requests()) sizes_.push_back({&pod->requests()});
    ++sizes_.back().count;
  }
  std::ranges::stable_sort(sizes_, std::greater<>(), &Size::count);
  for (; sizes_.size() > kMostSizesCounted; sizes_.pop_back()) uncounted_ += sizes_.back().count;
  free_room_ = cache.room(level_, *sizes_.front().requests, {});
}

std::vector<std::uint32_t> DomainChoice::holding(std::size_t pods, DomainRoom::Without without) const {
  std::vector<std::shared_ptr<const DomainRoom>> rooms;
  rooms.reserve(sizes_.size());
  for (const Size& size : sizes_) rooms.push_back(cache_.room(level_, *size.requests, without));
  std::vector<std::uint32_t> domains;
  domains.reserve(level_->domains().size());
  for (std::uint32_t domain = 0; domain < level_->domains().size(); ++domain) {
    std::int64_t most = uncounted_;
    for (std::size_t i = 0; i < rooms.size(); ++i) most += std::min(sizes_[i].count, rooms[i]->in_domain(domain));
    if (std::cmp_greater_equal(most, pods) && only_.value_or(domain) == domain) domains.push_back(domain);
  }
  return domains;
}

std::vector<std::uint32_t> DomainChoice::tightest_first(std::size_t pods) const {
  std::vector<std::uint32_t> domains = holding(pods, {});
  std::ranges::sort(domains, {},
                    [&](std::uint32_t domain) { return std::pair(free_room_->in_domain(domain), domain); });
  return domains;
}

std::vector<std::uint32_t> DomainChoice::roomiest_first(std::size_t pods, DomainRoom::Without without) const {
  std::vector<std::uint32_t> domains = holding(pods, without);
  std::ranges::sort(domains, {},
                    [&](std::uint32_t domain) { return std::pair(-free_room_->in_domain(domain), domain); });
  return domains;
}

std::vector<NodeId> DomainChoice::nodes_of(std::uint32_t domain) const {
  const auto narrow_room = narrowest_ != level_ ? cache_.room(narrowest_, *sizes_.front().requests, {}) : nullptr;
  std::vector<NodeId> nodes = level_->domains()[domain].nodes;
  std::ranges::sort(nodes, {}, [&](NodeId node) {
    const std::uint32_t narrow = narrow_room ? narrowest_->domain_of(node) : TopologyLevel::kNoDomain;
    const std::int64_t room = free_room_->on_node(node);
    return std::tuple(room == 0, narrow != TopologyLevel::kNoDomain ? -narrow_room->in_domain(narrow) : 0, narrow, room,
                      node);
  });
  return nodes;
}

}  // namespace berth::gangs
