#include "plugins/resource_policy/capacity_demand.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "plugins/resource_policy/placeholder.h"
#include "plugins/resource_policy/waiters.h"

namespace berth {
namespace {

constexpr Duration kRenewJobEvery = std::chrono::seconds(10);
constexpr Duration kJobOutlivesBerthBy = std::chrono::seconds(40);

}  // namespace

CapacityDemand::CapacityDemand(Handle& handle) : handle_(handle), namespace_(handle.flag(kCapacityNamespaceFlag)) {}

void CapacityDemand::set_demand(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodPtr> pending) {
  if (namespace_.empty()) return;
  const ResourcePolicy& policy = *usage.policy();
  std::int64_t of_others = 0;
  for (auto& [key, job] : jobs_) {
    if (key.ns == policy.ns && key.policy == policy.name) job.wanted = 0;
    of_others += job.wanted;
  }
  if (std::ranges::none_of(policy.spec.units, &PolicyUnit::requests_capacity)) return;
  std::int64_t left = std::min(kMaxPlaceholdersPerPolicy, kMaxPlaceholders - of_others);
  std::set<std::string> specs;
  PlaceholderSpecs describer(index.cluster(), usage);
  for (const auto& [pod, unit] : assign_waiters(index, usage, pending, handle_.now())) {
    // A pod that has not been tried yet may well fit, and autoscalers count an Unschedulable one themselves.
    if (!pod->pending || pod->pending->reason != kWaitingForCapacity) continue;
    if (left <= 0 || unit == usage.outside() || !policy.spec.units[unit].requests_capacity) continue;
    const std::optional<std::string> spec = describer.spec_for(*pod, unit);
    if (!spec || (specs.size() == kMaxJobsPerPolicy && !specs.contains(*spec))) continue;
    specs.insert(*spec);
    Job& job = jobs_[{policy.ns, policy.name, *spec}];
    job.unit = usage.name_of(unit);
    ++job.wanted;
    --left;
  }
}

void CapacityDemand::drop_policies_not_in(const PolicyIndex& index) {
  for (auto& [key, job] : jobs_) {
    if (index.find(key.ns, key.policy) == nullptr) job.wanted = 0;
  }
}

void CapacityDemand::pod_changed(const PodPtr& pod, bool deleted) {
  if (pod->ns() != namespace_ || pod->shape->scheduler_name != kPlaceholderScheduler) return;
  if (deleted || pod->terminating || pod->finished) {
    placeholders_.erase(pod->uid);
    untended_.erase(pod->uid);
    if (placeholders_.empty()) ended_.clear();
  } else {
    placeholders_[pod->uid] = pod;
    untended_.insert(pod->uid);
  }
}

void CapacityDemand::advance() {
  const Time now = handle_.now();
  std::erase_if(jobs_, [&](const auto& each) {
    const Job& job = each.second;
    const bool is_over = job.wanted == 0 && !job.is_being_written;
    if (is_over && !job.name.empty()) end_job(job.name);
    return is_over;
  });
  for (auto& [key, job] : jobs_) {
    const bool is_due = now >= job.next_write || (job.wanted != job.written && !job.has_failed);
    if (is_due && !job.is_being_written) write_job(key, job);
  }
  if (!untended_.empty()) tend_placeholders();
}

void CapacityDemand::write_job(const JobKey& key, Job& job) {
  const Time now = handle_.now();
  // A Job whose creation had no answer may exist or not, so each try has a new name. tend_placeholders ends the rest.
  if (!job.exists) {
    job.name = fmt::format("placeholders-{:x}-{}", now.time_since_epoch().count() / 1000, ++jobs_made_);
    job.created = now;
  }
  const std::int64_t seconds = std::chrono::ceil<std::chrono::seconds>(now - job.created + kJobOutlivesBerthBy).count();
  job.is_being_written = true;
  job.next_write = now + kRenewJobEvery;
  handle_.write(
      {.verb = job.exists ? ApiWrite::Verb::kPatch : ApiWrite::Verb::kCreate,
       .target = job_named(job.name),
       .body = job.exists
                   ? fmt::format(R"({{"spec":{{"parallelism":{},"activeDeadlineSeconds":{}}}}})", job.wanted, seconds)
                   : placeholder_job(job.name, key.pod_spec, key.ns + '/' + key.policy, job.wanted, seconds)},
      [this, key, wanted = job.wanted](const absl::Status& outcome) { job_written(key, wanted, outcome); });
}

void CapacityDemand::job_written(const JobKey& key, std::int64_t parallelism, const absl::Status& outcome) {
  Job& job = jobs_.at(key);
  job.is_being_written = false;
  const bool has_expired = job.exists && absl::IsNotFound(outcome);
  const bool had_failed = std::exchange(job.has_failed, !outcome.ok() && !has_expired);
  if (outcome.ok() || has_expired) {
    job.exists = outcome.ok();
    job.written = outcome.ok() ? parallelism : 0;
  } else if (const auto policy = handle_.cluster().get<ResourcePolicy>(key.ns, key.policy); policy && !had_failed) {
    handle_.record_event({std::string(kPolicyApiVersion), "ResourcePolicy", key.ns, key.policy, policy->uid, true,
                          "CapacityRequestFailed", "RequestingCapacity",
                          fmt::format("no placeholders for unit {}: {}", job.unit, std::string(outcome.message()))});
  }
}

// The Job controller then deletes the pods and the Job. If this write is lost, the Job's own deadline does the same.
void CapacityDemand::end_job(const std::string& name) {
  if (ended_.size() >= static_cast<std::size_t>(kMaxPlaceholders)) ended_.clear();
  if (ended_.insert(name).second)
    handle_.write({.target = job_named(name), .body = R"({"spec":{"parallelism":0,"activeDeadlineSeconds":1}})"});
}

void CapacityDemand::tend_placeholders() {
  std::map<std::string_view, const JobKey*> own;
  for (const auto& [key, job] : jobs_) own[job.name] = &key;
  for (const std::string& uid : std::exchange(untended_, {})) {
    const PodPtr& pod = placeholders_.at(uid);
    const ControllerRef& owner = pod->shape->controller;
    if (owner.kind != "Job") continue;
    const auto job = own.find(owner.name);
    if (job == own.end()) end_job(owner.name);
    if (job == own.end() || pod->pending) continue;
    const JobKey& key = *job->second;
    const PendingCondition condition{"Unschedulable",
                                     fmt::format("stands in for a pod that waits for unit {} of ResourcePolicy {}/{}",
                                                 jobs_.at(key).unit, key.ns, key.policy),
                                     pod->generation};
    handle_.outbox().send(ReportPending{pod, condition}, [this, uid](const absl::Status& outcome) {
      if (!is_worth_repeating(outcome)) return;
      handle_.at(handle_.now() + std::chrono::seconds(1), [this, uid] {
        if (placeholders_.contains(uid)) untended_.insert(uid);
      });
    });
  }
}

void CapacityDemand::read_metrics(MetricSet& metrics) const {
  std::map<std::pair<std::string, std::string>, std::int64_t> counts;
  for (const auto& [key, job] : jobs_) counts[{key.ns + '/' + key.policy, job.unit}] += job.written;
  for (const auto& [names, count] : counts) {
    metrics.gauge("berth_policy_placeholders", "Placeholder pods that ask an autoscaler for nodes in a unit.",
                  {{"policy", names.first}, {"unit", names.second}}, static_cast<double>(count));
  }
}

}  // namespace berth
