#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/scan/eviction_order.h"

namespace berth {

// What could be evicted from each of a shard's rows. It keeps the node actors' lists, and sums them up for the
// priorities and resources of recent preemptors, so that a census reads only the pods of rows that have changed.
class VictimTable {
 public:
  // Each row's yield of one resource to preemptors of one priority.
  class Yields {
   public:
    Yields(std::int32_t priority, std::string_view resource)
        : priority_(priority), name_(resource), resource_(EvictionOrder::Resource::named(name_)) {}
    Yields(const Yields&) = delete;
    Yields& operator=(const Yields&) = delete;

    [[nodiscard]] const EvictionOrder::Resource& resource() const { return resource_; }
    // The row must have an order. The result is good until the table changes.
    const EvictionOrder::Yield& of(RowId row) {
      if (row >= cells_.size() || cells_[row].version != table_->versions_[row]) compute(row);
      return cells_[row].yield;
    }

   private:
    friend class VictimTable;
    struct Cell {
      std::uint64_t version = 0;
      EvictionOrder::Yield yield;
    };

    void compute(RowId row);

    const VictimTable* table_ = nullptr;  // Set for each census, since the table may have been moved.
    std::int32_t priority_;
    std::string name_;
    EvictionOrder::Resource resource_;
    std::vector<Cell> cells_;
    std::uint64_t last_census_ = 0;
  };

  // `order` is null if the row has changed and no census has needed its pods yet.
  void set_row(RowId row, std::unique_ptr<const EvictionOrder> order);
  [[nodiscard]] const EvictionOrder* order(RowId row) const {
    return row < orders_.size() ? orders_[row].get() : nullptr;
  }

  void begin_census(const std::vector<std::uint8_t>& exhausted_budgets);
  // Good until the next census begins.
  Yields& yields(std::int32_t priority, std::string_view resource);

 private:
  // These three are by row, and reach as far as the last row that has had an order.
  std::vector<std::unique_ptr<const EvictionOrder>> orders_;
  std::vector<std::uint64_t> versions_;  // A row's version rises whenever its yields may have changed.
  std::vector<std::uint64_t> budget_bits_;

  std::vector<std::uint8_t> exhausted_budgets_;
  std::map<std::pair<std::int32_t, std::string>, Yields> yields_;
  std::uint64_t censuses_ = 0;
};

}  // namespace berth
