#include "plugins/node_resources/scoring_strategy.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "plugins/node_resources/kernels.h"
#include "plugins/score_curve.h"

namespace berth {
namespace {

std::int64_t amount_of(const Resources& real, const PaddedRequests& padded, std::string_view resource) {
  return resource == kCpu ? padded.cpu_millis : resource == kMemory ? padded.memory_bytes : real.get(resource);
}

std::int64_t request_of(const Pod& pod, std::string_view resource) {
  return amount_of(pod.requests(), pod.shape->demand.padded_when_incoming, resource);
}

}  // namespace

ScoringStrategy::ScoringStrategy(Handle& handle, Type type, const Settings& resources)
    : type_(type), resources_(scored_resources(resources, true)), room_(handle, resources_) {}

ScoringStrategy::ScoringStrategy(Handle& handle, const Settings& strategy)
    : ScoringStrategy(handle,
                      static_cast<Type>(
                          strategy["type"].choice({"LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"}, 0)),
                      strategy["resources"]) {
  strategy.allow_only({"type", "resources", "requestedToCapacityRatio"});
  strategy["requestedToCapacityRatio"].allow_only({"shape"});
  if (type_ != Type::kRequestedToCapacityRatio) return;
  const Settings shape = strategy["requestedToCapacityRatio"]["shape"];
  score_by_utilization_ = read_score_curve(shape);
  if (score_by_utilization_.empty()) shape.reject("needs at least one point");
}

std::int64_t ScoringStrategy::score(const Pod& pod, const Resources& sourced, const NodeInfo& node) const {
  const bool by_ratio = type_ == Type::kRequestedToCapacityRatio;
  std::int64_t sum = 0;
  std::int64_t weights = 0;
  for (const auto& [name, weight] : resources_) {
    const bool is_sourced = !sourced.scalars.empty() && sourced.get(name) != 0;
    const std::int64_t request = is_sourced ? sourced.get(name) : request_of(pod, name);
    const Stock stock = is_sourced
                            ? room_.stock(node, name)
                            : Stock{node.node->allocatable.get(name), amount_of(node.requested, node.padded, name)};
    const __int128 capacity = stock.capacity;
    if (!is_scored(name, request) || capacity <= 0) continue;
    const auto used = std::clamp<__int128>(__int128{stock.used} + request, 0, capacity);
    auto score = static_cast<std::int64_t>((type_ == Type::kLeastAllocated ? capacity - used : used) * 100 / capacity);
    if (by_ratio) score = score_by_utilization_[score];
    if (by_ratio && score == 0) continue;
    sum += score * weight;
    weights += weight;
  }
  if (weights == 0) return 0;
  return by_ratio ? (2 * sum + weights) / (2 * weights) : sum / weights;
}

void ScoringStrategy::plan(const Pod& pod, Planner& planner) const {
  if (room_.plan(pod, planner, [this](const auto&... all) { return score(all...); })) return;
  constexpr std::array kKernels = {kLeastAllocatedKernel, kMostAllocatedKernel, kRatioKernel};
  KernelCall call{std::string(kKernels[static_cast<std::size_t>(type_)])};
  call.parameters.assign(score_by_utilization_.begin(), score_by_utilization_.end());
  for (const auto& [name, weight] : resources_) {
    const std::int64_t request = request_of(pod, name);
    if (!is_scored(name, request)) continue;
    call.resources.push_back(name);
    call.parameters.insert(call.parameters.end(), {static_cast<double>(weight), static_cast<double>(request)});
  }
  planner.score_by(std::move(call));
}

}  // namespace berth
