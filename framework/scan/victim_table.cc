#include "framework/scan/victim_table.h"

#include <algorithm>

namespace berth {
namespace {

// The yields that are kept have this many cells at most, unless that would be fewer than kFewestYields columns.
constexpr std::size_t kMostYieldCells = std::size_t{1} << 20U;
constexpr std::size_t kFewestYields = 4;
constexpr std::size_t kMostYields = 256;

}  // namespace

void VictimTable::Yields::compute(RowId row) {
  cells_.resize(table_->orders_.size());
  const EvictionOrder& order = *table_->orders_[row];
  cells_[row] = {table_->versions_[row],
                 order.yield_of_first(order.count_below(priority_), resource_, table_->exhausted_budgets_)};
}

void VictimTable::set_row(RowId row, std::unique_ptr<const EvictionOrder> order) {
  if (row >= orders_.size()) {
    if (!order) return;
    orders_.resize(row + 1);
    versions_.resize(row + 1);
    budget_bits_.resize(row + 1);
  }
  ++versions_[row];
  budget_bits_[row] = order ? order->budget_bits() : 0;
  orders_[row] = std::move(order);
}

void VictimTable::begin_census(const std::vector<std::uint8_t>& exhausted_budgets) {
  ++censuses_;
  const std::size_t most = std::clamp(kMostYieldCells / (orders_.size() + 1), kFewestYields, kMostYields);
  while (yields_.size() > most)
    yields_.erase(std::ranges::min_element(yields_, {}, [](const auto& each) { return each.second.last_census_; }));

  if (exhausted_budgets == exhausted_budgets_) return;
  const auto at = [](const std::vector<std::uint8_t>& list, BudgetId id) { return id < list.size() ? list[id] : 0; };
  std::uint64_t changed = 0;
  for (BudgetId id = 0; id < std::max(exhausted_budgets.size(), exhausted_budgets_.size()); ++id)
    changed |= at(exhausted_budgets, id) != at(exhausted_budgets_, id) ? EvictionOrder::budget_bit(id) : 0;
  for (std::size_t row = 0; row < versions_.size(); ++row) versions_[row] += (budget_bits_[row] & changed) != 0 ? 1 : 0;
  exhausted_budgets_ = exhausted_budgets;
}

VictimTable::Yields& VictimTable::yields(std::int32_t priority, std::string_view resource) {
  Yields& found = yields_.try_emplace({priority, std::string(resource)}, priority, resource).first->second;
  found.table_ = this;
  found.last_census_ = censuses_;
  return found;
}

}  // namespace berth
