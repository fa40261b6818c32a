#pragma once

#include <absl/strings/numbers.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "framework/model/pod.h"

namespace berth {

inline constexpr std::string_view kDeletionCostAnnotation = "controller.kubernetes.io/pod-deletion-cost";
// A copy of the cost, by which Berth knows one that it wrote.
inline constexpr std::string_view kCostMarkAnnotation = "berth.scheduling/deletion-cost";

// A pod's cost is its level times kLevelWidth, less its place within that level, so the lowest level leaves first and
// within a level the last place does. A pod's level is its unit's tier, 1 and up, or else one of these.
inline constexpr std::int32_t kOverCapLevel = -2;
// The old pods in a capped unit, during a rollout, have this level less their tier.
inline constexpr std::int32_t kOutgoingLevel = -10;
inline constexpr std::int32_t kOutsideTier = -1;
// For a policy with percentages, whose units must shrink together: all their pods share this level.
inline constexpr std::int32_t kSharedLevel = 100;
inline constexpr std::int32_t kLevelWidth = 1'000'000;

inline std::int32_t deletion_cost(std::int32_t level, std::size_t place) {
  return level * kLevelWidth - static_cast<std::int32_t>(std::min<std::size_t>(place, kLevelWidth - 1));
}

// Whether someone other than Berth has set the pod's cost.
inline bool has_foreign_cost(const Pod& pod) {
  const std::string* cost = pod.annotations.find(kDeletionCostAnnotation);
  const std::string* mark = pod.annotations.find(kCostMarkAnnotation);
  return cost != nullptr && (mark == nullptr || *mark != *cost);
}

inline std::optional<std::int32_t> own_cost(const Pod& pod) {
  const std::string* text = pod.annotations.find(kDeletionCostAnnotation);
  const std::string* mark = text != nullptr ? pod.annotations.find(kCostMarkAnnotation) : nullptr;
  std::int32_t cost = 0;
  if (mark == nullptr || *mark != *text || !absl::SimpleAtoi(*text, &cost)) return std::nullopt;
  return cost;
}

inline void write_cost(std::int32_t cost, Labels& annotations) {
  const std::string text = std::to_string(cost);
  annotations.set(kDeletionCostAnnotation, text);
  annotations.set(kCostMarkAnnotation, text);
}

}  // namespace berth
