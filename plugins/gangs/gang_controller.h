#pragma once

#include <string>

#include "plugins/gangs/gang_index.h"

namespace berth::gangs {

// Follows gangs between attempts. On every replica it keeps the GangIndex true. On the leader it also writes each
// PodGroup's status, sees half-bound gangs to their end, and chooses the gang that room is held for.
class GangController final : public Controller {
 public:
  explicit GangController(Handle& handle);

  void on_change(const Change& change) override;
  void on_eviction(const Pod& victim, bool is_under_way) override;
  void reconcile() override;

 private:
  void take_over(bool records_are_complete);
  void retry_before_next_cycle();
  void hold_room_for(Gang& gang);
  void follow_binding(Gang& gang);
  void release_nominations(const Gang& gang);
  void check_timeout(const std::string& key);
  void report(Gang& gang);
  void write_status(const Gang& gang, const std::string& patch, bool as_subresource);
  void warn(const Gang& gang, std::string reason, std::string note);
  [[nodiscard]] std::size_t being_bound(const Gang& gang, std::size_t enough) const;

  Handle& handle_;
  GangIndex& index_;
  bool retry_is_due_ = false;
};

}  // namespace berth::gangs
