#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "cli/decision_files.h"
#include "framework/scheduler/observer.h"

namespace berth {

// Logs each decision, keeps the latest in memory, and those that place or preempt on disk. Thread-safe.
class DecisionLog final : public SchedulerObserver {
 public:
  static constexpr std::size_t kCapacity = 2048;
  // With one line that says why the pod got its node, which may be empty.
  using OnChoice = std::function<void(const Pod& pod, std::string why)>;

  explicit DecisionLog(OnChoice on_choice) : on_choice_(std::move(on_choice)) {}
  // Call it once this process has the folder to itself. A folder that cannot be written gets a warning.
  void keep_in(const std::string& data_dir);

  void on_decision(const Decision& decision, Duration took) override;
  void on_pause() override;
  // For a shadow: another scheduler bound `decision.pod` to `decision.node`. `verdict` is a literal.
  void add_difference(const char* verdict, const Decision& decision);
  // Newest first. If `pod` (NAMESPACE/NAME) is not empty, only those about it, from the disk too.
  [[nodiscard]] std::string to_json(const std::string& pod) const;

 private:
  struct Entry {
    Time time;
    const char* result;
    Decision decision;
    std::string why;

    [[nodiscard]] std::string json() const;
  };

  void add(Entry entry, bool is_kept);

  OnChoice on_choice_;
  mutable std::mutex mutex_;
  std::deque<Entry> recent_;
  std::string data_dir_;
  std::unique_ptr<DecisionFiles> files_;
  std::string unwritten_;
};

inline const char* name_of(Decision::Result result) {
  return std::array{"scheduled", "unschedulable", "error"}[static_cast<std::size_t>(result)];
}

}  // namespace berth
