#include "plugins/volumes/capacity_score.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <string>

#include "plugins/score_curve.h"

namespace berth {
namespace {

struct ClassUse {
  const std::string* storage_class = nullptr;
  __int128 requested = 0;
  __int128 capacity = 0;
};

}  // namespace

CapacityScore::CapacityScore(const Settings& shape) : by_percent_used_(read_score_curve(shape)) {
  if (!by_percent_used_.empty()) return;
  for (std::int32_t percent = 0; percent <= 100; ++percent) by_percent_used_.push_back(100 - percent);
}

std::int32_t CapacityScore::of(std::span<const VolumeMatcher::Choice> choices) const {
  const bool uses_existing = std::ranges::any_of(choices, [](const auto& each) { return each.volume != nullptr; });
  absl::InlinedVector<ClassUse, 2> uses;
  for (const VolumeMatcher::Choice& choice : choices) {
    if (uses_existing ? choice.volume == nullptr : choice.capacity == nullptr) continue;
    const PersistentVolumeClaim& claim = **choice.claim;
    auto* use =
        std::ranges::find_if(uses, [&](const ClassUse& each) { return *each.storage_class == claim.storage_class; });
    if (use == uses.end()) use = &uses.emplace_back(ClassUse{&claim.storage_class});
    use->requested += claim.request_bytes;
    // Claims that are provisioned share their class's room, whereas each existing volume adds its own.
    use->capacity =
        uses_existing ? use->capacity + (*choice.volume)->capacity_bytes : choice.capacity->capacity_bytes.value_or(0);
  }
  if (uses.empty()) return 0;
  std::int64_t sum = 0;
  for (const ClassUse& use : uses) {
    const __int128 percent = use.capacity > 0 ? std::clamp<__int128>(use.requested * 100 / use.capacity, 0, 100) : 100;
    sum += by_percent_used_[static_cast<std::size_t>(percent)];
  }
  return static_cast<std::int32_t>((2 * sum + std::ssize(uses)) / (2 * std::ssize(uses)));
}

}  // namespace berth
