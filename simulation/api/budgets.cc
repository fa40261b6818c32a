#include "simulation/api/budgets.h"

#include <algorithm>
#include <memory>

namespace berth::simulation {
namespace {

bool counts_alike(const Record& a, const Record& b) {
  return a.pod() != nullptr && b.pod() != nullptr && a.pod()->shape == b.pod()->shape && a.owner == b.owner &&
         a.is_draft == b.is_draft && is_ready(a.pod()) == is_ready(b.pod());
}

}  // namespace

template <class Visit>
void Budgets::for_each_selecting(const Pod& pod, Visit&& visit) const {
  by_selector_.for_each_candidate(pod.ns(), pod.labels(), [&](ObjectId budget) {
    if (store_[budget].as<BudgetSpec>()->selector.matches(pod.labels())) visit(budget);
  });
}

void Budgets::on_change(ObjectId id, const Record& before, const Record& after) {
  const Record& either = after.exists() ? after : before;
  if (either.pod() != nullptr) {
    if (budgets_.empty() || is_stale_ || counts_alike(before, after)) return;
    count(before, -1);
    return count(after, 1);
  }
  if (either.node() != nullptr || before.details == after.details) return;
  if (either.as<BudgetSpec>() != nullptr) {
    after.exists() ? void(budgets_[id]) : void(budgets_.erase(id));
    is_stale_ = true;
  } else if (const auto* workload = either.as<Workload>()) {
    // Its replicas may be the total that a percentage or a maximum refers to.
    if (const auto found = by_namespace_.find(workload->ns); found != by_namespace_.end())
      changed_.insert(found->second.begin(), found->second.end());
  }
}

void Budgets::count(const Record& pod, std::int64_t sign) {
  if (pod.pod() == nullptr || pod.is_draft) return;
  for_each_selecting(*pod.pod(), [&](ObjectId budget) {
    Selected& selected = budgets_.at(budget);
    selected.pods += sign;
    selected.healthy += is_ready(pod.pod()) ? sign : 0;
    if (pod.owner != kNoObject) {
      auto& owned = selected.pods_by_owner[pod.owner];
      owned += sign;
      if (owned == 0) selected.pods_by_owner.erase(pod.owner);
    }
    changed_.insert(budget);
  });
}

void Budgets::recount_if_stale() {
  if (!std::exchange(is_stale_, false)) return;
  by_selector_ = {};
  by_namespace_.clear();
  changed_.clear();
  for (auto& [id, selected] : budgets_) {
    selected = {};
    const BudgetSpec& spec = *store_[id].as<BudgetSpec>();
    by_selector_.insert(spec.ns, spec.selector, id);
    by_namespace_[spec.ns].push_back(id);
    changed_.insert(id);
  }
  for (ObjectId id = 0; id < store_.size(); ++id) count(store_[id], 1);
}

// The replicas of the pods' controllers. Zero if one of those has no scale, which stops the real controller too.
std::int64_t Budgets::expected_pods(const Selected& selected) const {
  std::map<ObjectId, std::int64_t> scales;
  for (const auto& [owner, pods] : selected.pods_by_owner) {
    const ObjectId top = top_workload(store_, owner);
    const auto* workload = store_[top].as<Workload>();
    if (workload != nullptr && (workload->type == Workload::Type::kDaemonSet || workload->type == Workload::Type::kJob))
      return 0;
    scales[top] = workload != nullptr ? workload->replicas : pods;
  }
  std::int64_t expected = 0;
  for (const auto& [owner, scale] : scales) expected += scale;
  return expected;
}

Budgets::Status Budgets::status_of(ObjectId budget) const {
  const BudgetSpec& spec = *store_[budget].as<BudgetSpec>();
  const Selected& selected = budgets_.at(budget);
  const bool counts_pods = spec.min_available && !spec.min_available->is_percent;
  const std::int64_t expected = counts_pods ? selected.pods : expected_pods(selected);
  const std::int64_t desired = spec.min_available
                                   ? spec.min_available->rounded_up(expected)
                                   : std::max<std::int64_t>(expected - spec.max_unavailable.rounded_up(expected), 0);
  return {desired, expected > 0 ? std::max<std::int64_t>(selected.healthy - desired, 0) : 0};
}

const BudgetSpec* Budgets::blocker_of(const Pod& pod) {
  if (!is_active(&pod) || pod.node_name.empty()) return nullptr;
  recount_if_stale();
  std::vector<ObjectId> selecting;
  for_each_selecting(pod, [&](ObjectId budget) { selecting.push_back(budget); });
  if (selecting.empty()) return nullptr;
  const ObjectId budget = std::ranges::min(selecting);
  const BudgetSpec* spec = store_[budget].as<BudgetSpec>();
  // The Eviction API refuses any pod that has several budgets.
  if (selecting.size() > 1) return spec;
  const Status status = status_of(budget);
  const bool is_met = status.desired_healthy > 0 && budgets_.at(budget).healthy >= status.desired_healthy;
  return status.allowed > 0 || (!pod.ready && (spec->always_evicts_unhealthy || is_met)) ? nullptr : spec;
}

void Budgets::update_statuses() {
  recount_if_stale();
  for (const ObjectId id : std::exchange(changed_, {})) {
    Record record = store_[id];
    DisruptionBudget budget = *object_as<DisruptionBudget>(&record.object);
    const auto allowed = static_cast<std::int32_t>(status_of(id).allowed);
    if (std::exchange(budget.disruptions_allowed, allowed) == allowed && budget.disrupted_pods.empty()) continue;
    budget.disrupted_pods.clear();
    record.object = std::make_shared<const DisruptionBudget>(std::move(budget));
    store_.set(id, std::move(record));
  }
}

}  // namespace berth::simulation
