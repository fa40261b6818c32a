#include "plugins/devices/allocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

namespace berth::devices {
namespace {

void add_distinct(std::vector<Requirement>& joined, const std::vector<Requirement>& more) {
  for (const Requirement& added : more) {
    const bool is_known = std::ranges::any_of(joined, [&](const Requirement& known) {
      return known.key == added.key && known.op == added.op && std::ranges::is_permutation(known.values, added.values);
    });
    if (!is_known) joined.push_back(added);
  }
}

std::optional<NodeSelector> nodes_for(const Supply& supply, std::span<const Pick> picks) {
  NodeSelectorTerm joined;
  for (const Pick& pick : picks) {
    const Offer& offer = supply.offers[pick.offer];
    const Reach& reach = offer.device->reach ? *offer.device->reach : offer.slice->reach;
    if (!reach.node_name.empty() || offer.device->binds_to_node) {
      NodeSelector local;
      local.terms.emplace_back().fields.push_back({"metadata.name", Operator::kIn, {supply.node->name}});
      return local;
    }
    if (!reach.selector) continue;
    add_distinct(joined.expressions, reach.selector->terms.front().expressions);
    add_distinct(joined.fields, reach.selector->terms.front().fields);
  }
  if (joined.expressions.empty() && joined.fields.empty()) return std::nullopt;
  return NodeSelector{{std::move(joined)}};
}

std::vector<NewAllocation::Config> config_for(const Need& need, const ClaimSpec& spec, std::span<const Pick> picks,
                                              bool shortens) {
  std::vector<NewAllocation::Config> all;
  const auto has_config = [&](const Pick& each) { return !need.choices[each.choice].device_class->config.empty(); };
  if (spec.config.empty() && std::ranges::none_of(picks, has_config)) return all;
  std::vector<const Pick*> chosen;  // The first pick of each request.
  std::vector<std::pair<const DeviceClass*, std::vector<std::string>>> classes;
  for (const Pick& pick : picks) {
    if (!chosen.empty() && chosen.back()->step == pick.step) continue;
    chosen.push_back(&pick);
    const Need::Choice& choice = need.choices[pick.choice];
    auto known =
        std::ranges::find_if(classes, [&](const auto& each) { return each.first == choice.device_class.get(); });
    if (known == classes.end()) known = classes.insert(known, {choice.device_class.get(), {}});
    known->second.push_back(choice.option->name);
  }
  for (auto& [device_class, requests] : classes) {
    if (shortens && requests.size() == chosen.size()) requests.clear();
    for (const std::string& opaque : device_class->config) all.push_back({true, requests, opaque});
  }
  for (const ClaimConfig& config : spec.config) {
    const std::size_t covered = std::ranges::count_if(chosen, [&](const Pick* pick) {
      return std::ranges::count(config.requests, need.steps[pick->step].request->name) != 0 ||
             std::ranges::count(config.requests, need.choices[pick->choice].option->name) != 0;
    });
    if (config.requests.empty() || (shortens && covered == chosen.size())) {
      all.push_back({false, {}, config.opaque});
    } else {
      all.insert(all.end(), shortens ? std::min<std::size_t>(covered, 1) : covered,
                 {false, config.requests, config.opaque});
    }
  }
  return all;
}

// A UUID that differs for every result of every version of a claim. It is derived and not drawn, so that a simulation
// gives the same each time.
std::string share_id(const ResourceClaim& claim, std::size_t result) {
  const std::string name =
      fmt::format("{} {} {} {} {}", claim.key(), claim.uid, claim.owner_uid, claim.resource_version, result);
  std::array<std::uint32_t, 4> words{};
  std::seed_seq(name.begin(), name.end()).generate(words.begin(), words.end());
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:04x}{:08x}", words[0], words[1] >> 16U, words[1] & 0xFFFU,
                     (words[2] >> 18U) | 0x8000U, words[2] & 0xFFFFU, words[3]);
}

Amounts consumed_of(const Device& device, const Option& option) {
  Amounts consumed;
  if (!device.capacities) return consumed;
  for (const Capacity& each : *device.capacities)
    consumed.push_back({each.name, each.consumed_by(option.capacity).value_or(each.value)});
  return consumed;
}

std::shared_ptr<NewAllocation> make_allocation(const Need& need, const ResourceClaim& claim, const Supply& supply,
                                               std::span<const Pick> picks) {
  auto made = std::make_shared<NewAllocation>();
  made->devices.reserve(picks.size());
  for (const Pick& pick : picks) {
    const Option& option = *need.choices[pick.choice].option;
    const Offer& offer = supply.offers[pick.offer];
    const Device& device = *offer.device;
    made->devices.push_back({option.name, offer.slice->driver, offer.slice->pool, device.name, option.admin_access,
                             std::nullopt, device.binding_conditions});
    if (device.is_shared)
      made->devices.back().share = {share_id(claim, made->devices.size()), consumed_of(device, option)};
    if (option.tolerations_json.empty()) continue;
    made->tolerations.resize(made->devices.size());
    made->tolerations.back() = option.tolerations_json;
  }
  made->nodes = nodes_for(supply, picks);
  return made;
}

}  // namespace

std::vector<Ptr<NewAllocation>> make_allocations(const Need& need, std::span<const Ptr<ResourceClaim>> claims,
                                                 const Supply& supply, std::span<const Pick> picks,
                                                 bool shortens_config) {
  std::vector<Ptr<NewAllocation>> allocations;
  for (std::size_t claim = 0; claim < claims.size(); ++claim) {
    const auto count = std::ranges::count(picks, claim, [&](const Pick& each) { return need.steps[each.step].claim; });
    std::shared_ptr<NewAllocation> made = make_allocation(need, *claims[claim], supply, picks.first(count));
    made->config = config_for(need, *claims[claim]->spec, picks.first(count), shortens_config);
    allocations.push_back(std::move(made));
    picks = picks.subspan(count);
  }
  return allocations;
}

}  // namespace berth::devices
