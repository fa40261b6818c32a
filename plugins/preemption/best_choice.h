#pragma once

#include <cstdint>

#include "framework/profile/victims.h"

namespace berth {

// The pods of a lower priority than this. A pod that only a trial has placed cannot be evicted.
VictimPricer::Reach reach_below(const Cluster& cluster, std::int32_t priority);

// Keeps the best of the choices that it is given: the highest tier, then the least harm, then the usual tie-break.
class BestChoice {
 public:
  [[nodiscard]] bool is_beaten_by(const Tier& tier, const Harm& harm, const NodeInfo& node) const;
  void consider(const Tier& tier, const NodeInfo& node, PricedVictims victims);
  [[nodiscard]] bool empty() const { return node_ == nullptr; }
  [[nodiscard]] PostFilterResult result(const Cluster& cluster) const;

 private:
  Tier tier_;
  const NodeInfo* node_ = nullptr;
  PricedVictims victims_;
};

}  // namespace berth
