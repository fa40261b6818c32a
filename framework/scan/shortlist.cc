#include "framework/scan/shortlist.h"

#include <absl/container/fixed_array.h>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <utility>

#include "framework/plugin/rank.h"

namespace berth {
namespace {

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

Shortlist::Shortlist(const Cluster& cluster, SearchPtr search, std::span<const ScanAnswer* const> answers)
    : cluster_(cluster),
      search_(std::move(search)),
      revision_(search_->revision()),
      scanned_at_(cluster.load_version()) {
  for (const auto& [resource, amount] : search_->query->room) room_.push_back({field_of(resource), resource, amount});
  for (const ColumnPtr& column : search_->reject_by) {
    if (!column->stays_zero()) reject_by_.push_back(column.get());
  }
  absl::InlinedVector<std::size_t, 8> key_places;
  for (std::size_t place = 0; place < search_->group_by.size(); ++place) {
    if (search_->group_by[place]->stays_zero()) continue;
    group_by_.push_back(search_->group_by[place].get());
    groups_follow_pods_ |= group_by_.back()->source.journal != nullptr;
    key_places.push_back(place);
  }
  merge(answers, {key_places.data(), key_places.size()});
}

// `key_places` says where the values of group_by_ stand in the shards' keys.
void Shortlist::merge(std::span<const ScanAnswer* const> answers, std::span<const std::size_t> key_places) {
  std::size_t most_groups = 0;
  for (const ScanAnswer* answer : answers) most_groups = std::max(most_groups, answer->groups.size());
  groups_.reserve(most_groups);
  group_by_key_.reserve(most_groups);
  absl::InlinedVector<std::uint32_t, 128> places;  // In groups_, for each group of each answer.
  absl::InlinedVector<std::size_t, 64> sizes;
  for (const ScanAnswer* answer : answers) {
    for (std::size_t i = 0; i < answer->groups.size(); ++i) {
      GroupKey key;
      for (const std::size_t place : key_places) key.push_back(answer->keys[i * search_->group_by.size() + place]);
      places.push_back(group_with(std::move(key)));
      sizes.resize(groups_.size());
      sizes[places.back()] += answer->groups[i].listed;
    }
  }
  scanned_.resize(std::accumulate(sizes.begin(), sizes.end(), std::size_t{0}));
  for (std::size_t i = 0, first = 0; i < groups_.size(); first += sizes[i++])
    groups_[i].scanned = {&scanned_[first], 0};
  const std::uint32_t* place = places.data();
  for (const ScanAnswer* answer : answers) {
    std::span<const RankedRow> rest = answer->best;
    for (const auto& [count, listed] : answer->groups) {
      merge_rows(groups_[*place++], count, rest.first(listed));
      rest = rest.subspan(listed);
    }
  }
}

// scanned_ has spare room after the group's rows, so `best` is merged in place, starting from the worst row.
void Shortlist::merge_rows(Group& group, std::uint32_t count, std::span<const RankedRow> best) {
  const Worse worse{cluster_};
  group.count += count;
  const Entry last = entry_of(best.back());
  if (count > best.size() && (group.bound.rank == 0 || worse(group.bound, last))) group.bound = last;
  std::size_t known = group.scanned.size();
  group.scanned = {group.scanned.data(), known + best.size()};
  for (std::size_t added = best.size(); added != 0;) {
    RankedRow& slot = group.scanned[known + added - 1];
    const bool takes_known = known != 0 && worse(entry_of(group.scanned[known - 1]), entry_of(best[added - 1]));
    slot = takes_known ? group.scanned[--known] : best[--added];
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

std::uint32_t Shortlist::group_with(GroupKey key) {
  const auto [entry, is_new] = group_by_key_.try_emplace(std::move(key), groups_.size());
  if (is_new) groups_.emplace_back();
  return entry->second;
}

std::size_t Shortlist::group_of(const NodeInfo& node) {
  GroupKey key;
  for (const MirroredColumn* column : group_by_) key.push_back(column->value(node));
  return group_with(std::move(key));
}

// The node that changes is most often a finalist, whose group is known without reading its columns.
void Shortlist::withdraw(const NodeInfo& node) {
  const auto led =
      std::exchange(finalists_stand_, false) ? std::ranges::find(groups_, node.id, &Group::finalist) : groups_.end();
  if (led == groups_.end() && !passes(node)) return;
  const std::size_t group = led != groups_.end() ? led - groups_.begin() : group_of(node);
  --groups_[group].count;
  last_withdrawn_ = {node.id, group};
}

void Shortlist::enter(const NodeInfo& node) {
  if (!passes(node)) return;
  const bool is_known = !groups_follow_pods_ && last_withdrawn_.node == node.id;
  const std::size_t group = is_known ? last_withdrawn_.group : group_of(node);
  ++groups_[group].count;
  unranked_.push_back({{.node = node.id, .as_of = node.load_version}, group});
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

Shortlist::Entry Shortlist::best_of(Group& group) const {
  const Worse worse{cluster_};
  while (!group.scanned.empty() && is_void(entry_of(group.scanned.front()))) {
    group.scanned = group.scanned.subspan(1);
  }
  while (!group.changed.empty() && is_void(group.changed.front())) {
    std::ranges::pop_heap(group.changed, worse);
    group.changed.pop_back();
  }
  if (group.scanned.empty()) return group.changed.empty() ? Entry() : group.changed.front();
  const Entry scanned = entry_of(group.scanned.front());
  return group.changed.empty() || worse(group.changed.front(), scanned) ? scanned : group.changed.front();
}

bool Shortlist::find_finalists(std::vector<Finalist>& finalists) {
  finalists.clear();
  finalists_stand_ = false;
  rank_entered();
  for (Group& group : groups_) {
    if (group.count == 0) {
      group = {};
      continue;
    }
    const Entry best = best_of(group);
    if (best.rank == 0 || Worse{cluster_}(best, group.bound)) return false;
    const NodeInfo& node = cluster_.node(best.node);
    group.finalist = best.node;
    finalists.push_back({{&node, group.count}, score_of(best.rank)});
  }
  finalists_stand_ = true;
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
    for (const RankedRow& each : group.scanned) {
      if (!offer(entry_of(each))) break;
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
