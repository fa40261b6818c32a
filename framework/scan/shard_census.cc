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
#include "framework/support/prefetch.h"

namespace berth {

// Answers one census: sorts the rows into classes, and keeps each class's best offers of preemption.
class ShardTable::Classifier {
 public:
  Classifier(const ShardTable& table, const CensusQuery& census)
      : table_(table), census_(census), keep_(std::max<std::size_t>(census.offers_per_class, 1)), keys_(table.rows_) {
    for (const auto& [name, amount] : census.room)
      needs_.push_back({table.find_resource(name), EvictionOrder::Resource::named(name), static_cast<double>(amount)});
  }

  absl::StatusOr<std::vector<NodeClass>> run() {
    if (needs_.size() > CensusQuery::kMaxResources)
      return absl::InvalidArgumentError("a census names too many resources");
    for (const ColumnId id : census_.columns) {
      const auto found = table_.columns_.find(id);
      if (found == table_.columns_.end() || !found->second.holds_codes)
        return absl::InvalidArgumentError("a census names an unknown column");
      if (!found->second.cells.empty()) add_to_keys(found->second);
    }
    for (RowId row = 0; row < table_.rows_; ++row) {
      if (row + kRowsAhead < table_.rows_ && has_lower_pods(row + kRowsAhead))
        prefetch(table_.evictions_[row + kRowsAhead].get(), sizeof(EvictionOrder));
      if (table_.base_ranks_[row] == 0) continue;
      if (has_lower_pods(row) && !table_.evictions_[row])
        return absl::FailedPreconditionError("a node has not listed its possible victims");
      enter(row);
    }
    for (NodeClass& each : classes_) std::ranges::sort_heap(each.offers, Better{table_});
    return std::move(classes_);
  }

 private:
  static constexpr RowId kRowsAhead = 4;
  // How a node stands with one resource. Each takes two bits of a class's key.
  enum Supply : std::uint64_t { kEnough, kEnoughAfterEvictions, kShortAfterEvictions, kNodeTooSmall };
  using Key = std::pair<std::uint64_t, std::uint64_t>;  // From the columns, and from the resources.

  struct Need {
    const ResourceColumns* columns = nullptr;  // Null if no node has the resource.
    EvictionOrder::Resource resource;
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
    const EvictionOrder* order = has_lower_pods(row) ? table_.evictions_[row].get() : nullptr;
    const std::size_t lower = order != nullptr ? order->count_below(census_.priority) : 0;
    std::uint64_t supplies = order != nullptr ? 1 : 0;
    bool can_make_room = order != nullptr;
    std::size_t short_of = 0;
    for (const Need& need : needs_) {
      const double capacity = need.columns != nullptr ? need.columns->allocatable[row] : 0;
      const double lacking = need.amount - capacity + (need.columns != nullptr ? need.columns->requested[row] : 0);
      Supply supply = lacking <= 0 ? kEnough : need.amount > capacity ? kNodeTooSmall : kShortAfterEvictions;
      if (supply == kShortAfterEvictions && order != nullptr &&
          order->freed_by_first(lower, need.resource) >= lacking) {
        supply = kEnoughAfterEvictions;
        shortfalls_[short_of++] = {need.resource, lacking};
      }
      can_make_room &= supply <= kEnoughAfterEvictions;
      supplies = supplies << 2U | supply;
    }
    NodeClass& of_row = class_of({keys_[row], supplies});
    if (of_row.count++ == 0) {
      of_row.sample = row;
      if (order != nullptr)
        of_row.outlook = can_make_room ? NodeClass::Outlook::kRoom : NodeClass::Outlook::kStillNoRoom;
    }
    if (!can_make_room || !would_keep(of_row.offers, {row, order->least_conceivable()})) return;
    keep(of_row.offers, {row, order->least_harm(lower, {shortfalls_.data(), short_of}, census_.exhausted_budgets)});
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
  std::vector<std::uint64_t> keys_;  // By row.
  std::uint64_t possible_keys_ = 1;
  std::array<EvictionOrder::Shortfall, CensusQuery::kMaxResources> shortfalls_;  // Of the row that is being entered.
  std::array<Recent, 256> recent_;
  absl::flat_hash_map<Key, std::size_t> class_by_key_;
  std::vector<NodeClass> classes_;
};

absl::StatusOr<std::vector<NodeClass>> ShardTable::classify(const CensusQuery& census) const {
  return Classifier(*this, census).run();
}

}  // namespace berth
