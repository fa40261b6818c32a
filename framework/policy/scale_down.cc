#include "framework/policy/scale_down.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "framework/policy/deletion_cost.h"

namespace berth {
namespace {

struct Seat {
  const PolicyBook::Member* member = nullptr;
  std::string_view zone;
  std::optional<std::int32_t> cost;
  std::int32_t band = 0;
  std::size_t place_in_zone = 0;

  [[nodiscard]] const Pod& pod() const { return *member->pod; }
  [[nodiscard]] const std::string& group() const { return member->group->first; }
};

// Those that are to stay longest come first.
std::vector<Seat> seats_of(const Cluster& cluster, const PolicyBook& book) {
  std::vector<Seat> seats;
  for (const auto& [uid, member] : book.members()) {
    if (member.pod->terminating) continue;
    const std::string* zone = cluster.node(cluster.find_placed(uid)->node).labels().find(kZoneLabel);
    const auto cost = member.pod->node_name.empty() ? member.promised_cost : own_cost(*member.pod);
    seats.push_back({&member, zone != nullptr ? std::string_view(*zone) : "", cost, book.band_of(member.unit)});
  }
  std::ranges::sort(seats, [](const Seat& a, const Seat& b) {
    return std::tie(b.cost, a.pod().created, a.pod().uid) < std::tie(a.cost, b.pod().created, b.pod().uid);
  });
  return seats;
}

// Zones take turns at filling each unit, so what is left once the excess has gone is level.
void mark_excess(const PolicyBook& book, std::vector<Seat>& seats) {
  std::map<std::tuple<std::string_view, UnitId, std::string_view>, std::size_t> zone_sizes;
  std::vector<Seat*> counted;
  for (Seat& seat : seats) {
    if (!seat.member->counted || seat.member->unit == book.outside()) continue;
    seat.place_in_zone = zone_sizes[{seat.group(), seat.member->unit, seat.zone}]++;
    counted.push_back(&seat);
  }
  std::ranges::stable_sort(counted, {}, &Seat::place_in_zone);
  std::map<std::pair<std::string_view, UnitId>, UnitUse> uses;
  for (Seat* seat : counted) {
    UnitUse& use = uses[{seat->group(), seat->member->unit}];
    use.add(seat->pod(), 1);
    if (!use.is_within(book.spec().units[seat->member->unit])) seat->band = kOverCapBand;
  }
}

// A lane's pods hold its first places, one each.
void fill_lane(const std::vector<Seat*>& lane) {
  const std::int32_t band = lane.front()->band;
  std::vector<bool> taken(lane.size());
  std::vector<Seat*> moving;
  for (Seat* seat : lane) {
    const auto place = static_cast<std::size_t>(std::int64_t{deletion_cost(band, 0)} - seat->cost.value_or(0));
    if (seat->cost && place < taken.size() && !taken[place]) {
      taken[place] = true;
    } else {
      moving.push_back(seat);
    }
  }
  std::size_t place = 0;
  for (Seat* seat : moving) {
    while (taken[place]) ++place;
    seat->cost = deletion_cost(band, place++);
  }
}

}  // namespace

std::vector<std::pair<const PolicyBook::Member*, std::int32_t>> plan_deletion_costs(const Cluster& cluster,
                                                                                    const PolicyBook& book) {
  std::vector<Seat> seats = seats_of(cluster, book);
  mark_excess(book, seats);
  std::map<std::tuple<std::string_view, std::string_view, std::int32_t, std::string_view>, std::vector<Seat*>> lanes;
  for (Seat& seat : seats)
    lanes[{seat.group(), seat.pod().shape->controller.uid, seat.band, seat.zone}].push_back(&seat);
  for (const auto& [key, lane] : lanes) fill_lane(lane);
  std::vector<std::pair<const PolicyBook::Member*, std::int32_t>> costs;
  costs.reserve(seats.size());
  for (const Seat& seat : seats) costs.emplace_back(seat.member, *seat.cost);
  return costs;
}

}  // namespace berth
