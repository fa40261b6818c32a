#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "cli/run/decision_log.h"
#include "cli/run/race_judge.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// Judges the pods that other schedulers bind, and keeps this scheduler from binding any. On the scheduler's thread.
class Shadow final : public SchedulerObserver, private Authority {
 public:
  // With the verdict, and the gap in points if the node was scored.
  using Report = std::function<void(const char* verdict, std::optional<std::int64_t> gap)>;

  // Joins the scheduler. Differences go to `log`, which must outlive the shadow.
  Shadow(Scheduler& scheduler, DecisionLog& log, Report report);

  void on_synced() override;
  void before_change(const Change& change) override;
  void on_pause() override;
  [[nodiscard]] std::string summary() const;
  // That it is safe to switch, or what stands in the way, each obstacle after a `separator`.
  [[nodiscard]] std::string verdict(std::string_view separator) const;

 private:
  struct Counts {
    std::uint64_t best = 0;  // The node had the highest score.
    std::uint64_t below_best = 0;
    std::uint64_t lower_tier = 0;
    std::uint64_t infeasible = 0;
    std::uint64_t held = 0;
    std::uint64_t races = 0;
    std::int64_t points_below = 0;
    std::int64_t widest_gap = 0;

    [[nodiscard]] std::uint64_t judged() const { return best + below_best + lower_tier + infeasible + held + races; }
  };
  // The pods that Berth would not have bound for one reason.
  struct Difference {
    std::uint64_t pods = 0;
    std::string first_pod;
  };

  [[nodiscard]] bool may_schedule() const override { return false; }
  void grant(std::vector<Assignment> /*pods*/, GrantDone done) override {
    done(absl::FailedPreconditionError("this is a shadow"));
  }

  void pod_changes(const PodPtr& pod, bool deleted);
  // Whether the node was feasible.
  bool judge(const PodPtr& pod, const Profile& profile, const std::string& node);
  void conclude(const RaceJudge::Suspect& suspect, bool is_race);
  void note_difference(const char* verdict, const PodPtr& pod, const std::string& node, const std::string& reason);
  void note_obstacle(const Pod& pod, const std::string& reason);
  void expire_later();
  void log_verdict_later(std::uint64_t judged_before);

  Scheduler& scheduler_;
  DecisionLog& log_;
  Report report_;
  RaceJudge races_;
  bool synced_ = false;
  bool has_changed_ = false;  // Since the suspects were last reconsidered.
  bool awaits_expiry_ = false;
  Counts counts_;
  std::map<std::string, Difference> obstacles_;  // By reason.
  // Permit may act and wait, so a shadow cannot run it. No built-in plugin has one.
  std::set<std::string> unasked_permits_;
};

}  // namespace berth
