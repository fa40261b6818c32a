#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

#include <cstddef>
#include <functional>
#include <string_view>

#include "framework/support/prefetch.h"

namespace berth {

// A view that keeps its hash. A map with such keys grows without reading their text, which is a cache miss for each.
class HashedView : public std::string_view {
 public:
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const HashedView& key) const { return key.hash_; }
    std::size_t operator()(std::string_view text) const {
      // Abseil passes a std::string_view on to std::hash, which is slower than its own.
      return absl::HashOf(absl::string_view(text.data(), text.size()));
    }
  };

  explicit HashedView(std::string_view text) : std::string_view(text), hash_(Hash()(text)) {}

 private:
  std::size_t hash_;
};

// Looked up by plain text. A key's text must stay in place for as long as its entry does.
template <class Value>
using MapByView = absl::flat_hash_map<HashedView, Value, HashedView::Hash, std::equal_to<>>;

// Has a MapByView's key view another copy of the same text, as when the object that holds the text is replaced.
inline void repoint_key(const HashedView& key, const HashedView& equal) { const_cast<HashedView&>(key) = equal; }

template <class Value>
void prefetch_entry(const MapByView<Value>& map, std::string_view key) {
  map.prefetch(key);
  keep_prefetches();
}

}  // namespace berth
