#include "plugins/resource_policy/policy_controller.h"

#include <chrono>
#include <utility>
#include <vector>

#include "plugins/resource_policy/policy_events.h"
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
      annotator_(handle, index_, [this] { all_stale_ = true; }),
      guard_(handle, index_, annotator_),
      rebalancer_(handle, index_, [this](const PolicyUsage& usage) { stale_.insert(usage.serial()); }),
      demand_(handle, index_, [this](const PolicyUsage& usage) { stale_.insert(usage.serial()); }) {
  index_.add_listener(this);
  handle.metrics().on_scrape([this](MetricSet& metrics) {
    read_policy_metrics(handle_, index_, metrics);
    demand_.read_metrics(metrics);
  });
}

void PolicyController::on_change(const Change& change) {
  if (const PodPtr* pod = find_ptr<Pod>(&change.object)) return pod_changed(*pod, change.deleted);
  if (const Ptr<ResourcePolicy> policy = policy_in(change.object)) {
    if (const PolicyUsage* usage = index_.find(policy->ns, policy->name)) stale_.insert(usage->serial());
    if (change.deleted) written_.erase(policy->uid);
  }
  if (object_as<Node>(&change.object) != nullptr) guard_.look_again();
  have_budgets_changed_ |= !index_.empty() && object_as<DisruptionBudget>(&change.object) != nullptr;
}

void PolicyController::members_changed(const PolicyUsage& usage) {
  stale_.insert(usage.serial());
  guard_.look_again();
}

void PolicyController::policies_changed() {
  all_stale_ = true;
  costed_.clear();
}

void PolicyController::pod_changed(const PodPtr& pod, bool deleted) {
  if (deleted) annotator_.forget(pod->uid);
  if (deleted || !pod->node_name.empty()) index_.end_wait(pod->uid);
  demand_.pod_changed(pod, deleted);
  guard_.pod_changed(*pod, deleted);
  for (const PolicyUsage* usage : index_.governing(*pod)) stale_.insert(usage->serial());
  if (!deleted) rebalancer_.pod_changed(pod);
}

void PolicyController::reconcile() {
  const Time now = handle_.now();
  // The old revision's costs must be in place by the time that the first new pod is ready.
  if (const std::set<std::uint64_t> rolling = std::exchange(rolling_, {}); !rolling.empty()) {
    index_.for_each([&](const PolicyUsage& usage) {
      if (rolling.contains(usage.serial())) correct_changed_costs(usage);
    });
  }
  rebalancer_.advance();
  demand_.advance();
  guard_.advance();
  std::erase_if(stale_at_, [&](const auto& each) {
    if (each.second <= now) stale_.insert(each.first);
    return each.second <= now;
  });
  if (now >= next_review_ && !pass_is_due_) {
    next_review_ = now + kReviewEvery;
    all_stale_ |= !index_.empty();
  }
  if (pass_is_due_ || (!all_stale_ && !have_budgets_changed_ && stale_.empty() && !annotator_.has_strays())) return;
  pass_is_due_ = true;
  // A pass reads every pod of a policy, so a large cluster gets fewer.
  const Duration by_size = std::chrono::microseconds(20) * (handle_.cluster().placed().size() + 10 * index_.size());
  handle_.at(now + kCoalesceFor + by_size, [this, by_size] {
    pass_is_due_ = false;
    // The next review is never due at once, or a simulation of a large cluster would not come to rest.
    next_review_ = std::max(next_review_, handle_.now() + kCoalesceFor + by_size);
    if (handle_.leads()) run_pass();
  });
}

// The pods of a policy that cannot be read keep the costs that they have.
void PolicyController::correct_costs(const PolicyUsage& usage, std::span<const PodRank> ranks) {
  if (!usage.policy()->unreadable.empty()) return;
  annotator_.correct_costs(ranks) ? void(costed_[usage.serial()] = usage.version())
                                  : void(stale_.insert(usage.serial()));
}

void PolicyController::correct_changed_costs(const PolicyUsage& usage) {
  correct_costs(usage, rank_for_scale_down(index_, usage, costed_[usage.serial()]));
}

void PolicyController::run_pass() {
  const bool takes_all = std::exchange(all_stale_, false);
  const bool takes_rebalancing = std::exchange(have_budgets_changed_, false);
  const std::set<std::uint64_t> stale = std::exchange(stale_, {});
  if (takes_all) guard_.look_again();
  annotator_.clean_strays();
  demand_.drop_gone_policies();
  if (index_.empty()) return;
  const Time now = handle_.now();
  // A simulation's report works each status out once, at the end.
  PodsByPolicy pending = index_.is_simulated ? PodsByPolicy() : unplaced_by_policy(index_, handle_.pending_pods());
  index_.for_each([&](const PolicyUsage& usage) {
    if (!takes_all && !stale.contains(usage.serial()) && !(takes_rebalancing && usage.spec().rebalance)) return;
    if (index_.is_simulated && !usage.spec().rebalance) return correct_changed_costs(usage);
    const std::vector<PodRank> ranks = rank_for_scale_down(index_, usage);
    correct_costs(usage, ranks);
    rebalancer_.start_moves(usage, ranks);
    if (index_.is_simulated) return;
    PolicyStatus status = status_of(index_, usage, ranks, pending[&usage], now);
    record_warnings(usage, status);
    write_status(*usage.policy(), std::move(status));
    if (const Time changes = demand_.set_demand(usage, pending[&usage]); changes != kNever)
      stale_at_[usage.serial()] = changes;
  });
}

// A problem is told once, when it appears or changes.
void PolicyController::record_warnings(const PolicyUsage& usage, const PolicyStatus& status) {
  const ResourcePolicy& policy = *usage.policy();
  Written& written = written_[policy.uid];
  const PolicyStatus& former = written.at != Time() ? written.status : policy.status;
  for (const PolicyStatus::Condition& condition : status.conditions) {
    if (is_problem(condition) &&
        std::ranges::count(former.conditions, condition.message, &PolicyStatus::Condition::message) == 0)
      handle_.record_event(warning_about(policy, condition.type, "Checking", condition.message));
  }
  const std::string lost = describe_lost_splits(index_, usage, handle_.now());
  if (std::exchange(written.lost_splits, lost) != lost && !lost.empty())
    handle_.record_event(warning_about(policy, "SplitNotKept", "Checking", lost));
}

void PolicyController::write_status(const ResourcePolicy& policy, PolicyStatus status) {
  const Time now = handle_.now();
  Written& written = written_[policy.uid];
  // An older CRD drops the fields that it lacks, so what is stored may never equal what was written.
  const bool is_stored = status == policy.status || (status == written.status && status.split == policy.status.split);
  if (is_stored && now < written.at + kRestampAfter) return;
  handle_.write({.target = {std::string(kPolicyApiVersion), policy.resource(), policy.ns, policy.name, "status"},
                 .body = status_patch_for(status, now),
                 .uid = policy.uid,
                 .supersedes = true},
                [this, uid = policy.uid](const absl::Status& outcome) {
                  if (!is_worth_repeating(outcome)) return;
                  if (const auto lost = written_.find(uid); lost != written_.end()) lost->second.at -= kRestampAfter;
                  all_stale_ = true;
                });
  written.status = std::move(status);
  written.at = now;
}

}  // namespace berth
