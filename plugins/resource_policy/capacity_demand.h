#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "framework/plugin/handle.h"
#include "framework/plugin/metrics.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Keeps one placeholder pod for each pod that waits for a unit with requestCapacity, so that an autoscaler grows that
// unit. It does nothing without --capacity-namespace.
//
// Like placeholders are the pods of one Job, whose deadline this keeps moving, so the demand ends soon after Berth
// does. Jobs are not watched: one that this process did not make is known by its pods, and is ended.
class CapacityDemand {
 public:
  static constexpr std::int64_t kMaxPlaceholders = 2000;
  static constexpr std::int64_t kMaxPlaceholdersPerPolicy = 500;
  static constexpr std::size_t kMaxJobsPerPolicy = 50;

  explicit CapacityDemand(Handle& handle);

  // `pending` are the policy's pods that have no node.
  void set_demand(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodPtr> pending);
  void drop_policies_not_in(const PolicyIndex& index);
  void pod_changed(const PodPtr& pod, bool deleted);
  // Sends the writes that are due. It is cheap while there is no demand.
  void advance();
  void read_metrics(MetricSet& metrics) const;

 private:
  struct Job {
    std::string unit;
    std::int64_t wanted = 0;
    std::string name;  // Empty until the Job is to be created.
    Time created{};
    bool exists = false;
    bool is_being_written = false;
    std::int64_t written = 0;  // The parallelism last written.
    Time next_write{};         // When to renew the deadline, or to try again after a failure.
    bool has_failed = false;
  };
  struct JobKey {
    std::string ns;  // The policy's, as is the name.
    std::string policy;
    std::string pod_spec;

    auto operator<=>(const JobKey&) const = default;
  };

  [[nodiscard]] WriteTarget job_named(const std::string& name) const { return {"batch/v1", "jobs", namespace_, name}; }
  void write_job(const JobKey& key, Job& job);
  void job_written(const JobKey& key, std::int64_t parallelism, const absl::Status& outcome);
  void end_job(const std::string& name);
  void tend_placeholders();

  Handle& handle_;
  std::string namespace_;
  std::map<JobKey, Job> jobs_;
  std::map<std::string, PodPtr> placeholders_;  // By UID.
  std::set<std::string> untended_;              // UIDs of placeholders that have changed.
  std::set<std::string> ended_;                 // Names of Jobs that have been told to end, while they have pods.
  std::uint64_t jobs_made_ = 0;
};

}  // namespace berth
