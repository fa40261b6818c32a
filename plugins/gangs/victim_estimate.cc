#include "plugins/gangs/victim_estimate.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <limits>

namespace berth::gangs {

VictimEstimator::VictimEstimator(Cluster& cluster, const Profile& profile, const Pod& pod, const Resources& needs)
    : cluster_(cluster),
      room_(cluster.index<Room>()),
      budgets_(cluster.index<BudgetIndex>()),
      needs_(needs),
      pricer_(cluster, profile, &pod, [&pod, &profile, is_claimable = profile.claimable_by(pod)](const Pod& other) {
        return profile.outranks(pod, other) || (is_claimable && is_claimable(other));
      }) {}

void VictimEstimator::add_options(const NodeInfo& node, std::int64_t most_pods, std::vector<Option>& options) const {
  struct Supply {
    std::string_view resource;
    std::int64_t need = 0;
    std::int64_t free = 0;
  };
  absl::InlinedVector<Supply, 4> supplies;
  needs_.for_each([&](std::string_view name, std::int64_t need) {
    supplies.push_back({name, need, room_.stock(node, name).free});
  });
  const auto fitting = [&] {
    std::int64_t pods = std::numeric_limits<std::int32_t>::max();
    for (const Supply& each : supplies) pods = std::min(pods, each.free / each.need);
    return pods;
  };
  std::vector<const Pod*> pods;
  pods.reserve(node.pods.size());
  std::ranges::copy_if(node.pods, std::back_inserter(pods), [&](const Pod* pod) { return pricer_.may_take(*pod); });
  order_for_reprieve(budgets_, pods);
  std::vector<const Pod*> chosen;
  for (std::int64_t fit = fitting(); !pods.empty() && most_pods > 0; pods.pop_back()) {
    const Resources taken = room_.taken_by(*pods.back());
    const auto is_eased = [&](const Supply& each) {
      return each.free / each.need == fit && taken.get(each.resource) > 0;
    };
    if (std::ranges::none_of(supplies, is_eased)) continue;
    chosen.push_back(pods.back());
    for (Supply& each : supplies) each.free += taken.get(each.resource);
    if (fitting() == fit) continue;
    std::optional<PricedVictims> victims = pricer_.price(std::exchange(chosen, {}));
    if (!victims) return;
    options.push_back({std::move(*victims), fitting() - fit});
    most_pods -= options.back().gain;
    fit = fitting();
  }
}

std::optional<Harm> VictimEstimator::harm_of_room_for(std::int64_t pods, std::span<const NodeId> nodes) const {
  std::vector<Option> options;
  options.reserve(nodes.size());
  for (const NodeId id : nodes) add_options(cluster_.node(id), pods, options);
  std::ranges::stable_sort(options, [](const Option& a, const Option& b) { return a.victims.harm < b.victims.harm; });
  std::vector<const Pod*> chosen;
  for (auto each = options.begin(); each != options.end() && pods > 0; ++each) {
    chosen.insert(chosen.end(), each->victims.pods.begin(),
                  each->victims.pods.begin() + std::ptrdiff_t(each->victims.chosen));
    pods -= each->gain;
  }
  const std::optional<PricedVictims> victims = pods <= 0 ? pricer_.price(std::move(chosen)) : std::nullopt;
  return victims ? std::optional(victims->harm) : std::nullopt;
}

}  // namespace berth::gangs
