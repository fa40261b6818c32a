#pragma once

#include <cstdint>

namespace berth {

// docs/simulate.md states these.
inline constexpr std::size_t kMaxFileBytes = std::size_t{2} << 30U;
inline constexpr std::size_t kMaxObjectBytes = std::size_t{16} << 20U;
inline constexpr std::size_t kMaxListItems = 10'000'000;
inline constexpr std::size_t kMaxNesting = 100;
inline constexpr std::size_t kMaxAliasBytes = std::size_t{256} << 20U;  // In one file.
inline constexpr std::size_t kMaxPartBytes = std::size_t{32} << 20U;    // The pod templates of custom workloads.
inline constexpr std::int64_t kMaxExpandedPods = 2'000'000;
inline constexpr std::size_t kMaxTemplateBytes = std::size_t{2} << 30U;  // Copied into those pods and their claims.

}  // namespace berth
