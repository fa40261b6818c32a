#pragma once

#include <absl/container/flat_hash_map.h>

#include <utility>

namespace berth {

// A bounded map that forgets what has not been used lately: it holds between `capacity` and twice as many entries.
template <class Key, class Value>
class RecentCache {
 public:
  explicit RecentCache(std::size_t capacity) : capacity_(capacity) {}

  // A default value if the key is new. The reference is good until the next call.
  Value& operator[](const Key& key) {
    if (last_.entry == nullptr || last_.entry->first != key) last_.entry = &find_or_add(key);
    return last_.entry->second;
  }

 private:
  using Entry = std::pair<const Key, Value>;
  // Like pods come in runs, so the same key is often asked for again. A copy or a move forgets the entry,
  // which is in the other cache's table.
  struct LastUsed {
    LastUsed() = default;
    LastUsed(const LastUsed& /*other*/) noexcept {}
    LastUsed(LastUsed&& other) noexcept { other.entry = nullptr; }
    LastUsed& operator=(LastUsed /*other*/) noexcept {
      entry = nullptr;
      return *this;
    }

    Entry* entry = nullptr;
  };

  Entry& find_or_add(const Key& key) {
    if (const auto found = recent_.find(key); found != recent_.end()) return *found;
    auto kept = older_.extract(key);
    if (recent_.size() >= capacity_) {
      older_.swap(recent_);
      recent_.clear();
    }
    return kept ? *recent_.insert(std::move(kept)).position : *recent_.try_emplace(key).first;
  }

  std::size_t capacity_;
  absl::flat_hash_map<Key, Value> recent_;
  absl::flat_hash_map<Key, Value> older_;
  LastUsed last_;
};

}  // namespace berth
