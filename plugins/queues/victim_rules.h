#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framework/profile/victims.h"
#include "plugins/queues/claim.h"
#include "plugins/queues/protections.h"

namespace berth::queues {

// Which pods one claimant may evict together, on one ground. It knows nothing of nodes, and is good until the cluster
// changes. A pod that meets a wall may also evict those that it outranks, since preemption cannot help it there.
class VictimRules {
 public:
  using Dimensions = absl::InlinedVector<DimensionId, 6>;
  using Pods = std::vector<const Pod*>;

  // All must outlive the rules. `usage` has nothing of the claim's charge.
  VictimRules(Handle& handle, const Profile& profile, const Pod& claimant, const Books& books,
              const Protections& protections, const Usage& usage, const Claim& claim, Claim::Ground ground);
  VictimRules(const VictimRules&) = delete;
  VictimRules& operator=(const VictimRules&) = delete;

  [[nodiscard]] const VictimPricer& pricer() const { return pricer_; }
  [[nodiscard]] bool is_walled() const { return is_walled_; }
  // When the first of the protections lapses that these rules have met.
  [[nodiscard]] Time next_lapse() const { return next_lapse_; }

  // Whether the pod alone may go, for a claimant that lacks these.
  [[nodiscard]] bool may_take(const Books::Placed& placed, const Dimensions& lacking) const;
  // Whether each queue is still above just before each of its losses, and no budget or wall is in the way.
  [[nodiscard]] bool allow(const PricedVictims& victims, const Dimensions& lacking) const;
  // As much of `pods` as may go together. Any part of the result may too.
  [[nodiscard]] Pods within_allowance(Pods pods, const Dimensions& lacking) const;
  // Pods on any nodes whose loss takes down the walls, with those that are leaving anyway. It adds the walls'
  // dimensions to `lacking`.
  [[nodiscard]] std::optional<Pods> behind_walls(Dimensions& lacking) const;

 private:
  [[nodiscard]] const Books::Placed& placed(const Pod& pod) const { return *books_.find_placed(pod.uid); }
  [[nodiscard]] bool is_unprotected(const Books::Placed& placed) const;
  [[nodiscard]] bool has_right_to(const Usage& usage, const Books::Placed& placed, const Dimensions& lacking) const;
  [[nodiscard]] double size_of(const Pod& pod, const Dimensions& lacking) const;
  [[nodiscard]] std::optional<Wall> wall(const Usage& usage) const;
  void suppose_gone(Usage& usage, const Pod& pod) const;
  void add_pods_behind(const Wall& wall, QueueId queue, const Usage& usage, const Pods& taken, Pods& pods) const;

  const Profile& profile_;
  const Pod& claimant_;
  const Books& books_;
  const Protections& protections_;
  const Usage& usage_;
  const Claim& claim_;
  const Claim::Ground ground_;
  const Time now_;
  const bool is_walled_;
  const VictimPricer pricer_;
  const Protections::Spending spent_;
  mutable Time next_lapse_ = kNever;
};

}  // namespace berth::queues
