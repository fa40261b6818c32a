#include "plugins/node_resources/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plugins/node_resources/scored_resources.h"

namespace berth {
namespace {

// Amounts are at most kMaxColumnAmount, so a truncated quotient of doubles equals the integer quotient.
[[gnu::always_inline]] inline double whole(double value) {
  return static_cast<double>(static_cast<std::int32_t>(value));
}
[[gnu::always_inline]] inline double lesser(double a, double b) { return a < b ? a : b; }
[[gnu::always_inline]] inline double at_least_one(double value) { return value > 1 ? value : 1; }

template <bool kLeast>
[[gnu::always_inline]] inline void allocated(std::span<const ResourceRun> resources, std::span<const double> parameters,
                                             std::int32_t weight, std::size_t rows, std::int32_t* totals) {
  alignas(32) double sums[kMaxRunRows];
  alignas(32) double weights[kMaxRunRows];
  std::fill_n(sums, rows, 0.0);
  std::fill_n(weights, rows, 0.0);
  for (std::size_t r = 0; r < resources.size(); ++r) {
    const ResourceRun run = resources[r];
    const double share = parameters[2 * r];
    const double request = parameters[2 * r + 1];
    for (std::size_t i = 0; i < rows; ++i) {
      const double capacity = run.allocatable[i];
      const double used = lesser(run.padded[i] + request, capacity);
      sums[i] += share * whole((kLeast ? capacity - used : used) * 100 / at_least_one(capacity));
      weights[i] += capacity > 0 ? share : 0;
    }
  }
  for (std::size_t i = 0; i < rows; ++i)
    totals[i] += weight * static_cast<std::int32_t>(sums[i] / at_least_one(weights[i]));
}

[[gnu::always_inline]] inline void ratio(std::span<const ResourceRun> resources, std::span<const double> parameters,
                                         std::int32_t weight, std::size_t rows, std::int32_t* totals) {
  alignas(32) double sums[kMaxRunRows];
  alignas(32) double weights[kMaxRunRows];
  std::fill_n(sums, rows, 0.0);
  std::fill_n(weights, rows, 0.0);
  for (std::size_t r = 0; r < resources.size(); ++r) {
    const ResourceRun run = resources[r];
    const double share = parameters[kRatioTableSize + 2 * r];
    const double request = parameters[kRatioTableSize + 2 * r + 1];
    for (std::size_t i = 0; i < rows; ++i) {
      const double capacity = run.allocatable[i];
      const auto percent =
          static_cast<std::int32_t>(lesser(run.padded[i] + request, capacity) * 100 / at_least_one(capacity));
      const double score = capacity > 0 ? parameters[std::clamp(percent, 0, 100)] : 0;
      sums[i] += share * score;
      weights[i] += score > 0 ? share : 0;
    }
  }
  for (std::size_t i = 0; i < rows; ++i)
    totals[i] += weight * static_cast<std::int32_t>((2 * sums[i] + weights[i]) / at_least_one(2 * weights[i]));
}

[[gnu::always_inline]] inline double fraction(const ResourceRun& run, std::size_t i, double request) {
  return lesser((run.requested[i] + request) / at_least_one(run.allocatable[i]), 1);
}

[[gnu::always_inline]] inline std::int32_t balance_of_many(std::span<const ResourceRun> resources,
                                                           std::span<const double> requests, std::size_t i) {
  std::array<double, kMaxScoredResources> fractions;
  std::size_t count = 0;
  for (std::size_t r = 0; r < resources.size() && r < fractions.size(); ++r) {
    if (resources[r].allocatable[i] > 0) fractions[count++] = fraction(resources[r], i, requests[r]);
  }
  return balance_score({fractions.data(), count});
}

[[gnu::always_inline]] inline void balanced(std::span<const ResourceRun> resources, std::span<const double> requests,
                                            std::int32_t weight, std::size_t rows, std::int32_t* totals) {
  if (resources.size() != 2) {
    for (std::size_t i = 0; i < rows; ++i) totals[i] += weight * balance_of_many(resources, requests, i);
    return;
  }
  const ResourceRun first = resources[0];
  const ResourceRun second = resources[1];
  const double first_request = requests[0];
  const double second_request = requests[1];
  for (std::size_t i = 0; i < rows; ++i) {
    const double deviation = std::abs((fraction(first, i, first_request) - fraction(second, i, second_request)) / 2);
    const double counted = lesser(first.allocatable[i], second.allocatable[i]) > 0 ? deviation : 0;
    totals[i] += weight * static_cast<std::int32_t>((1 - counted) * 100);
  }
}

[[gnu::always_inline]] inline void balance_change(std::span<const ResourceRun> resources,
                                                  std::span<const double> requests, std::int32_t weight,
                                                  std::size_t rows, std::int32_t* totals) {
  static constexpr std::array<double, kMaxScoredResources> kNoRequests{};
  alignas(32) std::int32_t with_pod[kMaxRunRows];
  alignas(32) std::int32_t without_pod[kMaxRunRows];
  std::fill_n(with_pod, rows, 0);
  std::fill_n(without_pod, rows, 0);
  balanced(resources, requests, 1, rows, with_pod);
  balanced(resources, kNoRequests, 1, rows, without_pod);
  for (std::size_t i = 0; i < rows; ++i) totals[i] += weight * balance_change_score(with_pod[i], without_pod[i]);
}

}  // namespace

void add_resource_kernels(Registry& registry) {
  constexpr ParameterRange kScore{0, kMaxNodeScore};
  constexpr ParameterRange kWeight{0, 100};
  constexpr ParameterRange kRequest{0, 0x1p63};
  registry.add_kernel(KernelOf<allocated<true>>::named(std::string(kLeastAllocatedKernel), {}, {kWeight, kRequest}));
  registry.add_kernel(KernelOf<allocated<false>>::named(std::string(kMostAllocatedKernel), {}, {kWeight, kRequest}));
  registry.add_kernel(
      KernelOf<ratio>::named(std::string(kRatioKernel), std::vector(kRatioTableSize, kScore), {kWeight, kRequest}));
  registry.add_kernel(KernelOf<balanced>::named(std::string(kBalancedKernel), {}, {kRequest}));
  registry.add_kernel(KernelOf<balance_change>::named(std::string(kBalanceChangeKernel), {}, {kRequest}));
}

}  // namespace berth
