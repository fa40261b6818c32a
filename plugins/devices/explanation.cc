#include "plugins/devices/explanation.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "framework/json/json_text.h"

namespace berth::devices {
namespace {

double shortfall(std::int64_t got, std::int64_t wanted) {
  return 1 - static_cast<double>(got) / static_cast<double>(std::max<std::int64_t>(wanted, 1));
}

std::string devices_text(std::int64_t count) { return fmt::format("{} device{}", count, count == 1 ? "" : "s"); }

std::int64_t wanted_by(const Option& option, const SearchResult::Tally& tally) {
  return option.takes_all ? std::max<std::int64_t>(static_cast<std::int64_t>(tally.matching), 1) : option.count;
}

std::string shortage_text(const Shortage& lack, const Supply& supply) {
  const Offer& offer = supply.offers[lack.offer];
  const std::string& device = offer.device->name;
  const std::string amounts = fmt::format("{} wanted, {} left", lack.wanted.text(), lack.left.text());
  switch (lack.of) {
    case Shortage::Of::kCapacityName:
      return fmt::format("{} has no capacity {}", device, *lack.name);
    case Shortage::Of::kPolicy:
      return fmt::format("the requestPolicy of {} allows no share of {} {}", device, lack.wanted.text(), *lack.name);
    case Shortage::Of::kCapacity:
      return fmt::format("{} is short of capacity {} ({})", device, *lack.name, amounts);
    case Shortage::Of::kCounter:
      return fmt::format("{} is short of counter {} of set {} ({})", device, *lack.name, *lack.counter_set, amounts);
    case Shortage::Of::kOverdrawnPool:
      return fmt::format("a counter of pool {} is overdrawn already", offer.slice->pool);
    default:
      return fmt::format("pool {} no longer lists a device that is allocated, so its counters are unknown",
                         offer.slice->pool);
  }
}

// For a request that cannot be met even by itself: its option that comes nearest.
std::optional<Obstacle> lack_of_devices(const PodDevices& devices, const Need::Step& step, const Supply& supply,
                                        const SearchResult& result) {
  std::optional<Obstacle> nearest;
  for (std::size_t choice = step.first_choice; choice < step.end_choice; ++choice) {
    const Option& option = *devices.feasibility->need().choices[choice].option;
    const SearchResult::Tally& tally = result.tallies[choice];
    const auto usable = static_cast<std::int64_t>(tally.usable);
    if (usable >= wanted_by(option, tally)) return std::nullopt;
    const double distance = shortfall(usable, wanted_by(option, tally));
    if (nearest && nearest->distance <= distance) continue;
    const std::string subject = fmt::format("request {} of claim {}", option.name, devices.keys()[step.claim]);
    std::string fact = fmt::format("{} needs {} of class {}: {} match, {} of them usable", subject,
                                   option.takes_all ? "all devices" : devices_text(option.count), option.class_name,
                                   tally.matching, usable);
    if (tally.left_out != LeftOut::kNo) fact += fmt::format("; some {}", describe(tally.left_out));
    if (tally.shortage) fact += "; " + shortage_text(*tally.shortage, supply);
    const bool would_do = static_cast<std::int64_t>(tally.matching) >= wanted_by(option, tally) &&
                          (!tally.shortage || tally.shortage->of > Shortage::Of::kPolicy);
    nearest = {std::move(fact), (would_do ? "free the devices that match " : "relax ") + subject, distance};
  }
  return nearest;
}

// The requests can be met one by one, but not together.
Obstacle conflict_among_requests(const PodDevices& devices, const Supply& supply, const SearchResult& failed) {
  const auto most_picked = static_cast<std::int64_t>(failed.most_picked);
  Feasibility& feasibility = *devices.feasibility;
  const auto picks_with = [&](const SearchOptions& options) {
    const SearchResult& result = feasibility.search(supply, options);
    return result.outcome == SearchResult::Outcome::kFound ? std::ssize(result.picks) : 0;
  };
  const std::int64_t wanted = picks_with({.ignores_constraints = true});
  if (wanted == 0)
    return {"the requests compete for the same devices: at most " + devices_text(most_picked) + " can be given" +
                (failed.shortage ? "; " + shortage_text(*failed.shortage, supply) : ""),
            "ask for fewer devices", 0.5};
  const std::string nearness = fmt::format("at most {} of {} can be given", most_picked, devices_text(wanted));
  std::size_t place = 0;
  for (std::size_t claim = 0; claim < devices.unallocated.size(); ++claim) {
    for (const Constraint& constraint : devices.unallocated[claim]->spec->constraints) {
      if (picks_with({.ignored_constraint = place++}) == 0) continue;
      const std::string subject =
          fmt::format("constraint {} {} of claim {}", constraint.distinct ? "distinctAttribute" : "matchAttribute",
                      constraint.attribute, devices.keys()[claim]);
      return {fmt::format("{} cannot be met: {}", subject, nearness), "drop " + subject,
              shortfall(most_picked, wanted)};
    }
  }
  return {"several of the claims' constraints cannot be met: " + nearness, "drop the claims' constraints",
          shortfall(most_picked, wanted)};
}

}  // namespace

std::vector<Obstacle> device_obstacles(const PodDevices& devices, const NodeInfo& node) {
  std::vector<Obstacle> obstacles;
  for (const PodDevices::Claim& claim : devices.claims) {
    if (claim.is_available_on(*node.node)) continue;
    obstacles.push_back(
        {"claim " + claim.object->key() + " has devices " +
         (claim.has_failed ? "whose binding conditions have failed or timed out" : "that this node does not reach")});
  }
  if (!devices.feasibility || !devices.feasibility->search_on(node).is_refusal()) return obstacles;
  const Supply supply = devices.feasibility->whole_supply_on(node);
  if (const PoolFaults& faults = supply.faults; faults.skipped != nullptr) {
    const std::string pool = faults.skipped->driver + '/' + faults.skipped->pool;
    obstacles.push_back(
        {"pool " + pool + " is invalid: " +
             (faults.counter_fault != nullptr ? *faults.counter_fault : "duplicate device name " + *faults.duplicate),
         "mend the ResourceSlices of driver " + faults.skipped->driver});
  }
  const SearchResult result = devices.feasibility->search(supply, {});
  const std::size_t before = obstacles.size();
  for (const Need::Step& step : devices.feasibility->need().steps) {
    if (step.request->is_void_on(*node.node)) continue;
    if (std::optional<Obstacle> lack = lack_of_devices(devices, step, supply, result))
      obstacles.push_back(std::move(*lack));
  }
  if (obstacles.size() == before) obstacles.push_back(conflict_among_requests(devices, supply, result));
  return obstacles;
}

void add_device_remarks(const PodDevices& devices, const NodeInfo& node, Remarks& remarks) {
  const auto claims = devices.allocate_on(node);
  if (!claims || claims->empty()) return;
  Remarks::Table table{"Devices", {"CLAIM", "REQUEST", "DRIVER", "POOL", "DEVICE"}};
  nlohmann::json names;
  nlohmann::json consumed;
  bool has_shares = false;
  for (const PodDevices::Claim& claim : *claims) {
    const std::string& name = claim.object->name;
    names[name] = consumed[name] = nlohmann::json::array();
    for (const AllocatedDevice& each : claim.allocation->devices) {
      std::string share;
      nlohmann::json amounts;
      for (const auto& [capacity, amount] : each.share ? each.share->consumed : Amounts()) {
        share += (share.empty() ? "" : " ") + capacity + '=' + amount.text();
        amounts[capacity] = amount.text();
      }
      has_shares |= each.share.has_value();
      table.rows.push_back(
          {name, each.request, each.driver, each.pool, each.device + (share.empty() ? "" : " (" + share + ")")});
      names[name].push_back(std::vector{each.request, each.driver, each.pool, each.device});
      consumed[name].push_back(std::move(amounts));
    }
  }
  remarks.tables.push_back(std::move(table));
  remarks.details.emplace_back("devices", json_text(names));
  if (has_shares) remarks.details.emplace_back("consumedCapacity", json_text(consumed));
}

}  // namespace berth::devices
