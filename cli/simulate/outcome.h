#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <deque>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/scheduler/scheduler.h"
#include "plugins/resource_policy/policy.h"

namespace berth {

struct Outcome {
  struct Placed {
    PodPtr pod;
    std::string node;
    std::string_view unit;
  };
  struct Pending {
    PodPtr pod;
    std::string message;
  };
  struct Preempted {
    PodPtr pod;
    std::string node;
    PodPtr by;
  };

  std::deque<Placed> placements;
  std::vector<Pending> unschedulable;
  std::vector<Preempted> preempted;
  std::vector<std::pair<std::string, PolicyStatus>> policies;
  double load_seconds = 0;
  double schedule_seconds = 0;
  double schedule_cpu_seconds = 0;
};

// Notes what a simulation does.
class OutcomeRecorder final : public SchedulerObserver {
 public:
  explicit OutcomeRecorder(Scheduler& scheduler) : scheduler_(scheduler) { scheduler.add_observer(this); }

  void after_change(const Change& change) override;
  void on_decision(const Decision& decision, Duration took) override;
  void on_bound(const QueuedPod& pod, const std::string& node) override;

  // From any thread.
  [[nodiscard]] std::size_t placed() const { return placed_; }
  // The result refers to the scheduler's policies.
  [[nodiscard]] Outcome finish(Time now);

 private:
  Scheduler& scheduler_;
  Outcome outcome_;
  absl::flat_hash_map<std::string, std::string> messages_;  // The latest, by UID.
  absl::flat_hash_set<std::string> victims_;
  std::atomic<std::size_t> placed_ = 0;
};

void print_outcome(const Outcome& outcome, std::ostream& out);
void print_outcome_json(const Outcome& outcome, std::ostream& out);
// One page that needs nothing else.
std::string outcome_page(const Outcome& outcome, const Cluster& cluster);

}  // namespace berth
