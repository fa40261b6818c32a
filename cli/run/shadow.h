#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "framework/scheduler/scheduler.h"

namespace berth {

// Judges the pods that other schedulers bind, and keeps this one from binding any. On the scheduler's thread.
class Shadow final : public SchedulerObserver, private Authority {
 public:
  struct Tally {
    std::uint64_t best = 0;  // The node had the highest score.
    std::uint64_t below_best = 0;
    std::uint64_t lower_tier = 0;
    std::uint64_t infeasible = 0;
    std::int64_t points_below = 0;
    std::int64_t widest_gap = 0;
  };
  // With the verdict, and the gap in points if the node was scored.
  using Report = std::function<void(const char* verdict, std::optional<std::int64_t> gap)>;

  // Joins the scheduler.
  Shadow(Scheduler& scheduler, Report report);

  void on_synced() override { synced_ = true; }
  void before_change(const Change& change) override;
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] bool may_schedule() const override { return false; }
  void grant(std::vector<Assignment> /*pods*/, GrantDone done) override {
    done(absl::FailedPreconditionError("this is a shadow"));
  }

  Scheduler& scheduler_;
  Report report_;
  bool synced_ = false;
  Tally tally_;
};

}  // namespace berth
