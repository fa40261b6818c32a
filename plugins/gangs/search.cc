#include "plugins/gangs/search.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace berth::gangs {
namespace {

constexpr std::size_t kMostKindsReordered = 4;
constexpr std::size_t kMostKindsSummed = 8;
constexpr std::size_t kCountsInAStep = 32;

// Whether the place of one such pod may fix where the others can go.
bool ties(const PodShape& shape) {
  return !shape.affinity.required.empty() || shape.has_resource_claims || !shape.volumes.empty();
}

// The rules by which such pods keep each other out of more than one node.
std::ptrdiff_t spreading_rules(const PodShape& shape) {
  return std::ranges::count_if(shape.spread, &SpreadConstraint::hard) +
         std::ranges::count_if(shape.anti_affinity.required,
                               [](const PodAffinityTerm& term) { return term.topology_key != kHostnameLabel; });
}

// Under one rule, no choice of node is worse than another for equal members, but for the first of those that are tied.
bool has_dead_ends(const GangDemand& demand) {
  const PodShape& shape = *demand.kinds.front().sample->shape;
  return demand.kinds.size() > 1 || spreading_rules(shape) + (ties(shape) ? 1 : 0) > 1;
}

// A hash that is far from linear, so that sums of different terms do not agree.
std::uint64_t scramble(std::uint64_t number) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  for (int round = 0; round < 3; ++round) number = ((number + 1) * kOdd) ^ (((number + 1) * kOdd) >> 29U);
  return number;
}

const GangDemand::Kind& main_kind(const GangDemand& demand) {
  return *std::ranges::max_element(demand.kinds, {}, [](const GangDemand::Kind& kind) { return kind.members.size(); });
}

}  // namespace

std::optional<std::string> tying_label(const GangDemand& demand) {
  const PodShape& shape = *main_kind(demand).sample->shape;
  for (const PodAffinityTerm& term : shape.affinity.required) {
    if (term.selector.matches(shape.labels)) return term.topology_key;
  }
  return std::nullopt;
}

bool Search::may_help(const GangDemand& demand) {
  return demand.sub_groups.empty() && demand.loose.size() == demand.members.size() && demand.needed > 1 &&
         (has_dead_ends(demand) || ties(*demand.kinds.front().sample->shape));
}

Search::Search(Context& context, Layout& layout, std::int64_t last_step)
    : context_(context),
      demand_(context.demand),
      layout_(layout),
      empty_(layout.mark()),
      last_step_(last_step),
      nodes_(layout.domain()),
      placed_of_kind_(demand_.kinds.size()) {
  if (!nodes_) {
    nodes_.emplace();
    context.cluster.for_each_node([&](const NodeInfo& node) { nodes_->push_back(node.id); });
  }
  if (demand_.kinds.size() <= kMostKindsSummed) {
    std::erase_if(*nodes_, [&](NodeId node) {
      return std::ranges::none_of(demand_.kinds,
                                  [&](const GangDemand::Kind& kind) { return context_.room_on(node, kind) > 0; });
    });
  }
  std::vector<std::pair<std::int64_t, NodeId>> by_room;
  const GangDemand::Kind& main = main_kind(demand_);
  for (const NodeId node : *nodes_) by_room.emplace_back(context_.room_on(node, main), node);
  std::ranges::sort(by_room);
  std::ranges::transform(by_room, nodes_->begin(), [](const auto& each) { return each.second; });
  claimants_on_.resize(nodes_->size());
  order_matters_ = std::ranges::any_of(demand_.kinds, [](const GangDemand::Kind& kind) {
    return ties(*kind.sample->shape) || !kind.sample->shape->spread.empty();
  });
}

bool Search::is_over() {
  was_cut_short_ |= context_.steps >= last_step_;
  return was_cut_short_ || !layout_.error().ok();
}

// Whether the nodes together have as much of each resource as the members that need least of it.
bool Search::has_room_in_sum() const {
  bool has_room = true;
  main_kind(demand_).needs.for_each([&](std::string_view name, std::int64_t /*amount*/) {
    std::vector<std::int64_t> amounts;
    for (const GangDemand::Kind& kind : demand_.kinds)
      amounts.insert(amounts.end(), kind.members.size(), kind.needs.get(name));
    std::ranges::sort(amounts);
    amounts.resize(demand_.needed);
    has_room &= std::accumulate(amounts.begin(), amounts.end(), __int128{0}) <= context_.room.stock(*nodes_, name).free;
  });
  return has_room;
}

void Search::run() {
  if (!has_room_in_sum() || (demand_.kinds.size() <= kMostKindsSummed && !may_be_enough(0, 0))) return;
  if (!try_orders_of_kinds() && has_dead_ends(demand_) && backtrack(0, 0, 0))
    layout_.place_on_free_room(demand_.whole.members, layout_.domain());
}

// Those whose domain has the most room come first.
std::vector<NodeId> Search::first_nodes(const GangDemand::Kind& kind) const {
  const GangDemand::Kind& main = main_kind(demand_);
  const std::optional<std::string> label = tying_label(demand_);
  const auto level = label ? context_.index.domains.level(std::span(&*label, 1), {}) : nullptr;
  const auto room = level ? context_.index.domains.room(level, main.open, main.needs, {}) : nullptr;
  std::vector<std::tuple<std::int64_t, std::int64_t, NodeId>> order;
  for (const NodeId node : *nodes_) {
    const std::uint32_t domain = level ? level->domain_of(node) : TopologyLevel::kNoDomain;
    const std::int64_t in_domain = domain != TopologyLevel::kNoDomain ? room->in_domain(domain) : 0;
    const bool is_too_small = level && demand_.kinds.size() == 1 && std::cmp_less(in_domain, demand_.needed);
    if (!is_too_small && context_.room_on(node, kind) > 0)
      order.emplace_back(-in_domain, -context_.room_on(node, main), node);
  }
  std::ranges::sort(order);
  std::vector<NodeId> nodes;
  nodes.reserve(order.size());
  for (const auto& each : order) nodes.push_back(std::get<NodeId>(each));
  return nodes;
}

// A node that a failed try has used is tied to the same nodes as that try's first one, so it is passed over.
bool Search::try_first_nodes(Layout::Members members) {
  absl::flat_hash_set<NodeId> used;
  for (const NodeId node : first_nodes(demand_.kind_of(members.front()))) {
    if (demand_.kinds.size() > 1 ? is_over() : !layout_.error().ok()) return false;
    if (used.contains(node) || !layout_.try_node(members.front(), node)) continue;
    layout_.place_on_free_room(members, layout_.domain());
    if (layout_.is_enough()) return true;
    for (const std::size_t member : layout_.order()) used.insert(layout_.node_of(member));
    layout_.rewind(empty_);
  }
  return false;
}

bool Search::try_orders_of_kinds() {
  const bool is_tied =
      std::ranges::any_of(demand_.kinds, [](const GangDemand::Kind& kind) { return ties(*kind.sample->shape); });
  std::vector<std::size_t> order(demand_.kinds.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    std::vector<std::size_t> members;
    for (const std::size_t kind : order)
      members.insert(members.end(), demand_.kinds[kind].members.begin(), demand_.kinds[kind].members.end());
    if (has_dead_ends(demand_)) layout_.place_on_free_room(members, nodes_);
    if (layout_.is_enough()) return true;
    layout_.rewind(empty_);
    if (is_tied && try_first_nodes(members)) return true;
  } while (order.size() <= kMostKindsReordered && std::ranges::next_permutation(order).found && !is_over());
  return false;
}

// Counts each kind as if it had the nodes to itself.
bool Search::may_be_enough(std::size_t first_kind, std::size_t first_node) {
  std::size_t most = 0;
  std::size_t counts = 0;
  for (std::size_t k = first_kind; k < demand_.kinds.size(); ++k) {
    const std::size_t left = demand_.kinds[k].members.size() - placed_of_kind_[k];
    std::size_t room = 0;
    for (std::size_t n = nodes_->size(); room < left && n-- > (k == first_kind ? first_node : 0); ++counts)
      room += context_.room_on((*nodes_)[n], demand_.kinds[k]);
    most += std::min(left, room);
  }
  context_.steps += std::int64_t(counts / kCountsInAStep);
  return most >= layout_.still_needed();
}

// Where the order of placing does not matter, only one order is tried: by kind, and within a kind by node.
bool Search::backtrack(std::uint64_t state, std::size_t first_kind, std::size_t first_node) {
  if (layout_.is_enough()) return true;
  if (!may_be_enough(first_kind, first_node)) return false;
  const Layout::Mark before = layout_.mark();
  for (std::size_t k = first_kind; k < demand_.kinds.size(); ++k) {
    const GangDemand::Kind& kind = demand_.kinds[k];
    if (placed_of_kind_[k] == kind.members.size() || !layout_.is_needed(kind.members[placed_of_kind_[k]])) continue;
    const std::uint64_t claimants = kind.sample->shape->has_resource_claims ? 1 : 0;
    for (std::size_t n = k == first_kind ? first_node : 0; n < nodes_->size(); ++n) {
      context_.steps += n % kCountsInAStep == kCountsInAStep - 1 ? 1 : 0;
      const std::uint64_t next = state + scramble(scramble((k << 32U) + n) + claimants * claimants_on_[n]);
      if (seen_.contains(next) || context_.room_on((*nodes_)[n], kind) == 0) continue;
      if (is_over()) return false;
      if (!layout_.try_node(kind.members[placed_of_kind_[k]], (*nodes_)[n])) continue;
      if (order_matters_) seen_.insert(next);
      ++placed_of_kind_[k];
      claimants_on_[n] += claimants;
      if (order_matters_ ? backtrack(next, 0, 0) : backtrack(next, k, n)) return true;
      claimants_on_[n] -= claimants;
      --placed_of_kind_[k];
      layout_.rewind(before);
    }
  }
  return false;
}

}  // namespace berth::gangs
