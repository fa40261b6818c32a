#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "framework/support/text_hash.h"

namespace berth {

// Shares objects by key for as long as someone else owns them.
template <class T>
class WeakTable {
 public:
  // `make` returns a std::shared_ptr<T>. It must not use this table.
  template <class Make>
  std::shared_ptr<T> get(std::string_view key, Make&& make) {
    if (const auto known = entries_.find(key); known != entries_.end()) {
      if (std::shared_ptr<T> shared = known->second.lock()) return shared;
    }
    if (entries_.size() >= sweep_at_) {
      absl::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + 64;
    }
    std::shared_ptr<T> shared = make();
    entries_.insert_or_assign(std::string(key), shared);
    return shared;
  }

  // In no order.
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const auto& entry : entries_) {
      if (const std::shared_ptr<T> shared = entry.second.lock()) visit(*shared);
    }
  }

 private:
  absl::flat_hash_map<std::string, std::weak_ptr<T>, TextHash, std::equal_to<>> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace berth
