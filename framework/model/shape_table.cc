#include "framework/model/shape_table.h"

#include <absl/hash/hash.h>

#include "framework/model/cache_key.h"

namespace berth {

ShapePtr ShapeTable::intern(PodShape shape) {
  if (shapes_.size() >= sweep_at_) {
    std::erase_if(shapes_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * shapes_.size() + 256;
  }
  std::weak_ptr<const PodShape>& slot = shapes_[absl::HashOf(CacheKey::of(shape))];
  if (ShapePtr known = slot.lock(); known && *known == shape) return known;
  ShapePtr fresh = std::make_shared<const PodShape>(std::move(shape));
  slot = fresh;
  return fresh;
}

}  // namespace berth
