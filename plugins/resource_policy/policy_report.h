#pragma once

#include <vector>

#include "framework/plugin/stand_in.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Adds each pod's unit and each policy's split to a simulation's result.
class PolicyReport final : public StandIn {
 public:
  explicit PolicyReport(SimulatedCluster& cluster);

  void describe_placement(const Pod& pod, Labels& members) override;
  [[nodiscard]] std::vector<ResultSection> result_sections() override { return {policies_section()}; }

 private:
  [[nodiscard]] ResultSection policies_section() const;

  SimulatedCluster& cluster_;
  const PolicyIndex& index_;
};

}  // namespace berth
