// How the Allocator keeps within counters and capacities.
#include <algorithm>

#include "plugins/devices/allocator.h"

namespace berth::devices {

std::optional<Shortage> Allocator::lack_of_capacity(std::size_t choice, std::size_t offer) const {
  const Offer& offered = supply_->offers[offer];
  const Amounts& requests = need_->choices[choice].option->capacity;
  if (requests.empty() && !offered.device->is_shared) return std::nullopt;
  static const Capacities none;
  const Capacities& capacities = offered.device->capacities ? *offered.device->capacities : none;
  for (const auto& [name, amount] : requests) {
    if (std::ranges::count(capacities, name, &Capacity::name) == 0)
      return Shortage{Shortage::Of::kCapacityName, offer, &name};
  }
  for (const Capacity& capacity : capacities) {
    const std::optional<Amount> wanted = capacity.consumed_by(requests);
    if (!wanted) return Shortage{Shortage::Of::kPolicy, offer, &capacity.name, *find_amount(requests, capacity.name)};
    Amount left = capacity.value;
    if (offered.device->is_shared) {
      left.nanos -= offered.occupancy->consumed(capacity.name);
      for (std::size_t i = 0; users_[offer] != 0 && i < result_.picks.size(); ++i) {
        const Pick& each = result_.picks[i];
        if (each.offer == offer)
          left.nanos -= capacity.consumed_by(need_->choices[each.choice].option->capacity).value_or(Amount()).nanos;
      }
    }
    if (wanted->nanos > left.nanos) return Shortage{Shortage::Of::kCapacity, offer, &capacity.name, *wanted, left};
  }
  return std::nullopt;
}

// A shared device draws on its counters once, with its first share.
bool Allocator::draws(std::size_t offer) const {
  const Offer& offered = supply_->offers[offer];
  return offered.device->consumes &&
         (!offered.device->is_shared || (users_[offer] == 0 && !offered.occupancy->has_shares()));
}

std::optional<Shortage> Allocator::lack_of_counters(std::size_t offer) const {
  if (!draws(offer)) return std::nullopt;
  const Offer& offered = supply_->offers[offer];
  const PoolCounters& counters = *offered.counters;
  for (const auto& [amount, counter] : counters.table().draws_of(*offered.device)) {
    const Nanos left = counters.left(counter) - drawn_[offered.first_counter + counter];
    if (amount <= left) continue;
    const auto& [set, total] = counters.table().counters()[counter];
    const bool is_binary = total->amount.is_binary;
    return Shortage{Shortage::Of::kCounter, offer, &total->name, {amount, is_binary}, {left, is_binary}, set};
  }
  if (counters.is_overdrawn()) return Shortage{Shortage::Of::kOverdrawnPool, offer};
  return offered.has_lost_device ? std::optional(Shortage{Shortage::Of::kLostDevice, offer}) : std::nullopt;
}

// For a candidate that fits by itself: whether it does beside the picks so far.
bool Allocator::has_amounts(std::size_t choice, std::size_t offer) {
  std::optional<Shortage> lack = users_[offer] != 0 ? lack_of_capacity(choice, offer) : std::nullopt;
  if (!lack && !result_.picks.empty()) lack = lack_of_counters(offer);
  if (lack && !result_.shortage) result_.shortage = lack;
  return !lack;
}

void Allocator::draw(std::size_t offer, int sign) {
  if (!draws(offer)) return;
  const Offer& offered = supply_->offers[offer];
  for (const auto& [amount, counter] : offered.counters->table().draws_of(*offered.device))
    drawn_[offered.first_counter + counter] += sign * amount;
}

// Whether `wanted` of the choice's candidates, from this one on, could each be the next pick.
bool Allocator::has_enough_left(std::size_t step, std::size_t choice, std::size_t from, std::int64_t wanted) {
  const std::vector<Candidate>& list = candidates_[choice].list;
  for (std::size_t i = from; i < list.size() && wanted > 0 && spend_step(); ++i) {
    const bool is_open = need_->choices[choice].option->admin_access || !is_in_use(step, choice, list[i].offer);
    wanted -= is_open && has_amounts(choice, list[i].offer) ? 1 : 0;
  }
  return wanted <= 0;
}

// A pick can rule out many other devices through their counters, which the search would find only one by one.
bool Allocator::can_go_on(std::size_t step, std::size_t choice, std::size_t from, std::int64_t wanted) {
  if (!has_enough_left(step, choice, from, wanted)) return false;
  for (std::size_t later = step + 1; later < need_->steps.size(); ++later) {
    const Need::Step& request = need_->steps[later];
    bool can_be_met = is_void(request);
    for (std::size_t each = request.first_choice; each < request.end_choice && !can_be_met; ++each)
      can_be_met = has_enough_left(later, each, 0, count_of(each));
    if (!can_be_met) return false;
  }
  return true;
}

}  // namespace berth::devices
