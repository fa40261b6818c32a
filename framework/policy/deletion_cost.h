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

// A cost is a band, less the pod's place among its band's pods in its zone. Tiers are bands 1 and up, lowest first.
inline constexpr std::int32_t kOverCapBand = -2;
inline constexpr std::int32_t kOutsideBand = -1;
inline constexpr std::int32_t kBandWidth = 1'000'000;

inline std::int32_t deletion_cost(std::int32_t band, std::size_t place) {
  return band * kBandWidth - static_cast<std::int32_t>(std::min<std::size_t>(place, kBandWidth - 1));
}

inline bool has_foreign_cost(const Pod& pod) {
  const std::string* cost = pod.annotations.find(kDeletionCostAnnotation);
  const std::string* mark = pod.annotations.find(kCostMarkAnnotation);
  return cost != nullptr && (mark == nullptr || *mark != *cost);
}

inline std::optional<std::int32_t> own_cost(const Pod& pod) {
  const std::string* text = pod.annotations.find(kDeletionCostAnnotation);
  std::int32_t cost = 0;
  if (text == nullptr || has_foreign_cost(pod) || !absl::SimpleAtoi(*text, &cost)) return std::nullopt;
  return cost;
}

inline void write_cost(std::int32_t cost, Labels& annotations) {
  const std::string text = std::to_string(cost);
  annotations.set(kDeletionCostAnnotation, text);
  annotations.set(kCostMarkAnnotation, text);
}

}  // namespace berth
