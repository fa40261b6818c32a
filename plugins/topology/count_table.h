#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "plugins/topology/domains.h"

namespace berth {

// A number for each domain. It is an array while that takes at most a few times the memory of a hash map, since a
// look-up in an array misses the cache less often.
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
    const auto found = sparse_.find(domain);
    return found != sparse_.end() ? found->second : 0;
  }
  // These two leave out the domains whose count is 0.
  [[nodiscard]] std::size_t size() const { return size_; }
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const auto& [domain, count] : sparse_) visit(domain, count);
    for (std::size_t domain = 0; domain < dense_.size(); ++domain) {
      if (dense_[domain] != 0) visit(static_cast<DomainId>(domain), dense_[domain]);
    }
  }

 private:
  std::int32_t add_to(std::int32_t& count, std::int32_t amount) {
    count += amount;
    size_ = size_ + (count != 0 ? 1 : 0) - (count != amount ? 1 : 0);
    return count;
  }
  std::int32_t add_beyond_array(DomainId domain, std::int32_t amount);
  void make_dense();
  void make_sparse();

  bool is_dense_ = false;
  std::vector<std::int32_t> dense_;
  absl::flat_hash_map<DomainId, std::int32_t> sparse_;
  std::size_t size_ = 0;
  std::size_t span_ = 0;  // Above every domain that has had a count.
};

}  // namespace berth
