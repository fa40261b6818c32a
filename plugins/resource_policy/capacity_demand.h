#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "framework/plugin/handle.h"
#include "framework/plugin/metrics.h"
#include "plugins/capacity_requests.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Keeps one placeholder pod for each pod that waits for a unit that may grow, so that an autoscaler grows that unit. A
// pod for which that fails is shown to autoscalers itself. This does nothing without --capacity-namespace.
//
// Like placeholders are the pods of one Job, whose deadline this keeps moving, so the demand ends soon after Berth
// does. Jobs are not watched: one that this process did not make is known by its pods, and is ended.
class CapacityDemand {
 public:
  static constexpr std::int64_t kMaxPlaceholders = 2000;
  // These two are for each policy and namespace.
  static constexpr std::int64_t kMaxPlaceholdersPerPolicy = 500;
  static constexpr std::size_t kMaxJobsPerPolicy = 50;

  // `look_again` asks for set_demand to be called for a policy.
  CapacityDemand(Handle& handle, PolicyIndex& index, std::function<void(const PolicyUsage&)> look_again);

  // `pending` are the policy's pods that have no node. Returns when time alone will change the demand.
  Time set_demand(const PolicyUsage& usage, std::span<const PodPtr> pending);
  void drop_gone_policies();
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
    bool has_had_pods = false;
    bool is_refused = false;  // The Job or its pods cannot be created.
  };
  struct JobKey {
    std::string ns;  // The policy's, as is the name.
    std::string policy;
    std::string pod_spec;
    bool is_requested = false;  // Through CapacityRequests. `policy` is then the owner.

    auto operator<=>(const JobKey&) const = default;
  };
  // A node that refused a pod and would have taken any placeholder for it.
  struct Witness {
    std::string node;
    Time seen{};
  };
  // What comes of holding a placeholder against the nodes that there are: a pod spec, or else a witness's name.
  struct Likeness {
    std::string pod_spec;
    std::string witness;
  };

  static std::string policy_name(const JobKey& key) { return key.ns.empty() ? key.policy : key.ns + '/' + key.policy; }
  [[nodiscard]] WriteTarget job_named(const std::string& name) const { return {"batch/v1", "jobs", namespace_, name}; }
  [[nodiscard]] Likeness find_likeness(const Pod& pod, PodShape placeholder) const;
  [[nodiscard]] bool has_lost_witness(const Pod& pod) const;
  void set_unrequested(const Pod& pod, Unrequested why);
  void take_requests();
  void write_job(const JobKey& key, Job& job);
  void job_written(const JobKey& key, std::int64_t parallelism, const absl::Status& outcome);
  void note_refusal(const JobKey& key, Job& job, std::string_view cause);
  void end_job(const std::string& name);
  void tend_placeholders();

  Handle& handle_;
  PolicyIndex& index_;
  CapacityRequests& requests_;
  std::function<void(const PolicyUsage&)> look_again_;
  std::string namespace_;
  std::map<JobKey, Job> jobs_;
  std::int64_t wanted_ = 0;                     // By all Jobs.
  std::map<std::string, PodPtr> placeholders_;  // By UID.
  std::set<std::string> untended_;              // UIDs of placeholders that have changed.
  std::set<std::string> ended_;                 // Names of Jobs that have been told to end, while they have pods.
  std::map<std::string, Witness> witnesses_;    // By the pod's UID.
  std::uint64_t jobs_made_ = 0;
};

}  // namespace berth
