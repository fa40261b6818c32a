#include "plugins/topology/count_table.h"

#include <utility>

namespace berth {
namespace {

constexpr std::size_t kCellsPerEntry = 16;

bool suits_array(std::size_t entries, std::size_t cells) { return cells <= kCellsPerEntry * entries; }

}  // namespace

void CountTable::expect(std::size_t entries, std::size_t domains) {
  is_dense_ = suits_array(entries, domains);
  if (!is_dense_) return make_sparse(entries);
  span_ = domains;
  dense_.resize(span_);
}

std::int32_t CountTable::add_beyond_array(DomainId domain, std::int32_t amount) {
  if (std::cmp_greater_equal(domain, span_)) {
    span_ = static_cast<std::size_t>(domain) + 1;
    // The way back has a looser test than the way there, so that a growing table does not keep changing its form.
    if (is_dense_) suits_array(2 * (size_ + 1), span_) ? dense_.resize(span_) : make_sparse(size_ + 1);
  }
  const std::int32_t after = add_to(is_dense_ ? dense_[domain] : sparse_count(domain), amount);
  if (!is_dense_ && suits_array(size_, span_)) make_dense();
  return after;
}

std::int32_t& CountTable::sparse_count(DomainId domain) {
  if (2 * (slots_used_ + 1) > sparse_.size()) make_sparse(2 * size_ + 1);
  Slot& slot = sparse_[slot_for(domain)];
  if (std::exchange(slot.domain, domain) == kNoDomain) ++slots_used_;
  return slot.count;
}

void CountTable::make_dense() {
  std::vector<std::int32_t> cells(span_);
  for_each([&](DomainId domain, std::int32_t count) { cells[domain] = count; });
  is_dense_ = true;
  dense_ = std::move(cells);
  sparse_ = std::vector<Slot>();
}

// Leaves room for `entries` domains. One whose count falls to 0 keeps its slot until the table is rebuilt.
void CountTable::make_sparse(std::size_t entries) {
  CountTable rebuilt;
  rebuilt.sparse_.resize(2 * (entries + 1));
  for_each([&](DomainId domain, std::int32_t count) { rebuilt.sparse_[rebuilt.slot_for(domain)] = {domain, count}; });
  rebuilt.size_ = rebuilt.slots_used_ = size_;
  rebuilt.span_ = span_;
  *this = std::move(rebuilt);
}

}  // namespace berth
