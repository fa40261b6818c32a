#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "framework/policy/policy_index.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// Keeps deletion costs and policies' status true, in coalesced passes. Construct it before the first change is applied.
class PolicyController final : public SchedulerObserver, private PolicyIndex::Listener {
 public:
  // Nothing is written while `may_write` is false.
  PolicyController(Scheduler& scheduler, std::function<bool()> may_write);

  void after_change(const Change& change) override;
  void on_pause() override;

 private:
  void member_changed(const PolicyBook& book, const Pod& pod) override;
  void books_changed(bool rebuilt) override;
  void stray_cost(const Pod& pod) override;

  void reconcile();
  void correct_costs(const PolicyBook& book);
  void remove_stray_costs();
  // False if too many writes are under way.
  bool annotate(AnnotatePod write);

  Scheduler& scheduler_;
  Handle& handle_;
  PolicyIndex& index_;
  std::function<bool()> may_write_;
  bool all_stale_ = false;
  bool pass_is_due_ = false;
  std::set<std::uint64_t> stale_;  // Books' serials.
  std::set<std::string> strays_;   // UIDs, here and below.
  std::set<std::string> being_annotated_;
};

}  // namespace berth
