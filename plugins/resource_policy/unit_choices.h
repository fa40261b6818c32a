#pragma once

#include <array>
#include <chrono>
#include <map>
#include <string>
#include <utility>

#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Which of its policy's units one pod may go to at one moment. It is good until the cluster changes.
class UnitChoices {
 public:
  // A terminating pod can stay for ever, so waitForTerminating holds a pod no longer than this.
  static constexpr Duration kLongestWaitForTerminating = std::chrono::minutes(10);

  // Pods that are supposed to have come or gone, beyond what the view holds.
  struct Supposed {
    std::map<UnitId, UnitUse> units;
    std::int64_t active = 0;

    void add(const Pod& pod, UnitId unit, int sign);
  };

  using RefusalKey = std::pair<std::array<std::int64_t, 12>, decltype(Resources::scalars)>;

  UnitChoices(const PolicyIndex& index, const PolicyUsage& usage, const Pod& pod, Time now);

  [[nodiscard]] const PolicyUsage& usage() const { return *usage_; }
  // What the pod's group takes of the unit, without the pod itself.
  [[nodiscard]] UnitUse use_of(UnitId unit) const;
  // Whether the pod is within all of the unit's caps.
  [[nodiscard]] bool has_room(UnitId unit) const { return fits_under_caps(unit, false); }
  // When the pod may pass the unit's caps. kNever if the unit has no overflow, or that is full too.
  [[nodiscard]] Time overflow_opens(UnitId unit) const;
  [[nodiscard]] bool overflows(UnitId unit) const { return overflow_opens(unit) <= now_ && !has_room(unit); }
  // The highest unit that the pod is waiting for, or outside() if there is none. It may go to no lower tier meanwhile.
  [[nodiscard]] UnitId awaited() const { return awaited_; }
  [[nodiscard]] Time waits_until() const { return waits_until_; }
  [[nodiscard]] bool is_held_above(UnitId unit) const { return usage_->tier_of(unit) < usage_->tier_of(awaited_); }
  [[nodiscard]] bool allows(UnitId unit) const { return !is_held_above(unit) && (has_room(unit) || overflows(unit)); }
  // When time alone may let the pod into a unit that it is refused now.
  [[nodiscard]] Time opens_at(UnitId unit) const;
  // Whether time alone will change any answer, so that they do not hold for like pods of another age.
  [[nodiscard]] bool depends_on_time() const;

  // Why a unit's nodes are not allowed, to follow "node(s) ".
  [[nodiscard]] std::string objection_to(UnitId unit) const;
  // "3 of 3 pods; cpu 1500m of 2000m"
  [[nodiscard]] std::string describe_use(UnitId unit) const;
  // Equal for two refusals only if their objections are.
  [[nodiscard]] RefusalKey refusal_key(UnitId unit) const;

  // Supposes that a pod has come to a node or left it. It may be the pod itself, if that is on a node.
  void adjust(const Pod& other, NodeId node, int sign);
  // Replaces all suppositions about the pod's group and its workload.
  void suppose(Supposed group, Supposed workload);
  // Has the pod wait for a unit's tier, for as long as it can preempt there.
  void await_preemption_in(UnitId unit);

 private:
  [[nodiscard]] bool fits_under_caps(UnitId unit, bool once_terminating_have_gone) const;
  [[nodiscard]] std::int64_t workload_pods_in(UnitId unit) const;
  [[nodiscard]] std::int64_t replicas() const;
  [[nodiscard]] Time end_of_wait_for(UnitId unit) const;
  void find_awaited();

  const PolicyUsage* usage_;
  const Pod* pod_;
  Time now_;
  Time wait_start_;
  std::int64_t desired_replicas_ = 0;
  const PodCount* group_;
  const PodCount* workload_;
  Supposed in_group_;
  Supposed in_workload_;
  UnitId awaited_ = 0;
  Time waits_until_ = kNever;
};

}  // namespace berth
