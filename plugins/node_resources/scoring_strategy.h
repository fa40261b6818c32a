#pragma once

#include <cstdint>
#include <vector>

#include "framework/plugin/planner.h"
#include "plugins/node_resources/scored_resources.h"
#include "plugins/node_resources/scored_room.h"

namespace berth {

// Scores a node by how full the pod would leave it.
class ScoringStrategy {
 public:
  enum class Type : std::uint8_t { kLeastAllocated, kMostAllocated, kRequestedToCapacityRatio };

  ScoringStrategy(Handle& handle, Type type, const Settings& resources);
  // From NodeResourcesFit's `scoringStrategy`.
  ScoringStrategy(Handle& handle, const Settings& strategy);

  [[nodiscard]] std::int64_t score(const Pod& pod, const NodeInfo& node) const {
    return score(pod, room_.sourced(pod), node);
  }
  void plan(const Pod& pod, Planner& planner) const;

 private:
  [[nodiscard]] std::int64_t score(const Pod& pod, const Resources& sourced, const NodeInfo& node) const;

  Type type_;
  std::vector<ScoredResource> resources_;
  ScoredRoom room_;
  std::vector<std::int32_t> score_by_utilization_;
};

}  // namespace berth
