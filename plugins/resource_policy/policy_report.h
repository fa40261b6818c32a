#pragma once

#include <vector>

#include "framework/plugin/stand_in.h"
#include "plugins/resource_policy/move.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Adds each pod's unit, each policy's split and the moves between units to a simulation's result.
class PolicyReport final : public StandIn {
 public:
  explicit PolicyReport(SimulatedCluster& cluster);

  void on_change(const Change& change) override;
  void describe_placement(const Pod& pod, Labels& members) override;
  [[nodiscard]] std::vector<ResultSection> result_sections() override;

 private:
  [[nodiscard]] ResultSection policies_section() const;
  [[nodiscard]] ResultSection moves_section() const;

  SimulatedCluster& cluster_;
  const PolicyIndex& index_;
  std::vector<MoveRecord> moves_;
};

}  // namespace berth
