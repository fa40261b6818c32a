#include "framework/scan/shortlist.h"

#include <algorithm>

#include "framework/scan/rank.h"

namespace berth {
namespace {

// A run of one row.
struct Amounts {
  double allocatable = 0;
  double requested = 0;
  double padded = 0;
};

Amounts amounts_of(const NodeInfo& node, std::string_view resource) {
  const std::int64_t requested = node.requested.get(resource);
  const std::int64_t padded = resource == kCpu      ? node.padded.cpu_millis
                              : resource == kMemory ? node.padded.memory_bytes
                                                    : requested;
  return {static_cast<double>(node.node->allocatable.get(resource)), static_cast<double>(requested),
          static_cast<double>(padded)};
}

}  // namespace

Shortlist::Shortlist(const Cluster& cluster, SearchPtr search)
    : cluster_(cluster), search_(std::move(search)), revisions_(revisions()) {}

std::uint64_t Shortlist::revisions() const {
  std::uint64_t sum = 0;
  search_->for_each_column([&](const ColumnPtr& column) { sum += column->current_revision(); });
  return sum;
}

bool Shortlist::passes(const NodeInfo& node) const {
  for (const auto& [resource, amount] : search_->query.room) {
    if (amount > node.node->allocatable.get(resource) - node.requested.get(resource)) return false;
  }
  return std::ranges::none_of(search_->reject_by, [&](const ColumnPtr& column) { return column->value(node) != 0; });
}

std::uint64_t Shortlist::rank_of(const NodeInfo& node) const {
  const Query& query = search_->query;
  std::int32_t total = 0;
  for (std::size_t k = 0; k < query.kernels.size(); ++k) {
    const KernelCall& call = query.kernels[k];
    absl::InlinedVector<Amounts, 4> amounts(call.resources.size());
    absl::InlinedVector<ResourceRun, 4> runs(call.resources.size());
    for (std::size_t r = 0; r < runs.size(); ++r) {
      amounts[r] = amounts_of(node, call.resources[r]);
      runs[r] = {&amounts[r].allocatable, &amounts[r].requested, &amounts[r].padded};
    }
    search_->kernels[k]({runs.data(), runs.size()}, call.parameters, call.weight, 1, &total);
  }
  for (std::size_t c = 0; c < query.score_by.size(); ++c) {
    total += search_->score_by[c]->value(node) * query.score_by[c].second;
  }
  return static_cast<std::uint64_t>(total) << kRankScoreShift | rank_without_score(node.requested.pods, node.tie_break);
}

bool Shortlist::is_void(const Entry& entry) const {
  return entry.version != static_cast<std::uint32_t>(cluster_.node(entry.node).load_version);
}

Shortlist::Group& Shortlist::group_of(const NodeInfo& node) {
  GroupKey key;
  for (const ColumnPtr& column : search_->group_by) key.push_back(column->value(node));
  const auto [entry, is_new] = group_by_key_.try_emplace(std::move(key), groups_.size());
  return is_new ? groups_.emplace_back() : groups_[entry->second];
}

void Shortlist::add_answer(const GroupAnswer& answer) {
  const Worse worse{cluster_};
  Group& group = group_of(cluster_.node(answer.best.front().row));
  group.count += answer.count;
  const bool sorted = group.heap.empty();
  for (const RankedRow& best : answer.best) {
    group.heap.push_back({best.rank, best.row, static_cast<std::uint32_t>(cluster_.node(best.row).load_version)});
  }
  if (answer.count > answer.best.size() && (group.bound.rank == 0 || worse(group.bound, group.heap.back()))) {
    group.bound = group.heap.back();
  }
  if (!sorted) std::ranges::make_heap(group.heap, worse);
}

void Shortlist::withdraw(const NodeInfo& node) {
  if (passes(node)) --group_of(node).count;
}

void Shortlist::enter(const NodeInfo& node) {
  if (!passes(node)) return;
  const Worse worse{cluster_};
  Group& group = group_of(node);
  ++group.count;
  const Entry entry{rank_of(node), node.id, static_cast<std::uint32_t>(node.load_version)};
  if (worse(entry, group.bound)) return;
  if (group.heap.size() > 2 * std::size_t{group.count} + 64) {
    std::erase_if(group.heap, [&](const Entry& each) { return is_void(each); });
    std::ranges::make_heap(group.heap, worse);
  }
  group.heap.push_back(entry);
  std::ranges::push_heap(group.heap, worse);
}

bool Shortlist::find_finalists(std::vector<Finalist>& finalists) {
  const Worse worse{cluster_};
  finalists.clear();
  for (Group& group : groups_) {
    if (group.count == 0) {
      group.heap.clear();
      group.bound = {};
      continue;
    }
    while (!group.heap.empty() && is_void(group.heap.front())) {
      std::ranges::pop_heap(group.heap, worse);
      group.heap.pop_back();
    }
    if (group.heap.empty() || worse(group.heap.front(), group.bound)) return false;
    const Entry& best = group.heap.front();
    finalists.push_back({{&cluster_.node(best.node), group.count}, score_of(best.rank)});
  }
  return true;
}

}  // namespace berth
