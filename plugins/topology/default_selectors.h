#pragma once

#include <cstdint>

#include "framework/cluster/cluster.h"
#include "framework/model/selector_index.h"

namespace berth {

// Finds the selector by which a pod without spread constraints of its own is spread.
class DefaultSelectors final : public ClusterIndex {
 public:
  explicit DefaultSelectors(const Cluster& cluster) : cluster_(cluster) {}

  void object_changed(const Object* before, const Object* after) override;

  // What the pod's Services and its controller all select. Without requirements, the pod is not spread.
  [[nodiscard]] LabelSelector of(const PodShape& shape) const;
  // Rises when a Service or controller comes, goes or changes its selector.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }

 private:
  const Cluster& cluster_;
  SelectorIndex<Ptr<Service>> services_;
  std::uint64_t revision_ = 0;
};

}  // namespace berth
