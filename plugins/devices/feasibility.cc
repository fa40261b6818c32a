#include "plugins/devices/feasibility.h"

#include <algorithm>
#include <numeric>

namespace berth::devices {
namespace {

// Each node gets this many steps whatever the allowance, which is enough for all but hard searches.
constexpr std::int64_t kFreeSteps = 500;
constexpr std::size_t kMostAlternatives = 8;
constexpr std::size_t kMostSharedAnswers = 1024;

}  // namespace

Feasibility::Feasibility(Need need, Cluster& cluster, Options options)
    : need_(std::move(need)),
      cluster_(cluster),
      inventory_(cluster.index<Inventory>()),
      pins_(cluster.index<PinIndex>()),
      options_(options) {}

void Feasibility::forget_all() {
  known_.clear();
  shared_.clear();
  wide_groups_.clear();
  ++revision_;
}

std::uint64_t Feasibility::revision() {
  if (std::exchange(resets_seen_, inventory_.resets()) != inventory_.resets()) forget_all();
  if (std::exchange(wide_changes_seen_, inventory_.wide_changes()) != inventory_.wide_changes()) follow_wide_changes();
  return revision_;
}

// Taking one of a large pool's devices seldom changes an answer, and then no node has to be asked about again.
void Feasibility::follow_wide_changes() {
  for (auto next = wide_groups_.begin(); next != wide_groups_.end();) {
    const auto entry = next++;
    auto& [fit, nodes] = entry->second;
    auto sample = nodes.begin();
    for (; sample != nodes.end() && known_[*sample].stamp != inventory_.stamp(*sample); nodes.erase(sample++))
      known_[*sample] = {};
    if (sample == nodes.end()) {
      wide_groups_.erase(entry);
      continue;
    }
    const NodeFit found = search_on(cluster_.node(*sample));
    if (found.kind == NodeFit::Kind::kPostponed) return forget_all();
    if (std::exchange(fit, found).code() == found.code()) continue;
    for (const NodeId node : nodes) known_[node].fit = found;
    ++revision_;
  }
}

void Feasibility::renew(Time now) {
  if (now < next_renewal_) return;
  next_renewal_ = now + kRenewal;
  allowance_ = options_.steps_per_node;
  if (!std::exchange(has_postponed_, false)) return;
  ++revision_;
  for (Known& each : known_) {
    if (each.fit.kind == NodeFit::Kind::kPostponed) each = {};
  }
}

bool Feasibility::is_ruled_out(NodeId node) {
  // A need that had many nodes when it was first asked about is not worth another look at the index.
  if (!pinned_at_ || (pinned_nodes_ && *pinned_at_ != inventory_.map_changes())) {
    for (std::size_t i = 0; !need_.choices.empty() && i < need_.choices.front().selectors.size() && allowance_ > 0; ++i)
      allowance_ -= static_cast<std::int64_t>(need_.choices.front().selectors[i]->compile());
    pinned_nodes_ = pins_.nodes_for(need_);
    pinned_at_ = inventory_.map_changes();
  }
  return pinned_nodes_ && !std::ranges::binary_search(*pinned_nodes_, node);
}

std::vector<NodeId> Feasibility::nodes_to_ask() {
  if (is_ruled_out(kNoNode) && pinned_nodes_) return *pinned_nodes_;
  std::vector<NodeId> all(cluster_.slots().size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

NodeFit Feasibility::on(const NodeInfo& node) {
  revision();
  if (node.id < known_.size() && known_[node.id].stamp == inventory_.stamp(node.id)) return known_[node.id].fit;
  if (is_ruled_out(node.id)) return {};
  if (known_.size() <= node.id) known_.resize(node.id + 1);
  leave_group(node.id);
  look_at(node, known_[node.id]);
  return known_[node.id].fit;
}

void Feasibility::leave_group(NodeId node) {
  WideEntry* entry = std::exchange(known_[node].group, nullptr);
  if (entry != nullptr && entry->second.nodes.erase(node) != 0 && entry->second.nodes.empty())
    wide_groups_.erase(wide_groups_.find(entry->first));
}

void Feasibility::look_at(const NodeInfo& node, Known& known) {
  known.stamp = inventory_.stamp(node.id);
  const SupplyKey& key = key_on(node);
  if (const auto found = shared_.find(key.words); !key.has_wide_parts && found != shared_.end()) {
    known.fit = found->second;
    return;
  }
  const auto group = key.has_wide_parts ? wide_groups_.find(key.words) : wide_groups_.end();
  known.fit = group != wide_groups_.end() ? group->second.fit : search_on(node);
  if (known.fit.kind == NodeFit::Kind::kPostponed) {
    has_postponed_ = true;
    return;
  }
  // The search has evaluated the selectors. The sieve makes the key anew in the same place.
  if (key.is_provisional) key_on(node);
  if (key.has_wide_parts) {
    known.group = &*wide_groups_.try_emplace(key.words, WideGroup{known.fit}).first;
    known.group->second.nodes.insert(node.id);
  } else {
    if (shared_.size() == kMostSharedAnswers) shared_.clear();
    shared_.emplace(key.words, known.fit);
  }
}

// A search that starts may overdraw the allowance, so that each renewal settles a node or evaluates a selector.
NodeFit Feasibility::search_on(const NodeInfo& node) {
  const bool may_be_hard = allowance_ > 0;
  const Supply& supply = supply_on(node);
  const SearchResult& result = allocator_.search(
      need_, supply,
      {.max_steps = may_be_hard ? options_.steps_per_node : kFreeSteps, .max_selector_cost = allowance_});
  allowance_ -= std::max<std::int64_t>(result.steps - kFreeSteps, 0) + result.selector_cost;
  const NodeFit fit = summarize(result, supply);
  return fit.kind == NodeFit::Kind::kTimedOut && !may_be_hard ? NodeFit{NodeFit::Kind::kPostponed} : fit;
}

Supply Feasibility::whole_supply_on(const NodeInfo& node) {
  Supply supply;
  supply.fill(outline_on(node), *node.node, [](const Part& part) { return part.reachable; });
  return supply;
}

const SearchResult& Feasibility::search(const Supply& supply, SearchOptions options) {
  options.max_steps = std::min(options.max_steps, std::max(options_.steps_per_node, kFreeSteps));
  return allocator_.search(need_, supply, options);
}

// An attempt asks about every node and reports only one, so past the allowance an earlier node's message will do.
std::string Feasibility::error_on(const NodeInfo& node, std::span<const std::string> claim_keys) {
  const bool may_be_hard = allowance_ > 0 || last_error_.empty();
  const SearchResult& result = search(
      supply_on(node), {.max_steps = may_be_hard ? options_.steps_per_node : kFreeSteps, .claim_keys = claim_keys});
  allowance_ -= std::max<std::int64_t>(result.steps - kFreeSteps, 0);
  if (!result.error.empty()) last_error_ = result.error;
  return last_error_;
}

NodeFit Feasibility::summarize(const SearchResult& result, const Supply& supply) const {
  using Outcome = SearchResult::Outcome;
  if (result.outcome == Outcome::kError) return {NodeFit::Kind::kError};
  if (result.outcome == Outcome::kOutOfSteps) return {NodeFit::Kind::kTimedOut};
  if (result.outcome == Outcome::kUnevaluated) return {NodeFit::Kind::kPostponed};
  NodeFit fit{NodeFit::Kind::kFits};
  if (result.outcome == Outcome::kNotFound) {
    if (supply.faults.skipped != nullptr) return {NodeFit::Kind::kInvalidPool};
    const bool enough_match = std::ranges::all_of(need_.steps, [&](const Need::Step& step) {
      bool is_enough = step.request->is_void_on(*supply.node);
      for (std::size_t i = step.first_choice; i < step.end_choice; ++i)
        is_enough |= std::cmp_greater_equal(result.tallies[i].matching, need_.choices[i].option->count);
      return is_enough;
    });
    fit.kind = enough_match ? NodeFit::Kind::kTooFewLeft : NodeFit::Kind::kTooFewMatch;
    for (const SearchResult::Tally& tally : result.tallies) fit.left_out = std::max(fit.left_out, tally.left_out);
    return fit;
  }
  const Need::Step* counted = nullptr;
  for (const Pick& pick : result.picks) {
    const Need::Step& step = need_.steps[pick.step];
    if (std::exchange(counted, &step) != &step && step.request->is_prioritized)
      fit.preference += kMostAlternatives - (pick.choice - step.first_choice);
  }
  return fit;
}

}  // namespace berth::devices
