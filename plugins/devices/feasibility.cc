#include "plugins/devices/feasibility.h"

#include <algorithm>

namespace berth::devices {
namespace {

// Each node gets this many steps whatever the allowance, which is enough for all but hard searches.
constexpr std::int64_t kFreeSteps = 500;
constexpr std::size_t kMostAlternatives = 8;
constexpr std::size_t kMostSharedAnswers = 1024;

}  // namespace

std::uint64_t Feasibility::revision() {
  if (wide_changes_seen_ == inventory_.wide_changes()) return revision_;
  if (inventory_.is_affected(need_, std::exchange(wide_changes_seen_, inventory_.wide_changes()))) {
    known_.clear();
    shared_.clear();
    ++revision_;
  }
  return revision_;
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

NodeFit Feasibility::on(const NodeInfo& node) {
  revision();
  if (known_.size() <= node.id) known_.resize(inventory_.node_slots());
  Known& known = known_[node.id];
  if (known.stamp == inventory_.stamp(node.id)) return known.fit;
  const SupplyKey& key = keys_.of(inventory_.outline_on(node, options_.skips_incomplete_pools), *node.node);
  const auto shared = shared_.find(key);
  known = {inventory_.stamp(node.id), shared != shared_.end() ? shared->second : search_within_allowance(node)};
  if (known.fit.kind == NodeFit::Kind::kPostponed) {
    has_postponed_ = true;
  } else if (shared == shared_.end()) {
    if (shared_.size() == kMostSharedAnswers) shared_.clear();
    shared_.emplace(key, known.fit);
  }
  return known.fit;
}

// A search that starts may overdraw the allowance, so that each renewal settles a node or evaluates a selector.
NodeFit Feasibility::search_within_allowance(const NodeInfo& node) {
  const bool may_be_hard = allowance_ > 0;
  const SearchResult& result = allocator_.search(
      need_, supply_on(node),
      {.max_steps = may_be_hard ? options_.steps_per_node : kFreeSteps, .max_selector_cost = allowance_});
  allowance_ -= std::max<std::int64_t>(result.steps - kFreeSteps, 0) + result.selector_cost;
  const NodeFit fit = summarize(result);
  return fit.kind == NodeFit::Kind::kTimedOut && !may_be_hard ? NodeFit{NodeFit::Kind::kPostponed} : fit;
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

NodeFit Feasibility::summarize(const SearchResult& result) const {
  using Outcome = SearchResult::Outcome;
  if (result.outcome == Outcome::kError) return {NodeFit::Kind::kError};
  if (result.outcome == Outcome::kOutOfSteps) return {NodeFit::Kind::kTimedOut};
  if (result.outcome == Outcome::kUnevaluated) return {NodeFit::Kind::kPostponed};
  NodeFit fit{result.outcome == Outcome::kFound ? NodeFit::Kind::kFits : NodeFit::Kind::kDoesNotFit};
  if (result.outcome == Outcome::kNotFound) {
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
