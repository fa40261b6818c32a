#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>

#include "framework/plugin/controller.h"
#include "plugins/resource_policy/capacity_demand.h"
#include "plugins/resource_policy/cost_writer.h"
#include "plugins/resource_policy/rebalancer.h"

namespace berth {

// Notes which policies are out of date, and goes over them in coalesced passes: their pods' deletion costs, their
// status, the moves that they call for and their demand for nodes.
class PolicyController final : public Controller, private PolicyIndex::Listener {
 public:
  explicit PolicyController(Handle& handle);

  void on_change(const Change& change) override;
  void reconcile() override;

 private:
  // What this process has last written of a policy's status.
  struct Written {
    PolicyStatus status;
    Time at{};
  };

  void member_changed(const PolicyUsage& usage, const Pod& /*pod*/) override { stale_.insert(usage.serial()); }
  void policies_changed() override { all_stale_ = true; }
  void nodes_changed() override { all_stale_ |= !index_.empty(); }
  void stray_cost(const Pod& pod) override { costs_.note_stray(pod.uid); }

  void pod_changed(const PodPtr& pod, bool deleted);
  void run_pass();
  void write_status(const ResourcePolicy& policy, PolicyStatus status);

  Handle& handle_;
  PolicyIndex& index_;
  CostWriter costs_;
  Rebalancer rebalancer_;
  CapacityDemand demand_;
  bool all_stale_ = false;
  bool pass_is_due_ = false;
  std::set<std::uint64_t> stale_;           // Serials of PolicyUsage.
  std::map<std::string, Written> written_;  // By the policy's UID.
  Time next_review_{};
};

}  // namespace berth
