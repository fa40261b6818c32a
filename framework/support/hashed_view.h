#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>

#include "framework/support/prefetch.h"

namespace berth {

// A pod's UID is hashed about twenty times on its way to a node, and the libraries' functions take three times as long
// for so short a text. Values differ from one process to the next, so that nobody can choose names that collide.
inline std::size_t hash_of_text(std::string_view text) {
  static constexpr char kAnchor = 0;
  const auto mix = [](std::uint64_t hash, std::uint64_t word) {
    const unsigned __int128 product = static_cast<unsigned __int128>(hash + word) * 0x9e3779b97f4a7c15ULL;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
  };
  const auto word_at = [&](std::size_t place) {
    std::uint64_t word = 0;
    std::memcpy(&word, text.data() + place, sizeof word);
    return word;
  };
  std::uint64_t hash = mix(reinterpret_cast<std::uintptr_t>(&kAnchor), text.size());
  if (text.size() < sizeof hash) {
    std::uint64_t word = 0;
    for (const char letter : text) word = word << 8U | static_cast<unsigned char>(letter);
    return mix(hash, word);
  }
  for (std::size_t place = 0; place + sizeof hash < text.size(); place += sizeof hash) hash = mix(hash, word_at(place));
  return mix(hash, word_at(text.size() - sizeof hash));
}

// A view that keeps its hash. A map with such keys grows without reading their text, which is a cache miss for each.
class HashedView : public std::string_view {
 public:
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const HashedView& key) const { return key.hash_; }
    std::size_t operator()(std::string_view text) const { return hash_of_text(text); }
  };

  explicit HashedView(std::string_view text) : std::string_view(text), hash_(Hash()(text)) {}

 private:
  std::size_t hash_;
};

// Looked up by plain text. A key's text must stay in place for as long as its entry does.
template <class Value>
using MapByView = absl::flat_hash_map<HashedView, Value, HashedView::Hash, std::equal_to<>>;

// Points a stored key at another copy of the same text. Call it before the old copy is freed.
inline void repoint_key(const HashedView& key, const HashedView& equal) { const_cast<HashedView&>(key) = equal; }

}  // namespace berth
