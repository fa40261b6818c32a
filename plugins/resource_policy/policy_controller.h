#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>

#include "framework/plugin/controller.h"
#include "plugins/resource_policy/capacity_demand.h"
#include "plugins/resource_policy/node_guard.h"
#include "plugins/resource_policy/pod_annotator.h"
#include "plugins/resource_policy/rebalancer.h"

namespace berth {

// Notes which policies are out of date, and goes over them in coalesced passes: their pods' deletion costs, their
// status, the moves that they call for, their demand for nodes and the marks that keep their nodes.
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
    std::string lost_splits;
  };

  void members_changed(const PolicyUsage& usage) override;
  void rollout_began(const PolicyUsage& usage) override { rolling_.insert(usage.serial()); }
  void policies_changed() override;
  void nodes_changed() override { all_stale_ |= !index_.empty(); }
  void stray_cost(const Pod& pod) override { annotator_.note_stray(pod.uid); }

  void pod_changed(const PodPtr& pod, bool deleted);
  void correct_costs(const PolicyUsage& usage, std::span<const PodRank> ranks);
  void correct_changed_costs(const PolicyUsage& usage);
  void run_pass();
  void record_warnings(const PolicyUsage& usage, const PolicyStatus& status);
  void write_status(const ResourcePolicy& policy, PolicyStatus status);

  Handle& handle_;
  PolicyIndex& index_;
  PodAnnotator annotator_;
  NodeGuard guard_;
  Rebalancer rebalancer_;
  CapacityDemand demand_;
  bool all_stale_ = false;
  bool have_budgets_changed_ = false;
  bool pass_is_due_ = false;
  std::set<std::uint64_t> stale_;    // Serials of PolicyUsage, here and in the next three.
  std::set<std::uint64_t> rolling_;  // Their costs cannot wait for a pass.
  std::map<std::uint64_t, Time> stale_at_;
  std::map<std::uint64_t, std::uint64_t> costed_;  // The version at which its costs were last corrected.
  std::map<std::string, Written> written_;         // By the policy's UID.
  Time next_review_{};
};

}  // namespace berth
