#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "plugins/topology/domains.h"

namespace berth {

// A number for each domain. It is an array while that takes at most a few times the memory of a hash table. There are
// thousands of these and few are in the cache, so the hash table is a single array too, in which a look-up reads one
// line.
class CountTable {
 public:
  // For an empty table that is about to get up to `entries` of `domains`.
  void expect(std::size_t entries, std::size_t domains);
  // Returns the new count.
  std::int32_t add(DomainId domain, std::int32_t amount) {
    if (static_cast<std::size_t>(domain) >= dense_.size()) return add_beyond_array(domain, amount);
    return add_to(dense_[domain], amount);
  }

  // 0 for kNoDomain.
  [[nodiscard]] std::int32_t in(DomainId domain) const {
    if (is_dense_) return static_cast<std::size_t>(domain) < dense_.size() ? dense_[domain] : 0;
    return sparse_.empty() ? 0 : sparse_[slot_for(domain)].count;
  }
  // These two leave out the domains whose count is 0.
  [[nodiscard]] std::size_t size() const { return size_; }
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const auto& [domain, count] : sparse_) {
      if (count != 0) visit(domain, count);
    }
    for (std::size_t domain = 0; domain < dense_.size(); ++domain) {
      if (dense_[domain] != 0) visit(static_cast<DomainId>(domain), dense_[domain]);
    }
  }

 private:
  // A slot keeps its domain when the count returns to 0, until the table is rebuilt.
  struct Slot {
    DomainId domain = kNoDomain;
    std::int32_t count = 0;
  };

  // The domain's slot, or the free one that it would take.
  [[nodiscard]] std::size_t slot_for(DomainId domain) const {
    const std::uint32_t hash = static_cast<std::uint32_t>(domain) * 0x9e3779b9U;
    std::size_t slot = hash * sparse_.size() >> 32U;
    while (sparse_[slot].domain != domain && sparse_[slot].domain != kNoDomain)
      slot = slot == 0 ? sparse_.size() - 1 : slot - 1;
    return slot;
  }
  std::int32_t add_to(std::int32_t& count, std::int32_t amount) {
    count += amount;
    size_ = size_ + (count != 0 ? 1 : 0) - (count != amount ? 1 : 0);
    return count;
  }
  std::int32_t add_beyond_array(DomainId domain, std::int32_t amount);
  std::int32_t& sparse_count(DomainId domain);
  void make_dense();
  void make_sparse(std::size_t entries);

  bool is_dense_ = false;
  std::vector<std::int32_t> dense_;
  std::vector<Slot> sparse_;  // At most half of the slots have a domain.
  std::size_t slots_used_ = 0;
  std::size_t size_ = 0;
  std::size_t span_ = 0;  // Above every domain that has had a count.
};

}  // namespace berth
