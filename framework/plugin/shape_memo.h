#pragma once

#include <memory>

#include "framework/cluster/cluster.h"
#include "framework/support/recent_cache.h"

namespace berth {

// Remembers a value for each recent shape, until the cluster's epoch moves on.
template <class T>
class ShapeMemo {
 public:
  explicit ShapeMemo(const Cluster& cluster, std::size_t capacity = 1024) : cluster_(cluster), entries_(capacity) {}

  // `make` returns a std::shared_ptr<T>, possibly null. The old value lives until it has returned, so what both
  // refer to is not rebuilt.
  template <class Make>
  std::shared_ptr<T> get(const ShapePtr& shape, Make&& make) {
    Entry& entry = entries_[shape.get()];
    if (entry.epoch != cluster_.epoch()) entry = {shape, cluster_.epoch(), make()};
    return entry.value;
  }

 private:
  struct Entry {
    ShapePtr shape;  // Keeps the key's address from being reused.
    std::uint64_t epoch = 0;
    std::shared_ptr<T> value;
  };

  const Cluster& cluster_;
  RecentCache<const PodShape*, Entry> entries_;
};

}  // namespace berth
