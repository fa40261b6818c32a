#include "plugins/devices/explanation.h"

#include <fmt/core.h>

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

// For a request that cannot be met even by itself: its option that comes nearest.
std::optional<Obstacle> lack_of_devices(const PodDevices& devices, const Need::Step& step, const SearchResult& result) {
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
    const bool would_do = static_cast<std::int64_t>(tally.matching) >= wanted_by(option, tally);
    nearest = {std::move(fact), (would_do ? "free the devices that match " : "relax ") + subject, distance};
  }
  return nearest;
}

// The requests can be met one by one, but not together.
Obstacle conflict_among_requests(const PodDevices& devices, const Supply& supply, std::int64_t most_picked) {
  Feasibility& feasibility = *devices.feasibility;
  const auto picks_with = [&](const SearchOptions& options) {
    const SearchResult& result = feasibility.search(supply, options);
    return result.outcome == SearchResult::Outcome::kFound ? std::ssize(result.picks) : 0;
  };
  const std::int64_t wanted = picks_with({.ignores_constraints = true});
  if (wanted == 0)
    return {"the requests compete for the same devices: at most " + devices_text(most_picked) + " can be given",
            "ask for fewer devices", 0.5};
  const std::string nearness = fmt::format("at most {} of {} can be given", most_picked, devices_text(wanted));
  std::size_t place = 0;
  for (std::size_t claim = 0; claim < devices.specs.size(); ++claim) {
    for (const Constraint& constraint : devices.specs[claim]->constraints) {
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
    if (claim.allocation && !claim.allocation->is_available_on(*node.node))
      obstacles.push_back({"claim " + claim.object->key() + " has devices that this node does not reach"});
  }
  if (!devices.feasibility || devices.feasibility->on(node).kind != NodeFit::Kind::kDoesNotFit) return obstacles;
  const Supply& supply = devices.feasibility->supply_on(node);
  const SearchResult result = devices.feasibility->search(supply, {});
  const std::size_t before = obstacles.size();
  for (const Need::Step& step : devices.feasibility->need().steps) {
    if (step.request->is_void_on(*node.node)) continue;
    if (std::optional<Obstacle> lack = lack_of_devices(devices, step, result)) obstacles.push_back(std::move(*lack));
  }
  if (obstacles.size() == before)
    obstacles.push_back(conflict_among_requests(devices, supply, static_cast<std::int64_t>(result.most_picked)));
  return obstacles;
}

void add_device_remarks(const PodDevices& devices, const NodeInfo& node, Remarks& remarks) {
  const auto claims = devices.allocate_on(node);
  if (!claims || claims->empty()) return;
  Remarks::Table table{"Devices", {"CLAIM", "REQUEST", "DRIVER", "POOL", "DEVICE"}};
  std::string json;
  for (const PodDevices::Claim& claim : *claims) {
    std::string rows;
    for (const AllocatedDevice& each : claim.allocation->devices) {
      table.rows.push_back({claim.object->name, each.request, each.driver, each.pool, each.device});
      rows += (rows.empty() ? "" : ",") + json_strings(std::span(table.rows.back()).subspan(1));
    }
    json += (json.empty() ? "" : ",") + json_string(claim.object->name) + ":[" + rows + "]";
  }
  remarks.tables.push_back(std::move(table));
  remarks.details.emplace_back("devices", '{' + json + '}');
}

}  // namespace berth::devices
