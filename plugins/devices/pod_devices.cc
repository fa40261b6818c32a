#include "plugins/devices/pod_devices.h"

#include <algorithm>

namespace berth::devices {
namespace {

bool suits(const Need& need, const Description& device) {
  const auto accepts = [&](const std::shared_ptr<Selector>& selector) {
    selector->evaluate(device, kCheapCost);
    return selector->known(device) == Match::kYes;
  };
  return std::ranges::any_of(need.choices,
                             [&](const Need::Choice& each) { return std::ranges::all_of(each.selectors, accepts); });
}

void sort_to_spare(Supply& supply, std::span<const std::shared_ptr<Feasibility>> needs) {
  supply.sort_by_draw();
  std::ranges::stable_sort(supply.offers, {}, [&](const Offer& offer) {
    return std::ranges::count_if(needs, [&](const auto& each) { return suits(each->need(), *offer.description); });
  });
}

}  // namespace

std::vector<std::string> PodDevices::keys() const {
  std::vector<std::string> found;
  found.reserve(unallocated.size());
  for (const Ptr<ResourceClaim>& claim : unallocated) found.push_back(claim->key());
  return found;
}

std::optional<std::vector<PodDevices::Claim>> PodDevices::allocate_on(
    const NodeInfo& node, std::span<const std::shared_ptr<Feasibility>> spared) const {
  std::vector<Claim> allocated = claims;
  if (!feasibility) return allocated;
  const SearchResult* result = nullptr;
  const auto finds_in = [&](const Supply& offered) {
    result = &feasibility->search(offered, {});
    return result->outcome == SearchResult::Outcome::kFound;
  };
  Supply reordered;
  const std::vector<const Device*> first = preferred ? preferred(node) : std::vector<const Device*>();
  if (!spared.empty() || !first.empty() || spares_other_nodes) {
    reordered = feasibility->whole_supply_on(node);
    std::ranges::stable_sort(reordered.offers, {},
                             [&](const Offer& each) { return std::ranges::find(first, each.device); });
    if (!spared.empty()) sort_to_spare(reordered, spared);
    if (spares_other_nodes)
      std::ranges::stable_partition(reordered.offers,
                                    [](const Offer& each) { return !each.slice->reach.node_name.empty(); });
  }
  // In another order, the search may reach its limit or a faulty device.
  const bool takes_preferred = !reordered.offers.empty() && finds_in(reordered);
  const Supply& supply = takes_preferred ? reordered : feasibility->supply_on(node);
  if (!takes_preferred && !finds_in(supply)) return std::nullopt;
  const std::vector<Ptr<NewAllocation>> made =
      make_allocations(feasibility->need(), unallocated, supply, result->picks, shortens_config);
  auto next = made.begin();
  for (Claim& claim : allocated) {
    if (!claim.allocation) claim.allocation = claim.made = *next++;
  }
  std::erase_if(allocated,
                [](const Claim& each) { return !each.object->is_stored && each.allocation->devices.empty(); });
  return allocated;
}

bool PodDevices::is_available_on(const Node& node) const {
  return std::ranges::all_of(claims, [&](const Claim& each) { return each.is_available_on(node); });
}

}  // namespace berth::devices
