#pragma once

#include <memory>
#include <unordered_map>

#include "framework/model/pod.h"

namespace berth {

// Gives equal shapes one shared instance, without keeping any alive. The table is for one thread, but the shapes that
// it returns are immutable and may be shared.
class ShapeTable {
 public:
  [[nodiscard]] ShapePtr intern(PodShape shape);
  [[nodiscard]] std::size_t size() const { return shapes_.size(); }

 private:
  std::unordered_map<std::size_t, std::weak_ptr<const PodShape>> shapes_;  // By hash; a collision only costs sharing.
  std::size_t sweep_at_ = 0;
};

}  // namespace berth
