#pragma once

#include <absl/container/flat_hash_map.h>

#include <utility>

namespace berth {

// A bounded map that forgets what has not been used lately: it has between `capacity` and twice as many entries.
template <class Key, class Value>
class RecentCache {
 public:
  explicit RecentCache(std::size_t capacity) : capacity_(capacity) {}

  // A default value if the key is new. The reference is good until the next call.
  Value& operator[](const Key& key) {
    if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
    auto kept = older_.extract(key);
    if (recent_.size() >= capacity_) {
      older_.swap(recent_);
      recent_.clear();
    }
    return kept ? recent_.insert(std::move(kept)).position->second : recent_[key];
  }

 private:
  std::size_t capacity_;
  absl::flat_hash_map<Key, Value> recent_;
  absl::flat_hash_map<Key, Value> older_;
};

}  // namespace berth
