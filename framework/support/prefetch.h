#pragma once

#include <cstddef>

namespace berth {

// Without this, g++ drops the calls of a function that only prefetches.
[[gnu::always_inline]] inline void keep_prefetches() { asm volatile(""); }

// Starts to bring memory into the cache. `start` may be null.
[[gnu::always_inline]] inline void prefetch(const void* start, std::size_t bytes) {
  constexpr std::size_t kLineBytes = 64;
  if (start == nullptr) return;
  for (std::size_t at = 0; at < bytes; at += kLineBytes) __builtin_prefetch(static_cast<const char*>(start) + at);
  __builtin_prefetch(static_cast<const char*>(start) + bytes - 1);
  keep_prefetches();
}

// Starts to bring the place of a key in an Abseil hash table into the cache. The table's own function must be inlined
// here, or g++ drops its call too.
template <class Table, class Key>
[[gnu::flatten]] void prefetch_entry(const Table& table, const Key& key) {
  table.prefetch(key);
  keep_prefetches();
}

}  // namespace berth
