#pragma once

#include <chrono>
#include <string>
#include <utility>

#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Which of its policy's units one pod may go to at one moment. It is good until the cluster changes.
class UnitChoices {
 public:
  // A terminating pod can stay for ever, so waitForTerminating holds a pod no longer than this.
  static constexpr Duration kLongestWaitForTerminating = std::chrono::minutes(10);
  // A pod waits for a leaving pod's place until no pod of its revision has been placed for this long. That is well
  // within a Deployment's default progress deadline.
  static constexpr Duration kLongestWaitForPlace = std::chrono::minutes(5);
  // A Deployment that may lack replicas gives some up at once. Any other needs a new pod to run first.
  static constexpr Duration kLongestWaitForFirstPlace = std::chrono::seconds(10);
  static constexpr Duration kLongestWaitInAll = std::chrono::hours(1);

  // The pods of a pod's group and of its workload, without the pod itself.
  struct Counts {
    PodCount group;
    PodCount workload;
  };

  static Counts counts_for(const PolicyIndex& index, const PolicyUsage& usage, const Pod& pod);

  UnitChoices(const PolicyIndex& index, const PolicyUsage& usage, const Pod& pod, Time now)
      : UnitChoices(index, usage, pod, now, counts_for(index, usage, pod)) {}
  UnitChoices(const PolicyIndex& index, const PolicyUsage& usage, const Pod& pod, Time now, Counts counts);

  [[nodiscard]] const PolicyUsage& usage() const { return *usage_; }
  // What the pod's group takes of the unit, without the pod itself.
  [[nodiscard]] const UnitUse& use_of(UnitId unit) const { return counts_.group.units[unit]; }
  // Whether the pod is within all of the unit's caps.
  [[nodiscard]] bool has_room(UnitId unit) const { return fits_under_caps(unit, false); }
  // When the pod may pass the unit's caps. kNever if the unit has no overflow, or that is full too.
  [[nodiscard]] Time overflow_opens(UnitId unit) const;
  [[nodiscard]] bool overflows(UnitId unit) const { return overflow_opens(unit) <= now_ && !has_room(unit); }
  [[nodiscard]] bool is_full(UnitId unit) const { return !has_room(unit) && !overflows(unit); }
  // The highest unit that the pod is waiting for, or outside() if there is none. It may go to no lower tier meanwhile.
  [[nodiscard]] UnitId awaited() const { return wait_.unit; }
  [[nodiscard]] Time waits_until() const { return wait_.until; }
  // Whether it waits for a place that a leaving pod holds. It then needs neither a new node nor victims.
  [[nodiscard]] bool awaits_a_place() const { return wait_.cause == Wait::Cause::kPlace; }
  [[nodiscard]] bool is_held_above(UnitId unit) const { return usage_->tier_of(unit) < usage_->tier_of(wait_.unit); }
  [[nodiscard]] bool allows(UnitId unit) const {
    return !is_held_above(unit) && !is_full(unit) && !(awaits_a_place() && victims_ > 0);
  }
  // The highest unit, or else outside(), that has nodes and does not allow the pod. Nothing if there is none.
  [[nodiscard]] std::optional<UnitId> first_refusing() const;
  // When time alone may let the pod into a unit that it is refused now.
  [[nodiscard]] Time opens_at(UnitId unit) const;
  // Whether time alone will change any answer, so that they do not hold for like pods of another age.
  [[nodiscard]] bool depends_on_time() const;

  // Why a unit's nodes are not allowed, to follow "node(s) ".
  [[nodiscard]] std::string objection_to(UnitId unit) const;
  // "3 of 3 pods; cpu 1500m of 2000m"
  [[nodiscard]] std::string describe_use(UnitId unit) const;

  // What a claim for all of a node's devices takes is known only for a node. Nothing if the node makes no difference.
  [[nodiscard]] std::optional<UnitChoices> on(const NodeInfo& node) const;

  // Supposes that a pod has come to a node or left it. It may be the pod itself, if that is on a node.
  void adjust(const Pod& other, NodeId node, int sign);
  // Has the pod wait for a unit's tier, for as long as it can preempt there.
  void await_preemption_in(UnitId unit) { wait_ = {unit, kNever, Wait::Cause::kPreemption}; }

 private:
  struct Wait {
    enum class Cause : std::uint8_t { kSetting, kPlace, kPreemption };

    UnitId unit = 0;
    Time until = kNever;
    Cause cause = Cause::kSetting;
  };
  // How the pod's workload is to end up.
  struct Goal {
    std::int64_t replicas = 0;  // 0 if that is not known.
    PodCount outgoing;          // The pods of its older revisions that are in the pod's group.
  };

  [[nodiscard]] bool fits_under_caps(UnitId unit, bool once_terminating_have_gone) const;
  [[nodiscard]] std::int64_t replicas() const;
  [[nodiscard]] Time end_of_wait_for(UnitId unit) const;
  [[nodiscard]] Goal find_goal() const;
  [[nodiscard]] std::int64_t places_being_freed(UnitId unit, const Goal& goal) const;
  [[nodiscard]] Time end_of_wait_for_place(const Goal& goal) const;
  [[nodiscard]] Wait find_wait() const;

  const PolicyIndex* index_;
  const PolicyUsage* usage_;
  const Pod* pod_;
  Time now_;
  Time wait_start_;
  std::int64_t desired_replicas_;
  Resources taken_;
  Counts counts_;
  std::int64_t victims_ = 0;  // Running pods of lower priority that are supposed to have left.
  Wait wait_;
};

}  // namespace berth
