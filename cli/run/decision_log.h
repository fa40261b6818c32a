#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <string>

#include "framework/scheduler/observer.h"

namespace berth {

// Logs each decision and keeps the latest. Thread-safe.
class DecisionLog final : public SchedulerObserver {
 public:
  static constexpr std::size_t kCapacity = 2048;

  void on_decision(const Decision& decision, Duration took) override;
  // For a shadow: another scheduler bound `decision.pod` to `decision.node`. `verdict` is a literal.
  void add_difference(const char* verdict, const Decision& decision) { add(verdict, decision); }
  // Newest first; only those about `pod` (NAMESPACE/NAME) if that is not empty.
  [[nodiscard]] std::string to_json(const std::string& pod) const;

 private:
  struct Entry {
    Time time;
    const char* result;
    Decision decision;
  };

  void add(const char* result, const Decision& decision);

  mutable std::mutex mutex_;
  std::deque<Entry> recent_;
};

inline const char* name_of(Decision::Result result) {
  return std::array{"scheduled", "unschedulable", "error"}[static_cast<std::size_t>(result)];
}

}  // namespace berth
