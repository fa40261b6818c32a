#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "framework/scan/shard_table.h"

namespace berth {

// Answers one census: sorts the rows into classes, and keeps each class's best offers of preemption.
class ShardTable::Classifier {
 public:
  Classifier(ShardTable& table, const CensusQuery& census)
      : table_(table),
        census_(census),
        keep_(std::max<std::size_t>(census.offers_per_class, 1)),
        pod_yields_(table.victims_.yields(census.priority, kPods)),
        keys_(table.rows_) {
    for (const auto& [name, amount] : census.room) {
      needs_.push_back(
          {table.find_resource(name), table.victims_.yields(census.priority, name), static_cast<double>(amount)});
    }
  }

  absl::StatusOr<std::vector<NodeClass>> run() {
    for (const ColumnId id : census_.columns) {
      const auto found = table_.columns_.find(id);
      if (found == table_.columns_.end() || !found->second.holds_codes)
        return absl::InvalidArgumentError("a census names an unknown column");
      if (!found->second.cells.empty()) add_to_keys(found->second);
    }
    for (RowId row = 0; row < table_.rows_; ++row) {
      if (table_.base_ranks_[row] == 0) continue;
      if (has_lower_pods(row) && table_.victims_.order(row) == nullptr)
        return absl::FailedPreconditionError("a node has not listed its possible victims");
      enter(row);
    }
    for (NodeClass& each : classes_) std::ranges::sort_heap(each.offers, Better{table_});
    return std::move(classes_);
  }

 private:
  // How a node stands with one resource. Each takes two bits of a class's key.
  enum Supply : std::uint64_t { kEnough, kEnoughAfterEvictions, kShortAfterEvictions, kNodeTooSmall };
  using Key = std::pair<std::uint64_t, std::uint64_t>;  // From the columns, and from the resources.

  struct Need {
    const ResourceColumns* columns = nullptr;  // Null if no node has the resource.
    VictimTable::Yields& yields;
    double amount = 0;
  };
  struct Better {
    const ShardTable& table;
    bool operator()(const PreemptionOffer& a, const PreemptionOffer& b) const {
      if (const auto order = a.least <=> b.least; std::is_neq(order)) return std::is_lt(order);
      return std::pair(table.base_ranks_[a.node], table.tie_breaks_[a.node]) >
             std::pair(table.base_ranks_[b.node], table.tie_breaks_[b.node]);
    }
  };

  [[nodiscard]] bool has_lower_pods(RowId row) const { return table_.lowest_priorities_[row] < census_.priority; }

  // The columns' codes are the digits of a row's key.
  void add_to_keys(const ValueColumn& column) {
    const std::uint64_t radix = column.codes.size();
    if (possible_keys_ > std::numeric_limits<std::uint64_t>::max() / radix) {
      absl::flat_hash_map<std::uint64_t, std::uint64_t> dense;
      for (std::uint64_t& key : keys_) key = dense.try_emplace(key, dense.size()).first->second;
      possible_keys_ = dense.size();
    }
    possible_keys_ *= radix;
    for (std::size_t row = 0; row < keys_.size(); ++row) keys_[row] = keys_[row] * radix + column.cells[row];
  }

  void enter(RowId row) {
    const bool has_victims = has_lower_pods(row);
    std::uint64_t supplies = has_victims ? 1 : 0;
    bool can_make_room = has_victims;
    std::size_t short_of = 0;
    for (const Need& need : needs_) {
      const double capacity = need.columns != nullptr ? need.columns->allocatable[row] : 0;
      const double lacking = need.amount - capacity + (need.columns != nullptr ? need.columns->requested[row] : 0);
      Supply supply = lacking <= 0 ? kEnough : need.amount > capacity ? kNodeTooSmall : kShortAfterEvictions;
      if (supply == kShortAfterEvictions && has_victims) {
        if (const EvictionOrder::Yield& yield = need.yields.of(row); yield.total >= lacking) {
          supply = kEnoughAfterEvictions;
          yields_[short_of] = &yield;
          shortfalls_[short_of++] = {need.yields.resource(), lacking};
        }
      }
      can_make_room &= supply <= kEnoughAfterEvictions;
      supplies = supplies << 2U | supply;
    }
    NodeClass& of_row = class_of({keys_[row], supplies});
    if (of_row.count++ == 0) {
      of_row.sample = row;
      if (has_victims) of_row.outlook = can_make_room ? NodeClass::Outlook::kRoom : NodeClass::Outlook::kStillNoRoom;
    }
    if (can_make_room) offer(row, short_of, of_row.offers);
  }

  // The yields rule out most rows, which saves reading their pods.
  void offer(RowId row, std::size_t short_of, std::vector<PreemptionOffer>& offers) {
    if (short_of == 0 && !would_keep(offers, {row, pod_yields_.of(row).least_harm(1)})) return;
    for (std::size_t i = 0; i < short_of; ++i) {
      if (!would_keep(offers, {row, yields_[i]->least_harm(shortfalls_[i].amount)})) return;
    }
    const EvictionOrder& order = *table_.victims_.order(row);
    keep(offers, {row, order.least_harm(order.count_below(census_.priority), {shortfalls_.data(), short_of},
                                        census_.exhausted_budgets)});
  }

  // Nearly every row is of a class that was seen just before, so a small table spares most look-ups in the map.
  NodeClass& class_of(const Key& key) {
    Recent& recent = recent_[(key.first * 0x9e3779b97f4a7c15ULL + key.second * 0xbf58476d1ce4e5b9ULL) >> 56U];
    if (recent.place == kNoPlace || recent.key != key) {
      const auto [entry, is_new] = class_by_key_.try_emplace(key, classes_.size());
      if (is_new) classes_.emplace_back();
      recent = {key, entry->second};
    }
    return classes_[recent.place];
  }

  // `offers` is a heap with the worst in front.
  [[nodiscard]] bool would_keep(const std::vector<PreemptionOffer>& offers, const PreemptionOffer& offer) const {
    return offers.size() < keep_ || Better{table_}(offer, offers.front());
  }

  void keep(std::vector<PreemptionOffer>& offers, const PreemptionOffer& offer) const {
    if (!would_keep(offers, offer)) return;
    if (offers.size() == keep_) {
      std::ranges::pop_heap(offers, Better{table_});
      offers.pop_back();
    }
    offers.push_back(offer);
    std::ranges::push_heap(offers, Better{table_});
  }

  static constexpr std::size_t kNoPlace = std::numeric_limits<std::size_t>::max();
  struct Recent {
    Key key;
    std::size_t place = kNoPlace;
  };

  const ShardTable& table_;
  const CensusQuery& census_;
  std::size_t keep_;
  std::vector<Need> needs_;
  VictimTable::Yields& pod_yields_;
  std::vector<std::uint64_t> keys_;  // By row.
  std::uint64_t possible_keys_ = 1;
  // These two go together, and are of the row that is being entered.
  std::array<EvictionOrder::Shortfall, CensusQuery::kMaxResources> shortfalls_;
  std::array<const EvictionOrder::Yield*, CensusQuery::kMaxResources> yields_{};
  std::array<Recent, 256> recent_;
  absl::flat_hash_map<Key, std::size_t> class_by_key_;
  std::vector<NodeClass> classes_;
};

absl::StatusOr<std::vector<NodeClass>> ShardTable::classify(const CensusQuery& census) {
  if (census.room.size() > CensusQuery::kMaxResources)
    return absl::InvalidArgumentError("a census names too many resources");
  victims_.begin_census(census.exhausted_budgets);
  return Classifier(*this, census).run();
}

}  // namespace berth
