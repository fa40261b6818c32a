#include "framework/cluster/budget_index.h"

#include <algorithm>

namespace berth {

BudgetIndex::Ids BudgetIndex::covering(const ShapePtr& shape) {
  const auto in_namespace = by_namespace_.find(shape->ns);
  if (in_namespace == by_namespace_.end() || shape->labels.empty()) return {};
  Covered& covered = covered_[shape.get()];
  if (covered.coverage_revision == in_namespace->second.coverage_revision) return covered.ids;
  covered = {shape, in_namespace->second.coverage_revision};
  by_selector_.for_each_candidate(shape->ns, shape->labels, [&](BudgetId id) {
    const LabelSelector& selector = budgets_[id]->selector;
    if (!selector.matches_everything() && selector.matches(shape->labels)) covered.ids.push_back(id);
  });
  std::ranges::sort(covered.ids, {}, [&](BudgetId id) -> const std::string& { return budgets_[id]->name; });
  return covered.ids;
}

std::uint64_t BudgetIndex::coverage_revision(const std::string& ns) const {
  const auto found = by_namespace_.find(ns);
  return found != by_namespace_.end() ? found->second.coverage_revision : forgotten_revision_;
}

BudgetId BudgetIndex::new_id() {
  if (free_ids_.empty()) {
    budgets_.emplace_back();
    exhausted_.emplace_back();
    return static_cast<BudgetId>(budgets_.size() - 1);
  }
  const BudgetId id = free_ids_.back();
  free_ids_.pop_back();
  return id;
}

void BudgetIndex::object_changed(const Object* before, const Object* after) {
  if (const auto* ns = object_as<Namespace>(before); ns != nullptr && after == nullptr) forget_namespace(ns->name);
  const Ptr<DisruptionBudget> old = before != nullptr ? object_ptr<DisruptionBudget>(*before) : nullptr;
  const Ptr<DisruptionBudget> now = after != nullptr ? object_ptr<DisruptionBudget>(*after) : nullptr;
  if (!old && !now) return;
  const DisruptionBudget& either = now ? *now : *old;
  ++revision_;
  InNamespace& in_namespace = by_namespace_[either.ns];
  const BudgetId id = old ? in_namespace.by_name.at(either.name) : in_namespace.by_name[either.name] = new_id();
  if (!old || !now || old->selector != now->selector) {
    in_namespace.coverage_revision = ++coverage_revision_;
    if (old) by_selector_.erase(old->ns, old->selector, id);
    if (now) by_selector_.insert(now->ns, now->selector, id);
  }
  budgets_[id] = now;
  // Evicting a pod that is already counted as disrupted breaks nothing.
  exhausted_[id] = now && now->disruptions_allowed <= 0 && now->disrupted_pods.empty() ? 1 : 0;
  if (now) return;
  free_ids_.push_back(id);
  in_namespace.by_name.erase(either.name);
}

void BudgetIndex::forget_namespace(const std::string& ns) {
  const auto found = by_namespace_.find(ns);
  if (found == by_namespace_.end() || !found->second.by_name.empty()) return;
  forgotten_revision_ = std::max(forgotten_revision_, found->second.coverage_revision);
  by_namespace_.erase(found);
}

}  // namespace berth
