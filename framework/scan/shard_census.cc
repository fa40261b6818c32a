#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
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
        keys_(table.rows_),
        supplies_(table.rows_) {
    for (const auto& [name, amount] : census.room) {
      needs_.push_back(
          {table.find_resource(name), table.victims_.yields(census.priority, name), static_cast<double>(amount)});
    }
  }

  absl::StatusOr<CensusAnswer> run() {
    for (const ColumnId id : census_.columns) {
      const auto found = table_.columns_.find(id);
      if (found == table_.columns_.end() || !found->second.holds_codes)
        return absl::InvalidArgumentError("a census names an unknown column");
      columns_.push_back(&found->second);
      if (!found->second.cells.empty()) add_to_keys(found->second);
    }
    for (std::size_t place = 0; place < needs_.size(); ++place) add_to_supplies(needs_[place], 2 * place);
    for (RowId row = 0; row < table_.rows_; ++row) {
      if (table_.base_ranks_[row] == 0) continue;
      if (!has_lower_pods(row)) {
        count(row, supplies_[row], NodeClass::Outlook::kNoLowerPods);
      } else if (table_.victims_.order(row) != nullptr) {
        enter_with_victims(row);
      } else {
        return absl::FailedPreconditionError("a node has not listed its possible victims");
      }
    }
    return list_classes();
  }

 private:
  // How a node stands with one resource. Each takes two bits of a class's key.
  enum Supply : std::uint64_t { kEnough, kEnoughAfterEvictions, kShortAfterEvictions, kNodeTooSmall };
  // The high bit of each resource's Supply, which kShortAfterEvictions and kNodeTooSmall have.
  static constexpr std::uint64_t kLacks = 0x0aaa'aaaa'aaaa'aaaa;
  static constexpr std::uint64_t kHasVictims = std::uint64_t{1} << 63U;
  using Key = std::pair<std::uint64_t, std::uint64_t>;  // From the columns, and from the resources.

  struct Need {
    const ResourceColumns* columns = nullptr;  // Null if no node has the resource.
    VictimTable::Yields& yields;
    double amount = 0;
  };
  struct Lack {
    const Need* need = nullptr;
    const EvictionOrder::Yield* yield = nullptr;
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

  CensusAnswer list_classes() {
    CensusAnswer answer;
    answer.classes.reserve(classes_.size());
    answer.keys.resize(classes_.size() * census_.key_size());
    for (const auto& [key, place] : class_by_key_)
      write_key(classes_[place].sample, key.second, &answer.keys[place * census_.key_size()]);
    for (auto& [sample, count, outlook, offers] : classes_) {
      answer.classes.push_back({sample, count, static_cast<std::uint32_t>(offers.size()), outlook});
      std::ranges::sort_heap(offers, Better{table_});
      for (const auto& [row, least] : offers) answer.offers.push_back({row, table_.base_ranks_[row], least});
    }
    for (const auto& [name, amount] : census_.room) answer.most_free.push_back(table_.most_free(name));
    return answer;
  }

  // Each shard has its own codes, so the coordinator gets the values that they stand for.
  void write_key(RowId sample, std::uint64_t supplies, std::int32_t* key) const {
    for (const ValueColumn* column : columns_) {
      if (!column->cells.empty())
        column->cells.read([&](const auto* cells) { *key = column->values_by_code[cells[sample]]; });
      ++key;
    }
    key[0] = static_cast<std::int32_t>(supplies >> 32U);
    key[1] = static_cast<std::int32_t>(supplies);
  }

  // The columns' codes are the digits of a row's key.
  void add_to_keys(const ValueColumn& column) {
    const std::uint64_t radix = column.codes.size();
    if (possible_keys_ > std::numeric_limits<std::uint64_t>::max() / radix) {
      absl::flat_hash_map<std::uint64_t, std::uint64_t> dense;
      for (std::uint64_t& key : keys_) key = dense.try_emplace(key, dense.size()).first->second;
      possible_keys_ = dense.size();
    }
    possible_keys_ *= radix;
    column.cells.read([keys = keys_.data(), rows = keys_.size(), radix](const auto* cells) {
      for (std::size_t row = 0; row < rows; ++row) keys[row] = keys[row] * radix + cells[row];
    });
  }

  // As things stand, without evictions.
  void add_to_supplies(const Need& need, std::size_t shift) {
    const std::uint64_t too_small = std::uint64_t{kNodeTooSmall} << shift;
    const std::uint64_t short_now = std::uint64_t{kShortAfterEvictions} << shift;
    const double amount = need.amount;
    if (need.columns == nullptr) {
      for (std::uint64_t& each : supplies_) each |= amount > 0 ? too_small : 0;
      return;
    }
    const double* capacity = need.columns->allocatable.data();
    const double* requested = need.columns->requested.data();
    std::uint64_t* supplies = supplies_.data();
    for (std::size_t row = 0, rows = supplies_.size(); row < rows; ++row) {
      const std::uint64_t lack = amount > capacity[row] ? too_small : short_now;
      supplies[row] |= amount > capacity[row] - requested[row] ? lack : 0;
    }
  }

  void enter_with_victims(RowId row) {
    std::uint64_t supplies = supplies_[row];
    std::size_t short_of = 0;
    for (std::uint64_t lacks = supplies & kLacks; lacks != 0; lacks &= lacks - 1) {
      const int shift = std::countr_zero(lacks) - 1;
      if ((supplies >> shift & 3U) == kNodeTooSmall) continue;
      const Need& need = needs_[shift / 2];
      const double lacking = need.amount - need.columns->allocatable[row] + need.columns->requested[row];
      const EvictionOrder::Yield& yield = need.yields.of(row);
      if (yield.total < lacking) continue;
      supplies ^= std::uint64_t{kShortAfterEvictions ^ kEnoughAfterEvictions} << shift;
      lacks_[short_of++] = {&need, &yield, lacking};
    }
    const bool can_make_room = (supplies & kLacks) == 0;
    NodeClass& of_row = count(row, supplies | kHasVictims,
                              can_make_room ? NodeClass::Outlook::kRoom : NodeClass::Outlook::kStillNoRoom);
    if (can_make_room) offer(row, {lacks_.data(), short_of}, of_row.offers);
  }

  NodeClass& count(RowId row, std::uint64_t supplies, NodeClass::Outlook outlook) {
    const Key key{keys_[row], supplies};
    // Nearly every row is of a class that was seen just before, so a small table spares most look-ups in the map.
    Recent& recent = recent_[(key.first * 0x9e3779b97f4a7c15ULL + key.second * 0xbf58476d1ce4e5b9ULL) >> 56U];
    if (recent.place == kNoPlace || recent.key != key) recent = {key, find_class(key, row, outlook)};
    NodeClass& found = classes_[recent.place];
    ++found.count;
    return found;
  }

  [[gnu::noinline]] std::size_t find_class(const Key& key, RowId row, NodeClass::Outlook outlook) {
    const auto [entry, is_new] = class_by_key_.try_emplace(key, classes_.size());
    if (is_new) classes_.push_back({row, 0, outlook});
    return entry->second;
  }

  // The yields rule out most rows, which saves reading their pods.
  void offer(RowId row, std::span<const Lack> lacks, std::vector<PreemptionOffer>& offers) {
    if (lacks.empty() && !would_keep(offers, {row, pod_yields_.of(row).least_harm(1)})) return;
    for (const Lack& lack : lacks) {
      if (!would_keep(offers, {row, lack.yield->least_harm(lack.amount)})) return;
    }
    offer_by_pods(row, lacks, offers);
  }

  [[gnu::noinline]] void offer_by_pods(RowId row, std::span<const Lack> lacks, std::vector<PreemptionOffer>& offers) {
    absl::InlinedVector<EvictionOrder::Shortfall, 4> shortfalls;
    for (const Lack& lack : lacks) shortfalls.push_back({lack.need->yields.resource(), lack.amount});
    const EvictionOrder& order = *table_.victims_.order(row);
    keep(offers, {row, order.least_harm(order.count_below(census_.priority), {shortfalls.data(), shortfalls.size()},
                                        census_.exhausted_budgets)});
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
  std::vector<const ValueColumn*> columns_;
  std::vector<Need> needs_;
  VictimTable::Yields& pod_yields_;
  std::vector<std::uint64_t> keys_;      // By row.
  std::vector<std::uint64_t> supplies_;  // By row: a Supply for each need.
  std::uint64_t possible_keys_ = 1;
  std::array<Lack, CensusQuery::kMaxResources> lacks_;  // Of the row that is being entered.
  std::array<Recent, 256> recent_;
  absl::flat_hash_map<Key, std::size_t> class_by_key_;
  std::vector<NodeClass> classes_;
};

std::int64_t ShardTable::most_free(std::string_view resource) const {
  const ResourceColumns* columns = find_resource(resource);
  if (columns == nullptr) return 0;
  constexpr std::size_t kLanes = 4;  // Separate maxima need not wait for each other. This divides the number of rows.
  std::array<double, kLanes> most{};
  for (std::size_t first = 0; first < rows_; first += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::size_t row = first + lane;
      const double free = columns->allocatable[row] - columns->requested[row];
      most[lane] = std::max(most[lane], base_ranks_[row] != 0 ? free : 0);
    }
  }
  return static_cast<std::int64_t>(std::ranges::max(most));
}

absl::StatusOr<CensusAnswer> ShardTable::classify(const CensusQuery& census) {
  if (census.room.size() > CensusQuery::kMaxResources)
    return absl::InvalidArgumentError("a census names too many resources");
  victims_.begin_census(census.exhausted_budgets);
  return Classifier(*this, census).run();
}

}  // namespace berth
