#include "framework/scan/shortlist.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <span>

#include "framework/plugin/rank.h"
#include "framework/support/prefetch.h"

namespace berth {
namespace {

constexpr std::size_t kInfoAhead = 6;
constexpr std::size_t kNodeAhead = 3;

using Nodes = std::span<const NodeInfo* const>;

using ResourceField = std::int64_t Resources::*;

// Null for a resource that has no member of its own.
ResourceField field_of(std::string_view resource) {
  return resource == kCpu      ? &Resources::cpu_millis
         : resource == kMemory ? &Resources::memory_bytes
         : resource == kPods   ? &Resources::pods
                               : nullptr;
}

std::int64_t amount_of(const Resources& amounts, ResourceField field, std::string_view resource) {
  return field != nullptr ? amounts.*field : amounts.get(resource);
}

// Fills `cells`, which has three for each node.
ResourceRun gather(Nodes nodes, std::string_view resource, double* cells) {
  double* allocatable = cells;
  double* requested = allocatable + nodes.size();
  double* padded = requested + nodes.size();
  const ResourceField field = field_of(resource);
  const auto padding = field == &Resources::cpu_millis     ? &PaddedRequests::cpu_millis
                       : field == &Resources::memory_bytes ? &PaddedRequests::memory_bytes
                                                           : nullptr;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    allocatable[i] = static_cast<double>(amount_of(nodes[i]->node->allocatable, field, resource));
    requested[i] = static_cast<double>(amount_of(nodes[i]->requested, field, resource));
    padded[i] = padding != nullptr ? static_cast<double>(nodes[i]->padded.*padding) : requested[i];
  }
  return {allocatable, requested, padded};
}

void add_scores(const Search& search, Nodes nodes, std::int32_t* totals) {
  const Query& query = *search.query;
  for (std::size_t k = 0; k < query.kernels.size(); ++k) {
    const KernelCall& call = query.kernels[k];
    absl::FixedArray<double, 256> cells(3 * nodes.size() * call.resources.size());
    absl::FixedArray<ResourceRun, 4> runs(call.resources.size());
    for (std::size_t r = 0; r < runs.size(); ++r)
      runs[r] = gather(nodes, call.resources[r], &cells[3 * nodes.size() * r]);
    search.kernels[k]({runs.data(), runs.size()}, call.parameters, call.weight, nodes.size(), totals);
  }
  for (std::size_t c = 0; c < query.score_by.size(); ++c) {
    for (std::size_t i = 0; i < nodes.size(); ++i)
      totals[i] += search.score_by[c]->value(*nodes[i]) * query.score_by[c].second;
  }
}

}  // namespace

Shortlist::Shortlist(const Cluster& cluster, SearchPtr search)
    : cluster_(cluster), search_(std::move(search)), revision_(search_->revision()) {
  for (const auto& [resource, amount] : search_->query->room) room_.push_back({field_of(resource), resource, amount});
  for (const ColumnPtr& column : search_->reject_by) {
    if (!column->stays_zero()) reject_by_.push_back(column.get());
  }
  for (const ColumnPtr& column : search_->group_by) {
    if (!column->stays_zero()) group_by_.push_back(column.get());
  }
}

bool Shortlist::passes(const NodeInfo& node) const {
  const Resources& allocatable = node.node->allocatable;
  for (const auto& [field, resource, amount] : room_) {
    if (amount > amount_of(allocatable, field, resource) - amount_of(node.requested, field, resource)) return false;
  }
  return std::ranges::none_of(reject_by_, [&](const MirroredColumn* column) { return column->value(node) != 0; });
}

bool Shortlist::is_void(const Entry& entry) const { return cluster_.node(entry.node).load_version > entry.as_of; }

Shortlist::Group& Shortlist::group_of(const NodeInfo& node) {
  GroupKey key;
  for (const MirroredColumn* column : group_by_) key.push_back(column->value(node));
  const auto [entry, is_new] = group_by_key_.try_emplace(std::move(key), groups_.size());
  return is_new ? groups_.emplace_back() : groups_[entry->second];
}

void Shortlist::add_answer(const GroupAnswer& answer) {
  const Worse worse{cluster_};
  Group& group = group_of(cluster_.node(answer.best.front().row));
  group.count += answer.count;
  const auto entry_of = [&](const RankedRow& best) { return Entry{best.rank, best.row, cluster_.load_version()}; };
  std::vector<Entry> merged(group.scanned.size() + answer.best.size());
  std::ranges::merge(group.scanned, answer.best | std::views::reverse | std::views::transform(entry_of), merged.begin(),
                     worse);
  group.scanned = std::move(merged);
  const Entry last = entry_of(answer.best.back());
  if (answer.count > answer.best.size() && (group.bound.rank == 0 || worse(group.bound, last))) group.bound = last;
}

void Shortlist::withdraw(const NodeInfo& node) {
  if (passes(node)) --group_of(node).count;
}

void Shortlist::enter(const NodeInfo& node) {
  if (!passes(node)) return;
  Group& group = group_of(node);
  ++group.count;
  unranked_.push_back(
      {{.node = node.id, .as_of = node.load_version}, static_cast<std::size_t>(&group - groups_.data())});
  if (unranked_.size() == kMaxRunRows) rank_entered();
}

void Shortlist::rank_entered() {
  const auto gone = std::ranges::remove_if(unranked_, [&](const Unranked& each) { return is_void(each.entry); });
  unranked_.erase(gone.begin(), gone.end());
  if (unranked_.empty()) return;
  absl::FixedArray<const NodeInfo*, kMaxRunRows> nodes(unranked_.size());
  absl::FixedArray<std::int32_t, kMaxRunRows> totals(unranked_.size(), 0);
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = &cluster_.node(unranked_[i].entry.node);
  add_scores(*search_, {nodes.data(), nodes.size()}, totals.data());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    auto& [entry, group] = unranked_[i];
    entry.rank = static_cast<std::uint64_t>(totals[i]) << kRankScoreShift |
                 rank_without_score(nodes[i]->requested.pods, nodes[i]->tie_break);
    admit(groups_[group], entry);
  }
  unranked_.clear();
}

void Shortlist::admit(Group& group, const Entry& entry) {
  const Worse worse{cluster_};
  if (worse(entry, group.bound)) return;
  if (group.changed.size() > 2 * std::size_t{group.count} + 64) {
    std::erase_if(group.changed, [&](const Entry& each) { return is_void(each); });
    std::ranges::make_heap(group.changed, worse);
  }
  group.changed.push_back(entry);
  std::ranges::push_heap(group.changed, worse);
}

// The next winners lie anywhere in memory. A Node is found through its NodeInfo, which is therefore fetched earlier.
void Shortlist::prefetch_runners_up(const std::vector<Entry>& scanned) const {
  if (scanned.size() < kInfoAhead) return;
  prefetch(&cluster_.node(scanned[scanned.size() - kInfoAhead].node), sizeof(NodeInfo));
  prefetch(cluster_.node(scanned[scanned.size() - kNodeAhead].node).node.get(), sizeof(Node));
}

const Shortlist::Entry* Shortlist::best_of(Group& group) const {
  const Worse worse{cluster_};
  while (!group.scanned.empty() && is_void(group.scanned.back())) {
    group.scanned.pop_back();
    prefetch_runners_up(group.scanned);
  }
  while (!group.changed.empty() && is_void(group.changed.front())) {
    std::ranges::pop_heap(group.changed, worse);
    group.changed.pop_back();
  }
  if (group.scanned.empty()) return group.changed.empty() ? nullptr : &group.changed.front();
  return group.changed.empty() || worse(group.changed.front(), group.scanned.back()) ? &group.scanned.back()
                                                                                     : &group.changed.front();
}

bool Shortlist::find_finalists(std::vector<Finalist>& finalists) {
  finalists.clear();
  rank_entered();
  for (Group& group : groups_) {
    if (group.count == 0) {
      group = {};
      continue;
    }
    const Entry* best = best_of(group);
    if (best == nullptr || Worse{cluster_}(*best, group.bound)) return false;
    finalists.push_back({{&cluster_.node(best->node), group.count}, score_of(best->rank)});
  }
  return true;
}

void Shortlist::find_runners_up(std::vector<RunnerUp>& runners_up) const {
  const Worse worse{cluster_};
  runners_up.clear();
  for (const Group& group : groups_) {
    absl::InlinedVector<Entry, kRunnersUp + 2> best;  // Best first.
    // False if no entry that is worse than this one can be among the best.
    const auto offer = [&](const Entry& entry) {
      if (worse(entry, group.bound) || (best.size() > kRunnersUp && worse(entry, best.back()))) return false;
      if (is_void(entry)) return true;
      best.insert(std::ranges::find_if(best, [&](const Entry& each) { return worse(each, entry); }), entry);
      if (best.size() > kRunnersUp + 1) best.pop_back();
      return true;
    };
    for (auto entry = group.scanned.rbegin(); entry != group.scanned.rend(); ++entry) {
      if (!offer(*entry)) break;
    }
    for (absl::InlinedVector<std::size_t, 16> heap_places = {0}; !heap_places.empty();) {
      const std::size_t place = heap_places.back();
      heap_places.pop_back();
      if (place < group.changed.size() && offer(group.changed[place]))
        heap_places.insert(heap_places.end(), {2 * place + 1, 2 * place + 2});
    }
    for (std::size_t i = 1; i < best.size(); ++i)
      runners_up.push_back({best[0].node, best[i].node, score_of(best[0].rank) - score_of(best[i].rank)});
  }
}

}  // namespace berth
