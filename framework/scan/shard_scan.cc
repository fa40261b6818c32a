#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/plugin.h"
#include "framework/plugin/rank.h"
#include "framework/scan/shard_table.h"

namespace berth {
namespace {

constexpr std::size_t kMaxDirectGroups = 4096;
// Up to this many of a group's best rows are kept sorted, so that each new one raises the rank that the next must beat.
// A longer list is only trimmed now and then.
constexpr std::size_t kMaxSortedRows = 64;
constexpr std::size_t kCounters = 4;
constexpr std::array<double, kMaxRunRows> kNoAmounts{};

// The best rows of one group seen so far.
struct BestRows {
  std::uint64_t floor = 1;  // A row of lower rank cannot be among the best.
  std::array<std::uint32_t, kCounters> counts{};
  std::vector<RankedRow> rows;
};

}  // namespace

// Answers one query, from runs of consecutive rows that it is given in turn.
class ShardTable::Pass {
 public:
  Pass(const ShardTable& table, const ShardRequest::Scan& scan)
      : table_(table), keep_(std::max<std::size_t>(scan.rows_per_group, 1)) {}

  absl::Status prepare(const Query& query) {
    for (const auto& [name, amount] : query.room)
      room_.emplace_back(table_.find_resource(name), static_cast<double>(amount));
    std::int64_t highest_score = 0;
    for (const KernelCall& call : query.kernels) {
      highest_score += kMaxNodeScore * call.weight;
      if (call.weight < 0 || highest_score > kMaxRankScore)
        return absl::InvalidArgumentError("bad weights for kernels");
      const auto kernel = std::ranges::find(table_.kernels_, call.kernel, &Kernel::name);
      if (kernel == table_.kernels_.end()) return absl::InvalidArgumentError("unknown kernel " + call.kernel);
      if (!kernel->accepts(call)) return absl::InvalidArgumentError("bad parameters for kernel " + call.kernel);
      Scorer& scorer = scorers_.emplace_back();
      scorer.function = kernel->by_instruction_set[static_cast<std::size_t>(table_.instruction_set_)];
      scorer.call = &call;
      for (const std::string& name : call.resources) scorer.resources.push_back(table_.find_resource(name));
    }
    bool known = true;
    const auto use = [&](ColumnId id, std::int32_t factor, std::vector<UsedColumn>& list) {
      const auto found = table_.columns_.find(id);
      known &= found != table_.columns_.end() && found->second.holds_codes == (&list != &scores_);
      if (!known || found->second.cells.empty()) return;
      if (&list == &groupings_) factor = static_cast<std::int32_t>(found->second.codes.size());
      list.push_back({&found->second.cells, static_cast<std::uint32_t>(factor)});
    };
    for (const ColumnId id : query.reject_by) use(id, 1, rejections_);
    for (const auto& [id, weight] : query.score_by) use(id, weight, scores_);
    for (const ColumnId id : query.group_by) use(id, 1, groupings_);
    if (!known) return absl::InvalidArgumentError("a query names an unknown column");
    for (const ColumnId id : query.group_by) key_columns_.push_back(&table_.columns_.at(id));
    std::size_t combinations = 1;
    for (const UsedColumn& grouping : groupings_) {
      combinations = std::min(combinations * grouping.factor, kMaxDirectGroups + 1);
    }
    direct_ = combinations <= kMaxDirectGroups;
    if (direct_) groups_.resize(combinations);
    return absl::OkStatus();
  }

  void run(std::size_t first, std::size_t rows) {
#ifdef __x86_64__
    if (table_.instruction_set_ == InstructionSet::kAvx2) return run_avx2(first, rows);
#endif
    run_inline(first, rows);
  }

  ScanAnswer finish() {
    ScanAnswer answer;
    for (BestRows& group : groups_) {
      if (group.rows.empty()) continue;
      if (group.rows.size() > keep_) trim(group);
      if (keep_ > kMaxSortedRows) std::ranges::sort(group.rows, better());
      answer.groups.push_back({std::accumulate(group.counts.begin(), group.counts.end(), 0U),
                               static_cast<std::uint32_t>(group.rows.size())});
      for (const ValueColumn* column : key_columns_) answer.keys.push_back(value_in(*column, group.rows.front().row));
      answer.best.insert(answer.best.end(), group.rows.begin(), group.rows.end());
    }
    return answer;
  }

 private:
  struct Scorer {
    KernelFunction function = nullptr;
    const KernelCall* call = nullptr;
    absl::InlinedVector<const ResourceColumns*, 4> resources;
  };
  struct UsedColumn {
    const Cells* cells = nullptr;
    std::uint32_t factor = 1;  // The weight of a score column, or the number of codes of a grouping.
  };
  struct Better {
    const std::uint64_t* tie_breaks;
    bool operator()(const RankedRow& a, const RankedRow& b) const {
      return a.rank != b.rank ? a.rank > b.rank : tie_breaks[a.row] > tie_breaks[b.row];
    }
  };

  [[nodiscard]] Better better() const { return {table_.tie_breaks_.data()}; }

  static std::int32_t value_in(const ValueColumn& column, RowId row) {
    std::int32_t code = 0;
    if (!column.cells.empty()) column.cells.read([&](const auto* cells) { code = cells[row]; });
    return column.values_by_code[code];
  }

  static ResourceRun run_of(const ResourceColumns* columns, std::size_t first) {
    if (columns == nullptr) return {kNoAmounts.data(), kNoAmounts.data(), kNoAmounts.data()};
    const std::vector<double>& padded = columns->padded.empty() ? columns->requested : columns->padded;
    return {&columns->allocatable[first], &columns->requested[first], &padded[first]};
  }

#ifdef __x86_64__
  [[gnu::target("avx2"), gnu::flatten]] void run_avx2(std::size_t first, std::size_t rows) { run_inline(first, rows); }
#endif

  [[gnu::always_inline]] void run_inline(std::size_t first, std::size_t rows) {
    alignas(32) std::uint64_t ranks[kMaxRunRows];
    const std::uint32_t feasible = filter(first, rows, ranks);
    if (feasible == 0) return;
    score(first, rows, ranks);
    if (groupings_.empty()) {
      collect_ungrouped(first, rows, ranks, feasible);
    } else {
      collect_grouped(first, rows, ranks);
    }
  }

  // Leaves 0 in the rank of each row that fails, and returns the number that pass.
  [[gnu::always_inline]] std::uint32_t filter(std::size_t first, std::size_t rows, std::uint64_t* __restrict ranks) {
    std::copy_n(&table_.base_ranks_[first], rows, ranks);
    for (const auto& [columns, amount] : room_) {
      const ResourceRun run = run_of(columns, first);
      const double needed = amount;
      for (std::size_t i = 0; i < rows; ++i) ranks[i] = run.allocatable[i] - run.requested[i] >= needed ? ranks[i] : 0;
    }
    for (const UsedColumn& column : rejections_) {
      column.cells->read([=](const auto* cells) {
        for (std::size_t i = 0; i < rows; ++i) ranks[i] = cells[first + i] == 0 ? ranks[i] : 0;
      });
    }
    std::uint64_t feasible = 0;
    for (std::size_t i = 0; i < rows; ++i) feasible += ranks[i] != 0 ? 1 : 0;
    return static_cast<std::uint32_t>(feasible);
  }

  [[gnu::always_inline]] void score(std::size_t first, std::size_t rows, std::uint64_t* __restrict ranks) {
    alignas(32) std::int32_t totals[kMaxRunRows] = {};
    for (const Scorer& scorer : scorers_) {
      absl::InlinedVector<ResourceRun, 4> runs;
      for (const ResourceColumns* columns : scorer.resources) runs.push_back(run_of(columns, first));
      scorer.function({runs.data(), runs.size()}, scorer.call->parameters, scorer.call->weight, rows, totals);
    }
    for (const UsedColumn& column : scores_) {
      column.cells->read([&totals, first, rows, weight = column.factor](const auto* cells) {
        for (std::size_t i = 0; i < rows; ++i)
          totals[i] = static_cast<std::int32_t>(totals[i] + cells[first + i] * weight);
      });
    }
    for (std::size_t i = 0; i < rows; ++i) {
      const std::uint64_t points = static_cast<std::uint64_t>(static_cast<std::uint32_t>(totals[i])) << kRankScoreShift;
      ranks[i] = ranks[i] != 0 ? ranks[i] | points : 0;
    }
  }

  [[gnu::always_inline]] void collect_ungrouped(std::size_t first, std::size_t rows, const std::uint64_t* ranks,
                                                std::uint32_t feasible) {
    constexpr std::size_t kStride = 32;  // Divides every run's length.
    BestRows& group = groups_.front();
    group.counts[0] += feasible;
    for (std::size_t start = 0; start < rows; start += kStride) {
      // Ranks are below 2^63, so the top bit of a difference is a comparison.
      std::uint64_t all_below = ~std::uint64_t{0};
      for (std::size_t i = start; i < start + kStride; ++i) all_below &= ranks[i] - group.floor;
      if (all_below >> 63U != 0) continue;
      for (std::size_t i = start; i < start + kStride; ++i) {
        if (ranks[i] >= group.floor) admit(group, ranks[i], first + i);
      }
    }
  }

  [[gnu::always_inline]] void collect_grouped(std::size_t first, std::size_t rows, const std::uint64_t* ranks) {
    alignas(32) std::uint32_t group_of[kMaxRunRows] = {};
    if (direct_) {
      for (const UsedColumn& column : groupings_) {
        column.cells->read([&group_of, first, rows, radix = column.factor](const auto* cells) {
          for (std::size_t i = 0; i < rows; ++i) group_of[i] = group_of[i] * radix + cells[first + i];
        });
      }
    } else {
      look_up_groups(first, rows, ranks, group_of);
    }
    // Neighbouring rows are often in one group. With one counter, each increment would wait for the one before it.
    BestRows* groups = groups_.data();
    for (std::size_t start = 0; start < rows; start += kCounters) {
#pragma GCC unroll 4
      for (std::size_t counter = 0; counter < kCounters; ++counter) {
        const std::size_t i = start + counter;
        BestRows& group = groups[group_of[i]];
        group.counts[counter] += ranks[i] != 0 ? 1 : 0;
        if (ranks[i] >= group.floor) [[unlikely]] {
          admit(group, ranks[i], first + i);
        }
      }
    }
  }

  [[gnu::noinline]] void look_up_groups(std::size_t first, std::size_t rows, const std::uint64_t* ranks,
                                        std::uint32_t* group_of) {
    std::vector<std::int32_t> codes(groupings_.size());
    for (std::size_t i = 0; i < rows; ++i) {
      if (ranks[i] == 0) continue;
      for (std::size_t c = 0; c < codes.size(); ++c)
        groupings_[c].cells->read([&](const auto* cells) { codes[c] = cells[first + i]; });
      group_of[i] = group_by_codes_.try_emplace(codes, group_by_codes_.size()).first->second;
    }
    groups_.resize(group_by_codes_.size());
  }

  [[gnu::noinline]] void admit(BestRows& group, std::uint64_t rank, std::size_t row) {
    const RankedRow added{rank, static_cast<RowId>(row)};
    std::vector<RankedRow>& rows = group.rows;
    if (rows.empty()) rows.reserve(std::min(keep_, kMaxSortedRows) + 1);
    rows.push_back(added);
    if (keep_ > kMaxSortedRows) {
      if (rows.size() >= 2 * keep_) trim(group);
      return;
    }
    auto place = rows.end() - 1;
    for (; place != rows.begin() && better()(added, place[-1]); --place) *place = place[-1];
    *place = added;
    if (rows.size() > keep_) rows.pop_back();
    if (rows.size() == keep_) group.floor = rows.back().rank;
  }

  void trim(BestRows& group) const {
    std::ranges::nth_element(group.rows, group.rows.begin() + static_cast<std::ptrdiff_t>(keep_ - 1), better());
    group.rows.resize(keep_);
    group.floor = group.rows.back().rank;
  }

  const ShardTable& table_;
  std::size_t keep_;
  std::vector<std::pair<const ResourceColumns*, double>> room_;
  std::vector<Scorer> scorers_;
  std::vector<UsedColumn> rejections_;
  std::vector<UsedColumn> scores_;
  std::vector<UsedColumn> groupings_;  // Without the columns that are all 0.
  absl::InlinedVector<const ValueColumn*, 8> key_columns_;
  bool direct_ = true;  // A group's number has its codes as digits. With too many groups, a map numbers them.
  absl::flat_hash_map<std::vector<std::int32_t>, std::uint32_t> group_by_codes_;
  std::vector<BestRows> groups_;
};

absl::StatusOr<std::vector<ScanAnswer>> ShardTable::scan(const std::vector<ShardRequest::Scan>& scans) {
  std::vector<Pass> passes;
  passes.reserve(scans.size());
  for (const ShardRequest::Scan& scan : scans) {
    if (absl::Status status = passes.emplace_back(*this, scan).prepare(*scan.query); !status.ok()) return status;
  }
  // All queries see a run of rows while it is in the cache.
  for (std::size_t first = 0; first < rows_; first += kMaxRunRows) {
    for (Pass& pass : passes) pass.run(first, std::min(kMaxRunRows, rows_ - first));
  }
  std::vector<ScanAnswer> answers;
  answers.reserve(passes.size());
  for (Pass& pass : passes) answers.push_back(pass.finish());
  return answers;
}

}  // namespace berth
