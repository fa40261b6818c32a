// What the Allocator works out before it searches.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "plugins/devices/allocator.h"

namespace berth::devices {
namespace {

// Cheap evaluations are free up to this sum for each device, because their results are kept.
constexpr std::uint64_t kFreeCostPerDevice = 1000;

// Gives equal keys equal numbers, from 1.
template <class Key>
class Numbering {
 public:
  std::uint32_t operator()(Key key) { return numbers_.try_emplace(std::move(key), numbers_.size() + 1).first->second; }

 private:
  absl::flat_hash_map<Key, std::uint32_t> numbers_;
};

}  // namespace

std::int64_t Allocator::count_of(std::size_t choice) const {
  const Option& option = *need_->choices[choice].option;
  return option.takes_all ? std::ssize(candidates_[choice].list) : option.count;
}

std::string Allocator::claim_name(const Need::Step& step) const {
  return options_.claim_keys.empty() ? "" : "claim " + options_.claim_keys[step.claim];
}

bool Allocator::fail(std::string error) {
  result_.outcome = Outcome::kError;
  if (!options_.claim_keys.empty()) result_.error = std::move(error);
  return false;
}

bool Allocator::fail_on(const Need::Step& step, std::size_t choice, const Offer& offer) {
  if (options_.claim_keys.empty()) return fail("");
  const Need::Choice& failed = need_->choices[choice];
  const std::size_t class_selectors = failed.device_class->selectors.size();
  for (std::size_t i = 0; i < failed.selectors.size(); ++i) {
    if (failed.selectors[i]->known(*offer.description) != Match::kError) continue;
    return fail((i < class_selectors ? "class " + failed.device_class->name : claim_name(step)) + ": selector #" +
                std::to_string(i < class_selectors ? i : i - class_selectors) + ": " +
                failed.selectors[i]->error_for(*offer.description));
  }
  return fail("pool " + offer.slice->pool + " is invalid: duplicate device name " + *offer.duplicate);
}

// Leaves the result unknown if it costs more than the search may still spend.
void Allocator::evaluate(Selector& selector, const Description& description) {
  const bool may_be_costly = result_.selector_cost < options_.max_selector_cost;
  const bool may_be_free = selector.is_compiled() && selector.worst_cost() <= kCheapCost && free_cost_ >= kCheapCost;
  if (!may_be_costly && !may_be_free) return;
  result_.selector_cost += static_cast<std::int64_t>(selector.compile());
  // Even a constant takes time to look at.
  const std::uint64_t cost =
      std::max<std::uint64_t>(selector.evaluate(description, may_be_costly ? cel::kMaxCost : kCheapCost), 1);
  if (cost <= std::min(kCheapCost, free_cost_)) {
    free_cost_ -= cost;
  } else {
    result_.selector_cost += static_cast<std::int64_t>(cost);
  }
}

// kUnknown if a selector costs more than the search may still spend.
Match Allocator::match(const Need::Choice& choice, const Description& description) {
  for (const std::shared_ptr<Selector>& selector : choice.selectors) {
    if (selector->recall(description) == Match::kUnknown) evaluate(*selector, description);
    if (const Match found = selector->known(description); found != Match::kYes) return found;
  }
  return Match::kYes;
}

bool Allocator::list_candidates(std::size_t choice) {
  const Need::Choice& wanted = need_->choices[choice];
  const Option& option = *wanted.option;
  Candidates& found = candidates_[choice];
  SearchResult::Tally& tally = result_.tallies[choice];
  // Nothing is known of the devices of an unreadable slice, so they may be like any others of their driver.
  const auto has_matching_sibling = [&](const Offer& offer) {
    return std::ranges::any_of(supply_->offers, [&](const Offer& other) {
      return other.slice->driver == offer.slice->driver && match(wanted, *other.description) == Match::kYes;
    });
  };
  for (std::uint32_t i = 0; i < supply_->offers.size(); ++i) {
    const Offer& offer = supply_->offers[i];
    const LeftOut left_out = offer.device->left_out;
    const Match matched = match(wanted, *offer.description);
    if (matched == Match::kUnknown) return false;
    if (matched == Match::kNo && (left_out != LeftOut::kUnreadable || !has_matching_sibling(offer))) continue;
    const bool is_free = left_out == LeftOut::kNo && (option.admin_access || !offer.is_taken);
    const bool is_fault = left_out == LeftOut::kNo && (matched == Match::kError || offer.duplicate != nullptr);
    std::optional<Shortage> lack = is_fault ? std::nullopt : lack_of_capacity(choice, i);
    // A request for all devices leaves out those that lack the capacity, but fails on those that lack counters.
    const bool is_listed = !lack || !option.takes_all;
    if (!lack && is_free) lack = lack_of_counters(i);
    const bool is_usable = is_free && !is_fault && !lack && supply_->is_tolerated(option, offer);
    if (is_free && !tally.shortage) tally.shortage = lack;
    ++tally.matching;
    tally.usable += is_usable ? 1 : 0;
    if (tally.left_out == LeftOut::kNo) tally.left_out = left_out;
    if (!is_listed || (!option.takes_all && !is_usable && !(is_fault && is_free))) continue;
    found.list.push_back({i, is_usable, is_fault});
    found.has_fault |= is_fault;
  }
  may_fail_ |= found.has_fault || (option.takes_all && !wanted.constraints.empty());
  return true;
}

// "All" is known only if every pool on the node is whole, and every selector has an answer.
bool Allocator::check_all_devices(const Need::Step& step, std::size_t choice) {
  const ResourceSlice* pool = supply_->faults.first;
  for (const Candidate& each : candidates_[choice].list) {
    const Offer& offer = supply_->offers[each.offer];
    if (pool != nullptr && std::tie(offer.slice->driver, offer.slice->pool) >= std::tie(pool->driver, pool->pool))
      break;
    if (each.is_fault) return fail_on(step, choice, offer);
  }
  return pool == nullptr || fail(claim_name(step) + ", request " + need_->choices[choice].option->name +
                                 ": asks for all devices, but resource pool " + pool->driver + "/" + pool->pool +
                                 " is currently " + (supply_->faults.is_incomplete ? "being updated" : "invalid"));
}

// False if the outcome is settled without a search.
bool Allocator::prepare() {
  may_fail_ = false;
  twins_.clear();
  users_.assign(supply_->offers.size(), 0);
  if (drawn_.size() < supply_->counters) drawn_.resize(supply_->counters);
  free_cost_ = kFreeCostPerDevice * supply_->offers.size();
  result_.tallies.assign(need_->choices.size(), {});
  if (candidates_.size() < need_->choices.size()) candidates_.resize(need_->choices.size());
  __int128 claim_size = 0;
  bool is_hopeless = false;
  for (const Need::Step& step : need_->steps) {
    std::int64_t fewest = is_void(step) ? 0 : std::numeric_limits<std::int64_t>::max();
    bool has_enough = is_void(step);
    for (std::size_t choice = step.first_choice; choice < step.end_choice; ++choice) {
      candidates_[choice].list.clear();
      candidates_[choice].has_fault = false;
      if (is_void(step)) continue;
      if (!list_candidates(choice)) {
        result_.outcome = Outcome::kUnevaluated;
        return false;
      }
      if (need_->choices[choice].option->takes_all && !check_all_devices(step, choice)) return false;
      fewest = std::min(fewest, count_of(choice));
      has_enough |= static_cast<std::int64_t>(result_.tallies[choice].usable) >= count_of(choice);
    }
    is_hopeless |= !has_enough;
    claim_size += fewest;
    if (step.request != &need_->claims[step.claim]->requests.back()) continue;
    if (claim_size > static_cast<__int128>(kMaxDevicesPerClaim)) {
      const auto shown =
          static_cast<std::int64_t>(std::min<__int128>(claim_size, std::numeric_limits<std::int64_t>::max()));
      return fail(claim_name(step) + ": number of requested devices " + std::to_string(shown) +
                  " exceeds the claim limit of " + std::to_string(kMaxDevicesPerClaim));
    }
    claim_size = 0;
  }
  if (is_hopeless && !may_fail_) return false;
  number_attributes();
  return true;
}

void Allocator::number_attributes() {
  attributes_.resize(need_->constraints.size());
  for (std::size_t i = 0; i < attributes_.size(); ++i) {
    const std::string& name = need_->constraints[i]->attribute;
    Numbering<std::string> number;
    attributes_[i].clear();
    for (const Offer& offer : supply_->offers) {
      const Description& device = *offer.description;
      attributes_[i].push_back(device.attribute(name) != nullptr ? number(device.attribute_key(name)) : 0);
    }
  }
}

// Two devices are twins if they are candidates for the same choices, with the same values for those choices'
// constraints, and have and consume the same amounts. Swapping twins turns any solution into another.
void Allocator::find_twins() {
  twins_.assign(supply_->offers.size(), 0);
  Numbering<std::array<std::size_t, 3>> number;
  std::size_t round = 2;
  for (std::size_t i = 0; i < twins_.size(); ++i) {
    const Offer& offer = supply_->offers[i];
    const auto address = [](const auto& list) { return reinterpret_cast<std::uintptr_t>(list.get()); };
    if (offer.device->is_shared)
      twins_[i] = number({0, address(offer.device->capacities), offer.occupancy->has_shares() ? i + 1 : 0});
    if (offer.device->consumes)
      twins_[i] = number({2, number({1, twins_[i], offer.first_counter}), address(offer.device->consumes)});
  }
  for (std::size_t choice = 0; choice < need_->choices.size(); ++choice) {
    const auto refine = [&](const auto& trait_of) {
      ++round;
      for (const Candidate& each : candidates_[choice].list)
        twins_[each.offer] = number({round, twins_[each.offer], trait_of(each)});
    };
    refine([](const Candidate& each) -> std::size_t { return each.is_fault ? 2 : each.is_usable ? 1 : 0; });
    // Whether a request for all devices ends in a broken constraint, which is an error, depends on their order.
    if (need_->choices[choice].option->takes_all && !need_->choices[choice].constraints.empty())
      refine([](const Candidate& each) -> std::size_t { return each.offer; });
    for (const std::size_t constraint : need_->choices[choice].constraints)
      refine([&](const Candidate& each) -> std::size_t { return attributes_[constraint][each.offer]; });
  }
}

}  // namespace berth::devices
