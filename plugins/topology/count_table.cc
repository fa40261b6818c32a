#include "plugins/topology/count_table.h"

#include <utility>

namespace berth {
namespace {

constexpr std::size_t kCellsPerEntry = 16;

bool suits_array(std::size_t entries, std::size_t cells) { return cells <= kCellsPerEntry * entries; }

}  // namespace

void CountTable::expect(std::size_t entries, std::size_t domains) {
  is_dense_ = suits_array(entries, domains);
  if (!is_dense_) return sparse_.reserve(entries);
  span_ = domains;
  dense_.resize(span_);
}

std::int32_t CountTable::add_beyond_array(DomainId domain, std::int32_t amount) {
  if (std::cmp_greater_equal(domain, span_)) {
    span_ = static_cast<std::size_t>(domain) + 1;
    // The way back has a looser test than the way there, so that a growing table does not keep changing its form.
    if (is_dense_) suits_array(2 * (size_ + 1), span_) ? dense_.resize(span_) : make_sparse();
  }
  const std::int32_t after = add_to(is_dense_ ? dense_[domain] : sparse_[domain], amount);
  if (is_dense_) return after;
  if (after == 0) sparse_.erase(domain);
  if (suits_array(size_, span_)) make_dense();
  return after;
}

void CountTable::make_dense() {
  is_dense_ = true;
  dense_.resize(span_);
  for (const auto& [domain, count] : std::exchange(sparse_, {})) dense_[domain] = count;
}

void CountTable::make_sparse() {
  is_dense_ = false;
  const std::vector<std::int32_t> cells = std::exchange(dense_, std::vector<std::int32_t>());
  for (std::size_t domain = 0; domain < cells.size(); ++domain) {
    if (cells[domain] != 0) sparse_.emplace(static_cast<DomainId>(domain), cells[domain]);
  }
}

}  // namespace berth
