#pragma once

#include <string_view>

#include "framework/plugin/registry.h"

namespace berth {

// Each resource's parameters are its weight and the pod's request.
inline constexpr std::string_view kLeastAllocatedKernel = "LeastAllocated";
inline constexpr std::string_view kMostAllocatedKernel = "MostAllocated";
// The score for each utilisation from 0 to 100 comes first.
inline constexpr std::string_view kRatioKernel = "RequestedToCapacityRatio";
inline constexpr std::size_t kRatioTableSize = 101;
// Each resource's one parameter is the pod's request.
inline constexpr std::string_view kBalancedKernel = "BalancedAllocation";
inline constexpr std::string_view kBalanceChangeKernel = "BalanceChange";
inline constexpr std::size_t kMaxScoredResources = 32;

void add_resource_kernels(Registry& registry);

}  // namespace berth
