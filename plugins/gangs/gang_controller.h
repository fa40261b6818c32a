#pragma once

#include <set>
#include <string>
#include <utility>

#include "plugins/gangs/keeper.h"

namespace berth::gangs {

// Follows gangs between attempts. On every replica it keeps the GangIndex true. On the leader it also writes each
// PodGroup's status, sees gangs that are half bound or short to their end, and runs the Keeper.
class GangController final : public Controller {
 public:
  explicit GangController(Handle& handle);

  [[nodiscard]] PodPtr revise(PodPtr pod) override { return index_.revise(std::move(pod), handle_); }
  void on_change(const Change& change) override;
  void on_eviction(const Pod& victim, bool is_under_way) override;
  void reconcile() override;

 private:
  void take_over(bool records_are_complete);
  void retry_before_next_cycle();
  void read_end(Gang& gang, const PodPtr& pod);
  void follow_binding(Gang& gang);
  void release_nominations(const Gang& gang);
  void check_timeout(const std::string& key);
  void follow_shortage(Gang& gang);
  void check_shortages();
  void release(const Gang& gang, std::size_t missing);
  void report(Gang& gang);
  void write_status(const Gang& gang, const std::string& patch, bool as_subresource);
  [[nodiscard]] std::size_t being_bound(const Gang& gang, std::size_t enough) const;

  Handle& handle_;
  GangIndex& index_;
  Keeper keeper_;
  bool retry_is_due_ = false;
  std::set<std::string> short_gangs_;  // The keys of those with a short_since.
  Time next_shortage_check_{};
};

}  // namespace berth::gangs
