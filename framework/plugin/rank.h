#pragma once

#include <algorithm>
#include <cstdint>

#include "framework/cluster/node_info.h"
#include "framework/plugin/kernel.h"

// A rank orders nodes by score, then fewer pods, then the top of the tie-break, in one integer. Equal ranks fall
// back on the whole tie-break. No rank is 0.
namespace berth {

inline constexpr unsigned kRankScoreShift = 44;
inline constexpr std::int64_t kMaxRankScore = (1 << 19) - 1;
inline constexpr std::int64_t kRankPodLimit = (1 << 20) - 1;

inline std::uint64_t rank_without_score(std::int64_t pods, std::uint64_t tie_break) {
  return static_cast<std::uint64_t>(kRankPodLimit - pods) << 24U | tie_break >> 40U;
}

inline std::int64_t score_of(std::uint64_t rank) { return static_cast<std::int64_t>(rank >> kRankScoreShift); }

// Of two nodes with equal scores, the one with fewer pods wins, and then the one with the higher tie-break.
inline bool wins_tie(const NodeInfo& a, const NodeInfo& b) {
  return a.pods.size() != b.pods.size() ? a.pods.size() < b.pods.size() : a.tie_break > b.tie_break;
}

// Whether a node's amounts can stand in columns. Other nodes, and those with nominees, are judged singly.
inline bool fits_columns(const Resources& allocatable, const Resources& requested, const PaddedRequests& padded) {
  const auto regular = [](std::int64_t amount) { return amount >= 0 && amount <= kMaxColumnAmount; };
  bool fits = requested.pods < kRankPodLimit && regular(padded.cpu_millis) && regular(padded.memory_bytes);
  const auto check = [&](std::string_view /*name*/, std::int64_t amount) { fits &= regular(amount); };
  allocatable.for_each(check);
  requested.for_each(check);
  return fits;
}

}  // namespace berth
