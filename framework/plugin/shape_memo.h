#pragma once

#include <memory>

#include "framework/cluster/cluster.h"
#include "framework/support/recent_cache.h"

namespace berth {

// Remembers a value for each recent shape, until the cluster's epoch moves on or, if one is given, a counter rises.
template <class T>
class ShapeMemo {
 public:
  explicit ShapeMemo(const Cluster& cluster, std::size_t capacity = 1024) : cluster_(cluster), entries_(capacity) {}
  // The counter must outlive the memo.
  ShapeMemo(const Cluster& cluster, const std::uint64_t* revision, std::size_t capacity = 1024)
      : cluster_(cluster), revision_(revision), entries_(capacity) {}

  // `make` returns a std::shared_ptr<T>, possibly null. The old value lives until it has returned, so what both
  // refer to is not rebuilt.
  template <class Make>
  std::shared_ptr<T> get(const ShapePtr& shape, Make&& make) {
    Entry& entry = entries_[shape.get()];
    const std::uint64_t version = revision_ != nullptr ? *revision_ : cluster_.epoch();
    if (!entry.shape || entry.version != version) entry = {shape, version, make()};
    return entry.value;
  }

 private:
  struct Entry {
    ShapePtr shape;  // Keeps the key's address from being reused.
    std::uint64_t version = 0;
    std::shared_ptr<T> value;
  };

  const Cluster& cluster_;
  const std::uint64_t* revision_ = nullptr;
  RecentCache<const PodShape*, Entry> entries_;
};

}  // namespace berth
