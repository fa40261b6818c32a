#include "plugins/resource_policy/capacity_demand.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "framework/profile/trial.h"
#include "plugins/resource_policy/placeholder.h"
#include "plugins/resource_policy/policy_events.h"
#include "plugins/resource_policy/waiters.h"

namespace berth {
namespace {

constexpr Duration kRenewJobEvery = std::chrono::seconds(10);
constexpr Duration kJobOutlivesBerthBy = std::chrono::seconds(40);
// A quota or Pod Security can refuse a Job's pods and leave the Job.
constexpr Duration kPodsComeWithin = std::chrono::seconds(30);
// A node that was bought in vain is removed again, and another is not asked for so soon.
constexpr Duration kRememberWitnessFor = std::chrono::hours(1);

// Null if no node would take a pod of this shape.
const NodeInfo* node_that_admits(Handle& handle, const Profile& profile, const PodShape& shape) {
  const Pod placeholder{.shape = std::make_shared<const PodShape>(shape), .name = "placeholder", .uid = "placeholder"};
  Trial trial(handle.cluster());
  trial.ask_about(profile, placeholder, handle.now());
  for (const NodeInfo& node : handle.cluster().slots()) {
    if (node.node && has_free_resources(node, placeholder) && trial.fits(node.id).status.ok()) return &node;
  }
  return nullptr;
}

bool would_fit(Handle& handle, const Profile& profile, const Pod& pod, const NodeInfo& node, bool if_emptied) {
  Trial trial(handle.cluster());
  trial.ask_about(profile, pod, handle.now());
  for (const Pod* other : node.pods) {
    if (if_emptied && !belongs_to_its_node(*other->shape)) trial.remove(*other, node.id);
  }
  return trial.fits(node.id).status.ok();
}

}  // namespace

CapacityDemand::CapacityDemand(Handle& handle, PolicyIndex& index, std::function<void(const PolicyUsage&)> look_again)
    : handle_(handle),
      index_(index),
      requests_(handle.cluster().index<CapacityRequests>()),
      look_again_(std::move(look_again)),
      namespace_(handle.flag(kCapacityNamespaceFlag)) {
  if (!namespace_.empty()) requests_.start_reading();
}

// An autoscaler adds nothing for a placeholder that fits some node, so it must fit none that refuses its pod.
CapacityDemand::Likeness CapacityDemand::find_likeness(const Pod& pod, PodShape placeholder) const {
  const Profile& profile = *handle_.profile_for(pod);
  // A pod that is refused before any node is looked at, as for a missing claim, needs no node yet.
  if (CycleState state(handle_.now()); !profile.pre_filter(state, pod).can_filter()) return {};
  placeholder.ns = namespace_;
  const NodeInfo* node = node_that_admits(handle_, profile, placeholder);
  if (node != nullptr && !would_fit(handle_, profile, pod, *node, false) &&
      would_fit(handle_, profile, pod, *node, true)) {
    require_empty_node(placeholder);
    node = node_that_admits(handle_, profile, placeholder);
  }
  if (node == nullptr || would_fit(handle_, profile, pod, *node, false)) return {placeholder_spec(placeholder)};
  return {"", node->name()};
}

bool CapacityDemand::has_lost_witness(const Pod& pod) const {
  const auto witness = witnesses_.find(pod.uid);
  return witness != witnesses_.end() && handle_.cluster().find_node(witness->second.node) == nullptr &&
         handle_.now() < witness->second.seen + kRememberWitnessFor;
}

void CapacityDemand::set_unrequested(const Pod& pod, Unrequested why) {
  if (index_.set_unrequested(pod, why, handle_.now())) handle_.activate(pod.uid);
}

Time CapacityDemand::set_demand(const PolicyUsage& usage, std::span<const PodPtr> pending) {
  if (namespace_.empty()) return kNever;
  const ResourcePolicy& policy = *usage.policy();
  for (auto job = jobs_.lower_bound({policy.ns, policy.name});
       job != jobs_.end() && job->first.ns == policy.ns && job->first.policy == policy.name; ++job)
    wanted_ -= std::exchange(job->second.wanted, 0);
  const Time now = handle_.now();
  Time next_change = kNever;
  PlaceholderShapes describer(handle_.cluster(), usage);
  std::map<std::pair<std::string, std::string>, Likeness> likenesses;           // By workload and copied spec.
  std::map<std::string, std::pair<std::int64_t, std::set<std::string>>> asked;  // Pods and specs, by namespace.
  for (const auto& [pod, unit, wanted] : assign_waiters(index_, usage, pending, now)) {
    // A pod that has not been tried yet may well fit, and autoscalers count an Unschedulable one themselves.
    const bool is_hidden = pod->pending && pod->pending->reason == kWaitingForCapacity;
    if (wanted.empty() || (!is_hidden && index_.unrequested(*pod) == Unrequested::kNo) || has_lost_witness(*pod))
      continue;
    auto& [count, specs] = asked[pod->ns()];
    if (wanted_ == kMaxPlaceholders || count == kMaxPlaceholdersPerPolicy) continue;
    const std::optional<PodShape> shape = describer.shape_for(*pod, wanted);
    if (!shape) continue;
    const std::string copied = placeholder_spec(*shape);
    if (specs.size() == kMaxJobsPerPolicy && !specs.contains(copied)) continue;
    specs.insert(copied);
    const auto [known, is_new] = likenesses.try_emplace({usage.workload_key(*pod->shape), copied});
    const Likeness& likeness = is_new ? known->second = find_likeness(*pod, *shape) : known->second;
    if (likeness.pod_spec.empty()) {
      if (!likeness.witness.empty()) witnesses_[pod->uid] = {likeness.witness, now};
      set_unrequested(*pod, Unrequested::kNoLikeness);
      continue;
    }
    witnesses_.erase(pod->uid);
    Job& job = jobs_[{policy.ns, policy.name, likeness.pod_spec}];
    job.unit = usage.name_of(wanted.front());
    ++job.wanted;
    ++wanted_;
    ++count;
    set_unrequested(*pod, job.is_refused ? Unrequested::kRefused : Unrequested::kNo);
    if (const Time widens = index_.wait_start(*pod, now) + kAskBestUnitFor; widens > now)
      next_change = std::min(next_change, widens);
  }
  return next_change;
}

void CapacityDemand::drop_gone_policies() {
  for (auto& [key, job] : jobs_) {
    if (!key.is_requested && index_.find(key.ns, key.policy) == nullptr) wanted_ -= std::exchange(job.wanted, 0);
  }
}

void CapacityDemand::pod_changed(const PodPtr& pod, bool deleted) {
  if (deleted || !pod->node_name.empty()) witnesses_.erase(pod->uid);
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

void CapacityDemand::take_requests() {
  for (const auto& [owner, request] : requests_.take_changes()) {
    for (auto& [key, job] : jobs_) {
      if (key.is_requested && key.policy == owner) wanted_ -= std::exchange(job.wanted, 0);
    }
    const std::int64_t count = std::min({request.count, kMaxPlaceholdersPerPolicy, kMaxPlaceholders - wanted_});
    if (count <= 0) continue;
    PodShape shape{
        .demand = request.like.demand, .host_ports = request.like.host_ports, .tolerations = request.like.tolerations};
    shape.node_affinity.required = request.like.node_affinity.required;
    wanted_ += jobs_[{"", owner, placeholder_spec(shape), true}].wanted = count;
  }
}

void CapacityDemand::advance() {
  take_requests();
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
    if (job.exists && !job.has_had_pods && now >= job.created + kPodsComeWithin)
      note_refusal(key, job, fmt::format("Job {}/{} gets no pods; its events say why", namespace_, job.name));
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
  handle_.write({.verb = job.exists ? ApiWrite::Verb::kPatch : ApiWrite::Verb::kCreate,
                 .target = job_named(job.name),
                 .body = job.exists ? placeholder_job_patch(job.wanted, seconds)
                                    : placeholder_job(job.name, key.pod_spec, policy_name(key), job.wanted, seconds)},
                [this, key, wanted = job.wanted](const absl::Status& outcome) { job_written(key, wanted, outcome); });
}

void CapacityDemand::job_written(const JobKey& key, std::int64_t parallelism, const absl::Status& outcome) {
  Job& job = jobs_.at(key);
  job.is_being_written = false;
  const bool has_expired = job.exists && absl::IsNotFound(outcome);
  job.has_failed = !outcome.ok() && !has_expired;
  if (job.has_failed) return note_refusal(key, job, std::string(outcome.message()));
  job.exists = outcome.ok();
  job.written = outcome.ok() ? parallelism : 0;
  job.is_refused &= !job.has_had_pods;
}

void CapacityDemand::note_refusal(const JobKey& key, Job& job, std::string_view cause) {
  const PolicyUsage* usage = index_.find(key.ns, key.policy);
  if (std::exchange(job.is_refused, true) || usage == nullptr) return;
  handle_.record_event(warning_about(*usage->policy(), "CapacityRequestFailed", "RequestingCapacity",
                                     fmt::format("no placeholders for unit {}: {}", job.unit, cause)));
  look_again_(*usage);
}

// The Job controller then deletes the pods and the Job. If this write is lost, the Job's own deadline does the same.
void CapacityDemand::end_job(const std::string& name) {
  if (ended_.size() >= static_cast<std::size_t>(kMaxPlaceholders)) ended_.clear();
  if (ended_.insert(name).second) handle_.write({.target = job_named(name), .body = placeholder_job_patch(0, 1)});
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
    if (job == own.end()) continue;
    const JobKey& key = *job->second;
    jobs_.at(key).has_had_pods = true;
    if (pod->pending) continue;
    const PendingCondition condition{"Unschedulable",
                                     key.is_requested
                                         ? "stands in for a pod of " + key.policy
                                         : fmt::format("stands in for a pod that waits for unit {} of policy {}",
                                                       jobs_.at(key).unit, policy_name(key)),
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
  for (const auto& [key, job] : jobs_) {
    if (!key.is_requested) counts[{policy_name(key), job.unit}] += job.written;
  }
  for (const auto& [names, count] : counts) {
    metrics.gauge("berth_policy_placeholders", "Placeholder pods that ask an autoscaler for nodes in a unit.",
                  {{"policy", names.first}, {"unit", names.second}}, static_cast<double>(count));
  }
}

}  // namespace berth
