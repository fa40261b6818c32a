#include "plugins/resource_policy/policy_controller.h"

#include <chrono>
#include <utility>
#include <vector>

#include "plugins/resource_policy/policy_metrics.h"
#include "plugins/resource_policy/policy_status.h"
#include "plugins/resource_policy/waiters.h"

namespace berth {
namespace {

constexpr Duration kCoalesceFor = std::chrono::milliseconds(500);
// Time and other workloads' pods change some answers without an event of the policy's own.
constexpr Duration kReviewEvery = std::chrono::seconds(30);
// A status is written again after this long even if it is the same, so that a stale one can be told by its age.
constexpr Duration kRestampAfter = std::chrono::minutes(4);

}  // namespace

PolicyController::PolicyController(Handle& handle)
    : handle_(handle),
      index_(handle.cluster().index<PolicyIndex>()),
      costs_(handle, index_, [this] { all_stale_ = true; }),
      rebalancer_(handle, index_, [this](const PolicyUsage& usage) { stale_.insert(usage.serial()); }),
      demand_(handle) {
  index_.add_listener(this);
  handle.metrics().on_scrape([this](MetricSet& metrics) {
    read_policy_metrics(handle_, index_, metrics);
    demand_.read_metrics(metrics);
  });
}

void PolicyController::on_change(const Change& change) {
  if (const PodPtr* pod = find_ptr<Pod>(&change.object)) return pod_changed(*pod, change.deleted);
  if (const auto* policy = object_as<ResourcePolicy>(&change.object)) {
    if (const PolicyUsage* usage = index_.find(policy->ns, policy->name)) stale_.insert(usage->serial());
    if (change.deleted) written_.erase(policy->uid);
  } else if (const auto* object = std::get_if<AnyObject>(&change.object); object != nullptr && !index_.empty()) {
    const std::type_index type = object->type();
    if (type != typeid(DisruptionBudget) && type != typeid(ReplicaSet) && type != typeid(StatefulSet)) return;
    index_.for_each([&](const PolicyUsage& usage) {
      if (usage.policy()->ns == object->meta().ns && (usage.has_percentages() || usage.spec().rebalance))
        stale_.insert(usage.serial());
    });
  }
}

void PolicyController::pod_changed(const PodPtr& pod, bool deleted) {
  if (deleted) costs_.forget(pod->uid);
  if (deleted || !pod->node_name.empty()) index_.end_wait(pod->uid);
  demand_.pod_changed(pod, deleted);
  for (const PolicyUsage* usage : index_.governing(*pod)) stale_.insert(usage->serial());
  if (!deleted) rebalancer_.pod_changed(pod);
}

void PolicyController::reconcile() {
  const Time now = handle_.now();
  rebalancer_.advance();
  demand_.advance();
  if (now >= next_review_ && !pass_is_due_) {
    next_review_ = now + kReviewEvery;
    all_stale_ |= !index_.empty();
  }
  if (pass_is_due_ || (!all_stale_ && stale_.empty() && !costs_.has_strays())) return;
  pass_is_due_ = true;
  // A pass reads every pod of a policy, so a large cluster gets fewer.
  const Duration by_size = std::chrono::microseconds(20) * handle_.cluster().placed().size();
  handle_.at(now + kCoalesceFor + by_size, [this, by_size] {
    pass_is_due_ = false;
    // The next review is never due at once, or a simulation of a large cluster would not come to rest.
    next_review_ = std::max(next_review_, handle_.now() + kCoalesceFor + by_size);
    if (handle_.leads()) run_pass();
  });
}

void PolicyController::run_pass() {
  const bool takes_all = std::exchange(all_stale_, false);
  const std::set<std::uint64_t> stale = std::exchange(stale_, {});
  costs_.clean_strays();
  demand_.drop_policies_not_in(index_);
  if (index_.empty()) return;
  const Time now = handle_.now();
  PodsByPolicy pending = unplaced_by_policy(index_, handle_.pending_pods());
  index_.for_each([&](const PolicyUsage& usage) {
    if (!takes_all && !stale.contains(usage.serial())) return;
    const std::vector<PodRank> ranks = rank_for_scale_down(handle_.cluster(), usage);
    // The pods of a policy that cannot be read keep the costs that they have.
    if (usage.policy()->unreadable.empty() && !costs_.correct(ranks)) stale_.insert(usage.serial());
    write_status(*usage.policy(), status_of(index_, usage, ranks, pending[&usage], now));
    demand_.set_demand(index_, usage, pending[&usage]);
    rebalancer_.start_moves(usage, ranks);
  });
}

void PolicyController::write_status(const ResourcePolicy& policy, PolicyStatus status) {
  const Time now = handle_.now();
  Written& written = written_[policy.uid];
  // An older CRD drops the fields that it lacks, so what is stored may never equal what was written.
  const bool is_stored = status == policy.status || (status == written.status && status.split == policy.status.split);
  if (is_stored && now < written.at + kRestampAfter) return;
  handle_.write({.target = {std::string(kPolicyApiVersion), "resourcepolicies", policy.ns, policy.name, "status"},
                 .body = status_patch_for(status, now),
                 .uid = policy.uid,
                 .supersedes = true},
                [this, uid = policy.uid](const absl::Status& outcome) {
                  if (!is_worth_repeating(outcome)) return;
                  written_.erase(uid);
                  all_stale_ = true;
                });
  written = {std::move(status), now};
}

}  // namespace berth
