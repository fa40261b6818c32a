#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "framework/cluster/node_info.h"

namespace berth {

// Lists the nodes that have changed lately, so that a cache needs to redo only those. Old entries are forgotten, and a
// reader that has fallen too far behind must start over.
class Journal {
 public:
  using Position = std::uint64_t;

  explicit Journal(std::size_t capacity = 1U << 16U) : capacity_(capacity) {}

  void record(NodeId node) {
    if (nodes_.size() == capacity_) {
      nodes_.erase(nodes_.begin(), nodes_.begin() + static_cast<std::ptrdiff_t>(capacity_ / 2));
      first_ += capacity_ / 2;
    }
    nodes_.push_back(node);
  }
  [[nodiscard]] Position end() const { return first_ + nodes_.size(); }
  // The nodes that have changed since `position`, perhaps with repeats. Nothing if that is too long ago.
  [[nodiscard]] std::optional<std::span<const NodeId>> since(Position position) const {
    if (position < first_) return std::nullopt;
    return std::span(nodes_).subspan(position - first_);
  }

 private:
  std::size_t capacity_;
  Position first_ = 0;
  std::vector<NodeId> nodes_;
};

}  // namespace berth
