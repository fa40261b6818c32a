#include "plugins/devices/allocator.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

namespace berth::devices {
namespace {

constexpr std::int64_t kStepsBeforeLookingAhead = 300;

}  // namespace

const SearchResult& Allocator::search(const Need& need, const Supply& supply, const SearchOptions& options) {
  need_ = &need;
  supply_ = &supply;
  options_ = options;
  result_.outcome = Outcome::kNotFound;
  result_.picks.clear();
  result_.error.clear();
  result_.steps = 0;
  result_.selector_cost = 0;
  result_.most_picked = 0;
  result_.shortage.reset();
  looks_ahead_ = false;
  if (!prepare()) return result_;
  const std::int64_t first_try = may_fail_ ? options.max_steps : kStepsBeforeLookingAhead;
  if (solve_from(0, first_try) || may_fail_ || result_.outcome != Outcome::kOutOfSteps) return result_;
  looks_ahead_ = supply.counters != 0;
  // If the last requests cannot be met even by themselves, there is no need to try every way to meet the first.
  for (std::size_t step = need.steps.size(); step-- > 0 && solve_from(step, options.max_steps);) {
  }
  return result_;
}

bool Allocator::solve_from(std::size_t step, std::int64_t max_steps) {
  step_limit_ = std::min(max_steps, options_.max_steps);
  result_.outcome = Outcome::kNotFound;
  result_.picks.clear();
  claim_sizes_.assign(need_->claims.size(), 0);
  constrained_.resize(need_->constraints.size());
  for (std::vector<std::uint32_t>& each : constrained_) each.clear();
  if (satisfy(step)) result_.outcome = Outcome::kFound;
  for (auto each = result_.picks.rbegin(); each != result_.picks.rend(); ++each) {
    --users_[each->offer];
    draw(each->offer, -1);
  }
  return result_.outcome == Outcome::kFound;
}

bool Allocator::spend_step() {
  if (++result_.steps > step_limit_) result_.outcome = Outcome::kOutOfSteps;
  return !is_stopped();
}

// Meets this request and all after it. On failure, the picks are as they were.
bool Allocator::satisfy(std::size_t step) {
  while (step < need_->steps.size() && is_void(need_->steps[step])) ++step;
  if (step == need_->steps.size()) return true;
  const Need::Step& request = need_->steps[step];
  for (std::size_t choice = request.first_choice; choice < request.end_choice && spend_step(); ++choice) {
    const std::int64_t count = count_of(choice);
    if (count == 0 || count > static_cast<std::int64_t>(kMaxDevicesPerClaim) - claim_sizes_[request.claim]) continue;
    if (need_->choices[choice].option->takes_all ? take_all(step, choice) : take_some(step, choice, 0, count))
      return true;
  }
  return false;
}

bool Allocator::take_some(std::size_t step, std::size_t choice, std::size_t from, std::int64_t wanted) {
  if (wanted == 0) return satisfy(step + 1);
  if (looks_ahead_ && !can_go_on(step, choice, from, wanted)) return false;
  const auto& [list, has_fault] = candidates_[choice];
  absl::InlinedVector<std::uint32_t, 8> failed_twins;
  // kube-scheduler goes on to the end of the list even when too few are left, and so meets any fault.
  const std::size_t needed_after = has_fault ? 0 : wanted - 1;
  for (std::size_t i = from; i + needed_after < list.size() && spend_step(); ++i) {
    const std::uint32_t offer = list[i].offer;
    if (list[i].is_fault && (need_->choices[choice].option->admin_access || !is_in_use(step, choice, offer)))
      return fail_on(need_->steps[step], choice, supply_->offers[offer]);
    if (is_in_use(step, choice, offer) || !meets_constraints(choice, offer)) continue;
    if (!failed_twins.empty() && users_[offer] == 0 && std::ranges::count(failed_twins, twins_[offer]) != 0) continue;
    if (!has_amounts(choice, offer)) continue;
    pick({step, choice, offer});
    if (take_some(step, choice, i + 1, wanted - 1)) return true;
    unpick();
    if (twins_.empty()) find_twins();
    if (users_[offer] == 0) failed_twins.push_back(twins_[offer]);
  }
  return false;
}

bool Allocator::take_all(std::size_t step, std::size_t choice) {
  const std::size_t picked_before = result_.picks.size();
  const bool has_all = std::ranges::all_of(candidates_[choice].list, [&](const Candidate& each) {
    if (!spend_step() || !each.is_usable || is_in_use(step, choice, each.offer) || !has_amounts(choice, each.offer))
      return false;
    if (!meets_constraints(choice, each.offer)) {
      const Offer& offer = supply_->offers[each.offer];
      return fail(claim_name(need_->steps[step]) + ", request " + need_->choices[choice].option->name +
                  ": cannot add device " + offer.id() + " because a claim constraint would not be satisfied");
    }
    pick({step, choice, each.offer});
    return true;
  });
  if (has_all && satisfy(step + 1)) return true;
  while (result_.picks.size() > picked_before) unpick();
  return false;
}

// Admin access may share a device with another claim, but never repeats one within its own.
bool Allocator::is_in_use(std::size_t step, std::size_t choice, std::size_t offer) const {
  if (users_[offer] == 0 || supply_->offers[offer].device->is_shared) return false;
  if (!need_->choices[choice].option->admin_access) return true;
  const auto own = std::span(result_.picks).last(claim_sizes_[need_->steps[step].claim]);
  return std::ranges::count(own, offer, &Pick::offer) != 0;
}

bool Allocator::meets_constraints(std::size_t choice, std::size_t offer) const {
  return std::ranges::all_of(need_->choices[choice].constraints, [&](std::size_t constraint) {
    if (options_.ignores_constraints || options_.ignored_constraint == constraint) return true;
    const std::uint32_t value = attributes_[constraint][offer];
    const std::vector<std::uint32_t>& others = constrained_[constraint];
    if (value == 0 || others.empty()) return value != 0;
    return need_->constraints[constraint]->distinct ? std::ranges::count(others, value) == 0 : others.front() == value;
  });
}

void Allocator::pick(const Pick& pick) {
  result_.picks.push_back(pick);
  result_.most_picked = std::max(result_.most_picked, result_.picks.size());
  draw(pick.offer, 1);
  ++users_[pick.offer];
  ++claim_sizes_[need_->steps[pick.step].claim];
  for (const std::size_t constraint : need_->choices[pick.choice].constraints)
    constrained_[constraint].push_back(attributes_[constraint][pick.offer]);
}

void Allocator::unpick() {
  const Pick last = result_.picks.back();
  result_.picks.pop_back();
  --users_[last.offer];
  draw(last.offer, -1);
  --claim_sizes_[need_->steps[last.step].claim];
  for (const std::size_t constraint : need_->choices[last.choice].constraints) constrained_[constraint].pop_back();
}

}  // namespace berth::devices
