#include "plugins/gangs/domain_choice.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "plugins/gangs/victim_estimate.h"

namespace berth::gangs {
namespace {

constexpr std::size_t kMostKindsCounted = 4;
constexpr std::size_t kMostNodesScored = 64;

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

// The highest tier first, and then by `key`.
template <class Key>
void sort_domains(std::vector<DomainChoice::Ranked>& domains, Key key) {
  std::ranges::sort(domains, [&](const DomainChoice::Ranked& a, const DomainChoice::Ranked& b) {
    return a.tier != b.tier ? a.tier > b.tier : std::pair(key(a), a.domain) < std::pair(key(b), b.domain);
  });
}

}  // namespace

Context::Context(Handle& handle, GangIndex& index, Gang& gang, Draft& draft)
    : handle(handle),
      cluster(handle.cluster()),
      room(cluster.index<Room>()),
      index(index),
      gang(gang),
      draft(draft),
      demand(gang, handle, draft, index.domains) {}

Trial Context::trial_for(const Pod& member) const {
  Trial trial(cluster);
  trial.ask_about(*handle.profile_for(member), member, handle.now());
  return trial;
}

bool Context::has_tiers() {
  if (has_tiers_) return *has_tiers_;
  return has_tiers_.emplace(std::ranges::any_of(demand.kinds, [&](const GangDemand::Kind& kind) {
    return handle.profile_for(*kind.sample)->has_tiers(trial_for(*kind.sample).state());
  }));
}

DomainChoice::DomainChoice(Context& context, const GangDemand::Part& part, std::size_t level,
                           const absl::flat_hash_set<NodeId>* within)
    : context_(context), part_(part), within_(within) {
  const Locality& locality = *part.locality;
  const std::span<const std::string> labels = locality.topology;
  const auto level_at = [&](std::size_t place) {
    return context.index.domains.level(labels.subspan(place), labels.subspan(locality.first_required));
  };
  level_ = level_at(level);
  narrowest_ = level == 0 ? level_ : level_at(0);
  if (level < labels.size())
    only_ = domain_of_mates(*level_, part.mates_nodes, locality.requires_topology() && level + 1 == labels.size());

  std::map<std::size_t, std::int64_t> counts;
  for (const std::size_t member : part.members) ++counts[context.demand.kind_numbers[member]];
  for (const auto& [number, count] : counts) sizes_.push_back({&context.demand.kinds[number], count});
  std::ranges::stable_sort(sizes_, std::greater<>(), &Size::count);
  for (; sizes_.size() > kMostKindsCounted; sizes_.pop_back()) uncounted_ += sizes_.back().count;
  free_room_ = room_for(sizes_.front(), {});
}

std::shared_ptr<const DomainRoom> DomainChoice::room_for(const Size& size, DomainRoom::Without without) const {
  return context_.index.domains.room(level_, size.kind->open, size.kind->needs, without);
}

std::int64_t DomainChoice::of_main_kind(std::size_t pods) const {
  return std::max<std::int64_t>(1, sizes_.front().count - std::ssize(part_.members) + std::int64_t(pods));
}

std::vector<DomainChoice::Ranked> DomainChoice::holding(std::size_t pods, DomainRoom::Without without) const {
  std::vector<std::shared_ptr<const DomainRoom>> rooms;
  rooms.reserve(sizes_.size());
  for (const Size& size : sizes_) rooms.push_back(room_for(size, without));
  std::vector<Ranked> domains;
  for (std::uint32_t domain = 0; domain < level_->domains().size(); ++domain) {
    std::int64_t most = uncounted_;
    for (std::size_t i = 0; i < rooms.size(); ++i) most += std::min(sizes_[i].count, rooms[i]->in_domain(domain));
    if (std::cmp_less(most, pods) || only_.value_or(domain) != domain) continue;
    if (std::ranges::any_of(level_->domains()[domain].nodes, [&](NodeId node) { return is_offered(node); }))
      domains.push_back({domain});
  }
  if (pods > 0 && domains.size() > 1 && context_.has_tiers()) find_tiers(domains, pods, *rooms.front());
  return domains;
}

void DomainChoice::find_tiers(std::vector<Ranked>& domains, std::size_t pods, const DomainRoom& room) const {
  const Pod& pod = *sizes_.front().kind->sample;
  const Profile& profile = *context_.handle.profile_for(pod);
  const Trial trial = context_.trial_for(pod);
  if (CycleState state(context_.handle.now()); !profile.pre_filter(state, pod).can_filter()) return;
  PluginMask rankers = 0;
  for (const auto& each : profile.points().tier) rankers |= each.bit;
  for (Ranked& each : domains) {
    std::map<Tier, std::int64_t, std::greater<>> room_by_tier;
    for (const NodeId id : level_->domains()[each.domain].nodes) {
      const NodeInfo& node = context_.cluster.node(id);
      if (room.on_node(id) > 0 && profile.run_filters(trial.state(), pod, node, rankers).status.ok())
        room_by_tier[profile.tier(trial.state(), pod, node)] += room.on_node(id);
    }
    std::int64_t left = of_main_kind(pods);
    const auto last =
        std::ranges::find_if(room_by_tier, [&](const auto& in_tier) { return (left -= in_tier.second) <= 0; });
    if (last != room_by_tier.end()) each.tier = last->first;
  }
}

std::vector<DomainChoice::Ranked> DomainChoice::tightest_first(std::size_t pods) const {
  std::vector<Ranked> domains = holding(pods, {});
  sort_domains(domains, [&](const Ranked& each) { return free_room_->in_domain(each.domain); });
  return domains;
}

std::vector<DomainChoice::Ranked> DomainChoice::roomiest_first(std::size_t pods, DomainRoom::Without without) const {
  std::vector<Ranked> domains = holding(pods, without);
  sort_domains(domains, [&](const Ranked& each) { return -free_room_->in_domain(each.domain); });
  return domains;
}

std::vector<DomainChoice::Ranked> DomainChoice::cheapest_first(std::size_t pods) const {
  const GangDemand::Kind& kind = *sizes_.front().kind;
  const auto priority = [&](std::size_t member) { return context_.demand.members[member]->priority(); };
  const Profile& profile = *context_.handle.profile_for(*kind.sample);
  DomainRoom::Without victims{DomainRoom::Without::Pods::kOfLowerPriority,
                              priority(std::ranges::max(part_.members, {}, priority))};
  std::vector<Ranked> domains = holding(pods, victims);
  if (const PodTest is_claimable = profile.claimable_by(*kind.sample)) {
    const auto has_claimable = [&](NodeId id) {
      return std::ranges::any_of(context_.cluster.node(id).pods, [&](const Pod* pod) { return is_claimable(*pod); });
    };
    victims.priority = std::max(victims.priority, kClusterCriticalPriority);
    const std::vector<Ranked> by_priority = std::exchange(domains, holding(pods, victims));
    std::erase_if(domains, [&](const Ranked& each) {
      return !std::ranges::binary_search(by_priority, each.domain, {}, &Ranked::domain) &&
             std::ranges::none_of(level_->domains()[each.domain].nodes, has_claimable);
    });
  }
  if (domains.size() < 2) return domains;
  const auto cleared = room_for(sizes_.front(), victims);
  const VictimEstimator estimator(context_.cluster, profile, *kind.sample, kind.needs);
  for (Ranked& each : domains) {
    std::vector<NodeId> nodes = level_->domains()[each.domain].nodes;
    std::erase_if(nodes, [&](NodeId id) { return cleared->on_node(id) <= free_room_->on_node(id); });
    each.estimate = estimator.harm_of_room_for(of_main_kind(pods) - free_room_->in_domain(each.domain), nodes);
  }
  sort_domains(domains, [](const Ranked& each) { return std::pair(!each.estimate, each.estimate); });
  return domains;
}

std::vector<std::int64_t> DomainChoice::scores_of(std::span<const NodeId> nodes) const {
  const Pod& pod = *sizes_.front().kind->sample;
  const Profile& profile = *context_.handle.profile_for(pod);
  const Trial trial = context_.trial_for(pod);
  std::vector<Candidate> candidates;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (free_room_->on_node(nodes[i]) == 0 || !trial.fits(nodes[i]).status.ok()) continue;
    candidates.push_back({&context_.cluster.node(nodes[i])});
    places.push_back(i);
  }
  std::vector<std::int64_t> scores(nodes.size());
  std::vector<std::int64_t> totals(candidates.size());
  CycleState state = trial.state();
  PluginMask plugins = kAllPlugins;
  if (candidates.size() > 1 && profile.pre_score(state, pod, candidates, plugins).ok() &&
      profile.score(state, pod, candidates, plugins, totals, nullptr).ok()) {
    for (std::size_t i = 0; i < places.size(); ++i) scores[places[i]] = totals[i];
  }
  return scores;
}

std::vector<NodeId> DomainChoice::nodes_of(std::uint32_t domain) const {
  const GangDemand::Kind& kind = *sizes_.front().kind;
  const auto narrow_room =
      narrowest_ != level_ ? context_.index.domains.room(narrowest_, kind.open, kind.needs, {}) : nullptr;
  const auto fullness = [&](NodeId node) {
    const std::uint32_t narrow = narrow_room ? narrowest_->domain_of(node) : TopologyLevel::kNoDomain;
    const std::int64_t room = free_room_->on_node(node);
    return std::tuple(room == 0, narrow != TopologyLevel::kNoDomain ? -narrow_room->in_domain(narrow) : 0, narrow,
                      room);
  };
  std::vector<NodeId> nodes = level_->domains()[domain].nodes;
  std::erase_if(nodes, [&](NodeId node) { return !is_offered(node); });
  std::ranges::sort(nodes, {}, [&](NodeId node) { return std::pair(fullness(node), node); });

  // The members fill the first nodes, so only a tie with the last of those can change which nodes they get.
  std::int64_t left = sizes_.front().count;
  const auto last = std::ranges::find_if(nodes, [&](NodeId node) { return (left -= free_room_->on_node(node)) <= 0; });
  if (last == nodes.end()) return nodes;
  const auto equal = std::ranges::equal_range(nodes, fullness(*last), {}, fullness);
  const std::span<NodeId> tied(equal.begin(), std::min(equal.size(), last - equal.begin() + kMostNodesScored));
  if (tied.back() == *last) return nodes;
  const std::vector<std::int64_t> scores = scores_of(tied);
  std::vector<std::pair<std::int64_t, NodeId>> by_score;
  for (std::size_t i = 0; i < tied.size(); ++i) by_score.emplace_back(-scores[i], tied[i]);
  std::ranges::sort(by_score);
  std::ranges::transform(by_score, tied.begin(), [](const auto& each) { return each.second; });
  return nodes;
}

}  // namespace berth::gangs
