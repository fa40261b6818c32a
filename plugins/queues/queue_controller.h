#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "plugins/queues/admissions.h"

namespace berth::queues {

// Feeds the index, wakes the pods for which something has opened, keeps past usage, and writes the queues' status.
class QueueController final : public Controller {
 public:
  explicit QueueController(Handle& handle);

  void on_change(const Change& change) override;
  void on_eviction(const Pod& victim, bool is_under_way) override;
  void reconcile() override;

 private:
  // What has been written about one queue.
  struct Written {
    std::string status;
    std::vector<Problem> problems;
    Time since{};
  };

  void group_changed(const gangs::PodGroup& group, bool deleted);
  void reconcile_at(Time when);
  void wake(const Pod& pod);
  void wake_pods_of(const std::set<QueueId>& leaves);
  void review_limits();
  void review_claims();
  void wake_claimants(bool protections_have_changed);
  void load_past_usage();
  void add_past_usage();
  void write_statuses();
  bool write_status(QueueId queue, const std::vector<Problem>& problems);

  Handle& handle_;
  QueueIndex& index_;
  gangs::GangIndex& gangs_;
  Admissions admissions_;
  bool has_led_ = false;
  std::string last_evicted_;  // A victim's eviction ends just before on_change is told that it has gone.
  std::uint64_t generation_ = 0;
  bool is_waking_all_ = false;
  std::tuple<std::uint64_t, std::uint64_t> reviewed_;  // The books' openings, and the protections' revision.
  Time next_review_{};
  std::tuple<std::uint64_t, std::uint64_t> limits_as_of_;  // The index's generation, and the books' revision.
  Time next_review_of_limits_{};
  Time timer_ = kNever;
  Time usage_as_of_ = kNever;
  std::map<std::string, Written> written_;  // By UID.
  std::tuple<std::uint64_t, std::uint64_t> statuses_as_of_;
  std::size_t unchecked_ = 0;  // The queues from next_queue_ on whose status may be out of date.
  QueueId next_queue_ = 0;
  Time next_statuses_{};
};

}  // namespace berth::queues
