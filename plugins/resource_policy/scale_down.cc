#include "plugins/resource_policy/scale_down.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "plugins/resource_policy/deletion_cost.h"

namespace berth {
namespace {

struct RankedPod {
  const PolicyUsage::Member* member = nullptr;
  std::optional<std::int32_t> cost;
  std::int32_t level = 0;
  // Copied from the member, so that ranking does not leave this array.
  Time created{};
  std::size_t uid_hash = 0;
  std::size_t lineage = 0;
  std::size_t place_in_zone = 0;
  bool is_over_cap = false;

  [[nodiscard]] const Pod& pod() const { return *member->pod; }
  [[nodiscard]] const std::string& group() const { return member->group->first; }
};

using RankedPods = std::vector<RankedPod*>;

// Those that are to stay longest come first.
std::vector<RankedPod> living_members(const PolicyUsage& usage, std::uint64_t since) {
  std::vector<RankedPod> pods;
  for (const PolicyUsage::Member& member : usage.members()) {
    if (member.group->second.version > since && !member.pod->terminating)
      pods.push_back(
          {&member, member.cost, usage.tier_of(member.unit), member.pod->created, member.uid_hash, member.lineage});
  }
  std::ranges::sort(pods, [](const RankedPod& a, const RankedPod& b) {
    if (a.cost != b.cost) return a.cost > b.cost;
    return std::tie(a.created, a.uid_hash) < std::tie(b.created, b.uid_hash);
  });
  return pods;
}

// Whether some pod may be over its unit's caps. Most passes find none, and then save the work of choosing which.
bool may_be_over_cap(const PolicyUsage& usage, std::uint64_t since) {
  return std::ranges::any_of(usage.groups(), [&](const auto& group) {
    return group.second.version > since && std::ranges::any_of(usage.order(), [&](UnitId unit) {
             return !group.second.units[unit].is_within(usage.spec().units[unit]);
           });
  });
}

// The pods that count in some unit, taken from each zone in turn, so that every prefix is balanced across the zones.
RankedPods in_turns_of_zones(const PolicyUsage& usage, std::vector<RankedPod>& pods) {
  absl::flat_hash_map<std::tuple<const std::string*, UnitId, std::size_t>, std::size_t> zone_sizes;
  RankedPods counted;
  for (RankedPod& each : pods) {
    if (!each.member->counted() || each.member->unit == usage.outside()) continue;
    each.place_in_zone = zone_sizes[{&each.group(), each.member->unit, each.member->zone_hash}]++;
    counted.push_back(&each);
  }
  std::ranges::stable_sort(counted, {}, &RankedPod::place_in_zone);
  return counted;
}

// Pods that were within the caps are counted first and stay so, which makes a second pass give the same answer.
void mark_over_cap(const Cluster& cluster, const PolicyUsage& usage, RankedPods pods) {
  std::ranges::stable_partition(
      pods, [](const RankedPod* each) { return each->cost.value_or(0) > deletion_cost(kOverCapLevel, 0); });
  std::map<std::pair<std::string_view, UnitId>, UnitUse> uses;
  std::map<std::pair<const PodCount*, UnitId>, std::int64_t> shares;
  for (RankedPod* each : pods) {
    const PolicyUnit& unit = usage.spec().units[each->member->unit];
    if (!unit.has_caps()) continue;
    const PodShape& shape = *each->pod().shape;
    const PodCount* workload = usage.find_workload(shape);
    std::int64_t& share = shares[{workload, each->member->unit}];
    const bool is_within_share =
        !unit.max_percent ||
        share < unit.share_of(std::max(desired_replicas(cluster, shape).value_or(0), workload->active));
    UnitUse& use = uses[{each->group(), each->member->unit}];
    use.add(each->member->taken, 1);
    if (is_within_share && use.is_within(unit)) {
      ++share;
    } else {
      use.add(each->member->taken, -1);
      each->level = kOverCapLevel;
      each->is_over_cap = true;
    }
  }
}

// A rollout then takes these pods first, which frees their places for the new revision.
void mark_outgoing(const Revisions& revisions, const PolicyUsage& usage, std::vector<RankedPod>& pods) {
  for (RankedPod& each : pods) {
    const PolicyUsage::Member& member = *each.member;
    if (member.counted() && usage.hands_over_places(member.unit) && revisions.is_outgoing(*member.pod->shape))
      each.level = kOutgoingLevel - usage.tier_of(member.unit);
  }
}

// Gives each pod one of `places`, which ascend. A pod that already has one of them keeps it.
void assign_places(const RankedPods& pods, const std::vector<std::size_t>& places) {
  const std::int32_t level = pods.front()->level;
  std::vector<bool> taken(places.size());
  RankedPods moving;
  for (RankedPod* each : pods) {
    const auto place = static_cast<std::size_t>(std::int64_t{deletion_cost(level, 0)} - each->cost.value_or(0));
    const auto found = std::ranges::lower_bound(places, place);
    if (each->cost && found != places.end() && *found == place && !taken[found - places.begin()]) {
      taken[found - places.begin()] = true;
    } else {
      moving.push_back(each);
    }
  }
  std::size_t next = 0;
  for (RankedPod* each : moving) {
    while (taken[next]) ++next;
    each->cost = deletion_cost(level, places[next++]);
  }
}

// Numbers one workload's pods in the order in which it would have grown from nothing: each goes to the highest unit
// that is under its share at that size. Taking pods from the end then leaves the right split at every size.
void interleave_units(const PolicyUsage& usage, const std::vector<RankedPods>& by_unit) {
  std::vector<std::vector<std::size_t>> places(by_unit.size());
  for (std::size_t place = 0; true; ++place) {
    std::optional<UnitId> chosen;
    for (const UnitId id : usage.order()) {
      if (places[id].size() == by_unit[id].size()) continue;
      chosen = id;
      const PolicyUnit& unit = usage.spec().units[id];
      if (!unit.max_percent || std::ssize(places[id]) < unit.share_of(static_cast<std::int64_t>(place) + 1)) break;
    }
    if (!chosen) break;
    places[*chosen].push_back(place);
  }
  for (const UnitId id : usage.order()) {
    if (!by_unit[id].empty()) assign_places(by_unit[id], places[id]);
  }
}

void rank_by_shares(const PolicyUsage& usage, const RankedPods& pods) {
  std::map<const PodCount*, std::vector<RankedPods>> workloads;
  for (RankedPod* each : pods) {
    if (each->level <= kOverCapLevel) continue;
    each->level = kSharedLevel;
    std::vector<RankedPods>& by_unit = workloads[usage.find_workload(*each->pod().shape)];
    by_unit.resize(usage.outside());
    by_unit[each->member->unit].push_back(each);
  }
  for (const auto& [workload, by_unit] : workloads) interleave_units(usage, by_unit);
}

// The pods of one group, controller, level and zone hold its first places, so zones shrink in turn.
void rank_by_zones(std::vector<RankedPod>& pods) {
  absl::flat_hash_map<std::pair<std::size_t, std::int32_t>, RankedPods> cohorts;
  for (RankedPod& each : pods) {
    if (each.level != kSharedLevel) cohorts[{each.lineage, each.level}].push_back(&each);
  }
  for (const auto& [key, cohort] : cohorts) {
    std::vector<std::size_t> places(cohort.size());
    std::iota(places.begin(), places.end(), 0);
    assign_places(cohort, places);
  }
}

}  // namespace

std::vector<PodRank> rank_for_scale_down(const PolicyIndex& index, const PolicyUsage& usage, std::uint64_t since) {
  // A share is a workload's, whose pods may be in several groups.
  if (usage.has_percentages() && !usage.spec().match_label_keys.empty()) since = 0;
  std::vector<RankedPod> pods = living_members(usage, since);
  const RankedPods counted =
      usage.has_percentages() || may_be_over_cap(usage, since) ? in_turns_of_zones(usage, pods) : RankedPods();
  mark_over_cap(index.cluster(), usage, counted);
  mark_outgoing(index.revisions(), usage, pods);
  if (usage.has_percentages()) rank_by_shares(usage, counted);
  rank_by_zones(pods);
  std::vector<PodRank> ranks;
  ranks.reserve(pods.size());
  for (const RankedPod& each : pods) ranks.push_back({each.member, *each.cost, each.is_over_cap});
  return ranks;
}

}  // namespace berth
