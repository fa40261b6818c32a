#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "framework/model/selector_index.h"
#include "simulation/api/store_index.h"
#include "simulation/input/rules.h"

namespace berth::simulation {

// The disruption controller: works out what each PodDisruptionBudget allows, from the pods that it selects.
class Budgets final : public StoreListener {
 public:
  explicit Budgets(Store& store) : store_(store) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  // The budget that keeps the Eviction API from evicting a pod, or null.
  [[nodiscard]] const BudgetSpec* blocker_of(const Pod& pod);
  // Brings the status that preemption reads up to date.
  void update_statuses();

 private:
  struct Selected {
    std::int64_t healthy = 0;
    std::int64_t pods = 0;
    std::map<ObjectId, std::int64_t> pods_by_owner;
  };
  struct Status {
    std::int64_t desired_healthy = 0;
    std::int64_t allowed = 0;
  };

  template <class Visit>
  void for_each_selecting(const Pod& pod, Visit&& visit) const;
  void count(const Record& pod, std::int64_t sign);
  void recount_if_stale();
  [[nodiscard]] std::int64_t expected_pods(const Selected& selected) const;
  [[nodiscard]] Status status_of(ObjectId budget) const;

  Store& store_;
  std::map<ObjectId, Selected> budgets_;
  SelectorIndex<ObjectId> by_selector_;
  absl::flat_hash_map<std::string, std::vector<ObjectId>> by_namespace_;
  ObjectIds changed_;
  bool is_stale_ = false;  // A budget's spec has changed, and the next question recounts them all.
};

}  // namespace berth::simulation
