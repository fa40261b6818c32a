// How the MovePlanner makes room for a pod, by moving others out of its way.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <tuple>
#include <utility>

#include "framework/cluster/room.h"
#include "framework/model/matching.h"
#include "framework/profile/victims.h"
#include "plugins/moves/movable.h"
#include "plugins/packing/move_planner.h"

namespace berth::packing {
namespace {

constexpr std::int64_t kStepsPerSeat = 40'000;
constexpr std::int64_t kStepsPerPodCheck = 10;
constexpr std::size_t kMostNodesCleared = 32;
constexpr std::size_t kMostLonePodsTried = 8;

}  // namespace

// Plain moves are tried everywhere before chains, in which a pod that gives way displaces further ones.
bool MovePlanner::seat(const Pod& pod, const NodeTest& domain, std::size_t most_moves) {
  const Subject subject{pod, nullptr, domain};
  is_outside_domain_ = domain ? NodeTest(std::not_fn(domain)) : nullptr;
  if (place_on_free_room(sketch_, subject)) return true;
  step_limit_ = steps_ + kStepsPerSeat;
  Sketch plain = sketch_;
  const bool has_plain = place_by_clearing(plain, subject, most_moves, false);
  if (has_plain) most_moves = plain.plan.moves.size() - 1;
  if (most_moves >= plan().moves.size() + 2 && place_by_clearing(sketch_, subject, most_moves, true)) return true;
  if (has_plain) sketch_ = std::move(plain);
  return has_plain;
}

bool MovePlanner::place_by_clearing(Sketch& sketch, const Subject& subject, std::size_t most_moves, bool may_chain) {
  // A moving subject's own move comes on top of those that make its room.
  const std::size_t own = subject.home != nullptr ? 1 : 0;
  const std::size_t before = sketch.plan.moves.size() + own;
  if (before >= most_moves) return false;
  std::optional<Sketch> best;
  std::size_t cleared = 0;
  for (const Destinations::Entry* entry : nodes_to_clear(sketch, subject)) {
    if (before >= most_moves || steps_ >= step_limit_ || cleared == kMostNodesCleared) break;
    const std::vector<Pods> ways = ways_to_clear(sketch, subject.pod, entry->id);
    cleared += ways.empty() ? 0 : 1;
    for (const Pods& leavers : ways) {
      if (before + leavers.size() > most_moves) continue;
      Sketch next = sketch;
      if (!clear(next, leavers, entry->id, most_moves - own, may_chain)) continue;
      ask_about(next.rehearsal, subject.pod);
      if (!has_room(next, subject.pod, cluster_.node(entry->id)) || !fits(next.rehearsal, entry->id)) continue;
      put(next, subject, *entry);
      most_moves = next.plan.moves.size() - 1;
      best = std::move(next);
    }
  }
  if (best) sketch = std::move(*best);
  return best.has_value();
}

// Those first that seem to need the fewest evictions. None if all nodes together lack what the pod needs.
std::vector<const Destinations::Entry*> MovePlanner::nodes_to_clear(const Sketch& sketch, const Subject& subject) {
  const Room& room = cluster_.index<Room>();
  const PodShape& shape = *subject.pod.shape;
  const Resources needs = room.needed_by(subject.pod);
  Resources lacking = needs;
  std::vector<std::tuple<double, double, const Destinations::Entry*>> ranked;
  const std::span entries = destinations_.in_order();
  steps_ += std::ssize(entries) / 2;
  for (const Destinations::Entry& entry : entries) {
    const NodeInfo& node = sketch.rehearsal.trial().node(entry.id);
    double evictions = 1;
    double shortage = 0;
    bool is_large_enough = true;
    needs.for_each([&](std::string_view name, std::int64_t amount) {
      const Stock stock = room.stock(node, name);
      if (const std::int64_t left = lacking.get(name); left > 0)
        lacking.set(name, left - std::clamp<std::int64_t>(stock.free, 0, left));
      is_large_enough &= stock.capacity >= amount;
      if (stock.free >= amount || stock.used <= 0) return;
      const auto missing = static_cast<double>(amount - stock.free);
      evictions = std::max(
          evictions, std::ceil(missing * static_cast<double>(node.pods.size()) / static_cast<double>(stock.used)));
      shortage += missing / static_cast<double>(amount);
    });
    const bool is_spoken_for = std::ranges::count(sketch.targets, entry.id) != 0 ||
                               (subject.home != nullptr && std::ranges::count(sketch.seats, entry.id) != 0);
    if (is_large_enough && !is_spoken_for && node.nominees.empty() &&
        tolerates_hard_taints(shape.tolerations, *node.node) &&
        selects_node(shape.node_selector, shape.node_affinity.required, *node.node) &&
        may_receive(subject, entry, sketch))
      ranked.emplace_back(evictions, shortage, &entry);
  }
  if (lacking != Resources()) return {};
  std::ranges::sort(ranked);
  std::vector<const Destinations::Entry*> nodes;
  nodes.reserve(ranked.size());
  for (const auto& each : ranked) nodes.push_back(std::get<2>(each));
  return nodes;
}

bool MovePlanner::may_move(const Pod& pod) {
  const auto [known, is_new] = movable_.try_emplace(&pod, false);
  if (!is_new || cluster_.find_placed(pod.uid) == nullptr || belongs_to_its_node(pod)) return known->second;
  steps_ += kStepsPerPodCheck;
  const std::string reason = rules_.reason_to_stay(pod);
  if (!reason.empty() && obstacle_.empty()) obstacle_ = "pod " + pod.key() + ' ' + reason;
  return known->second = reason.empty();
}

// Sets of the node's pods without which `pod` fits, the smallest set first. They are the largest pods, which are the
// fewest; the smallest, which fit elsewhere most easily; and single pods.
std::vector<MovePlanner::Pods> MovePlanner::ways_to_clear(const Sketch& sketch, const Pod& pod, NodeId node) {
  Pods pods = sketch.rehearsal.trial().node(node).pods;
  std::erase_if(pods, [&](const Pod* each) { return !may_move(*each); });
  if (pods.empty()) return {};
  const Node& hardware = *cluster_.node(node).node;
  std::ranges::sort(pods, {}, [&](const Pod* each) {
    return std::tuple(fullness_of(hardware, each->requests()), std::string_view(each->uid));
  });
  Rehearsal emptied = sketch.rehearsal;
  for (const Pod* each : pods) emptied.trial().remove(*each, node);
  ask_about(emptied, pod);
  if (!fits(emptied, node)) return {};

  std::vector<Pods> ways;
  const auto add_way = [&](const Pods& in_order_of_reprieve) {
    Trial trial = emptied.trial();
    Pods leavers = reprieve(cluster_, trial, {node}, in_order_of_reprieve);
    steps_ += 2 * std::ssize(pods) * steps_per_fit_;
    // The largest leaves first, as it is the hardest to place.
    std::ranges::sort(leavers, std::greater(), [&](const Pod* each) { return std::ranges::find(pods, each); });
    if (!leavers.empty() && std::ranges::count(ways, leavers) == 0) ways.push_back(std::move(leavers));
  };
  add_way(pods);
  add_way({pods.rbegin(), pods.rend()});
  Trial full = emptied.trial();
  for (const Pod* each : pods) full.place(*each, node);
  std::size_t lone_pods = 0;
  for (const Pod* each : pods) {
    full.remove(*each, node);
    steps_ += steps_per_fit_;
    if (full.fits(node).status.ok() && std::ranges::count(ways, Pods{each}) == 0 && lone_pods++ < kMostLonePodsTried)
      ways.push_back({each});
    full.place(*each, node);
  }
  std::ranges::stable_sort(ways, {}, &Pods::size);
  return ways;
}

bool MovePlanner::clear(Sketch& sketch, const Pods& leavers, NodeId node, std::size_t most_moves, bool may_chain) {
  sketch.sources.push_back(node);
  std::size_t still_to_go = leavers.size();
  for (const Pod* pod : leavers) {
    if (steps_ >= step_limit_) return false;
    const Subject subject{*pod, &cluster_.node(node)};
    sketch.rehearsal.trial().remove(*pod, node);
    --still_to_go;
    // The rest of a gang may need the room within its domain.
    if (is_outside_domain_ && place_on_free_room(sketch, {*pod, subject.home, is_outside_domain_})) continue;
    if (!place_on_free_room(sketch, subject) &&
        !(may_chain && place_by_clearing(sketch, subject, most_moves - still_to_go, false)))
      return false;
  }
  return true;
}

}  // namespace berth::packing
