#include "plugins/packing/move_planner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "framework/cluster/room.h"
#include "plugins/moves/movable.h"
#include "plugins/moves/mover.h"

namespace berth::packing {
namespace {

constexpr std::int64_t kStepsPerQuestion = 20;
constexpr std::int64_t kStepsPerEarlierMove = 4;  // PreFilter is told of each.
constexpr std::int64_t kStepsPerDeviceSearch = 10;
constexpr std::size_t kEntriesPerStep = 128;
constexpr std::size_t kMostNodesScored = 8;

// The plugins that score what the pod's owner, or the node's, would like.
PluginMask preference_scores(const Profile& profile, const PodShape& shape, const Node& node) {
  const bool spreads = !std::ranges::all_of(shape.spread, &SpreadConstraint::hard);
  const bool has_terms = !shape.affinity.preferred.empty() || !shape.anti_affinity.preferred.empty();
  const bool is_tainted = std::ranges::count(node.taints, TaintEffect::kPreferNoSchedule, &Taint::effect) != 0;
  PluginMask plugins = 0;
  if (!spreads && !has_terms && !is_tainted && shape.node_affinity.preferred.empty()) return plugins;
  for (const auto& each : profile.points().score) {
    const std::string& name = profile.name_of(each.bit);
    if (name == "NodeAffinity" || name == "TaintToleration" || (name == "InterPodAffinity" && has_terms) ||
        (name == "PodTopologySpread" && spreads))
      plugins |= each.bit;
  }
  return plugins;
}

// By amounts, for a pod that fits the node at least once.
std::int64_t times_it_fits(const Pod& pod, const NodeInfo& node) {
  std::int64_t times = std::numeric_limits<std::int32_t>::max();
  pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
    if (amount > 0) times = std::min(times, (node.node->allocatable.get(name) - node.requested.get(name)) / amount);
  });
  return pod.shape->has_resource_claims ? 1 : std::max<std::int64_t>(times, 1);
}

ScorePlugin* fragmentation_score(const Profile& profile) {
  for (const auto& each : profile.points().score) {
    if (profile.name_of(each.bit) == kFragmentationPlugin) return each.plugin;
  }
  return nullptr;
}

}  // namespace

MovePlanner::MovePlanner(Handle& handle, Destinations& destinations, Rules rules)
    : handle_(handle),
      cluster_(handle.cluster()),
      destinations_(destinations),
      rules_(std::move(rules)),
      sketch_{Rehearsal(handle)} {}

bool MovePlanner::resume(const MovePlan& begun) {
  const auto is_running = [&](const Move& move) {
    const Cluster::Placement* placed = cluster_.find_placed(move.pod_uid);
    return placed != nullptr && !placed->pod->terminating;
  };
  if (!std::ranges::all_of(begun.moves, is_running) || !sketch_.rehearsal.play(begun.moves).empty() ||
      !sketch_.rehearsal.play(begun.waiting).empty())
    return false;
  sketch_.plan = begun;
  for (const Move& move : begun.moves) {
    sketch_.sources.push_back(cluster_.find_node(move.from_node)->id);
    sketch_.targets.push_back(cluster_.find_node(move.to_node)->id);
  }
  for (const auto& [uid, node] : begun.waiting) sketch_.seats.push_back(cluster_.find_node(node)->id);
  std::size_t open_targets = 0;
  for (const Destinations::Entry& entry : destinations_.in_order()) {
    const auto moves = std::ranges::count(sketch_.targets, entry.id);
    open_targets += moves;
    if (moves != 0 && !entry.is_in_use) sketch_.opened += entry.terms.price.value_or(0);
  }
  return open_targets == begun.moves.size();
}

bool MovePlanner::holds() {
  const std::int64_t pods = std::ssize(plan().moves) + std::ssize(plan().waiting);
  steps_ += pods * (kStepsPerQuestion + pods * kStepsPerEarlierMove / 2);
  Rehearsal rehearsal(handle_);
  return rehearsal.play(plan().moves).empty() && rehearsal.play(plan().waiting).empty();
}

bool MovePlanner::move_away(const Pod& pod) {
  if (handle_.profile_for(pod) == nullptr) return false;
  const NodeInfo& home = cluster_.node(cluster_.find_placed(pod.uid)->node);
  sketch_.sources.push_back(home.id);
  sketch_.rehearsal.trial().remove(pod);
  return place_on_free_room(sketch_, {pod, &home});
}

bool MovePlanner::need_node(const Pod& pod, std::int64_t count, const NodeInfo& node) {
  ask_about(sketch_.rehearsal, pod);
  if (!fits(sketch_.rehearsal, node.id)) return false;
  const std::span entries = destinations_.in_order();
  steps_ += static_cast<std::int64_t>(entries.size() / kEntriesPerStep);
  const Trial& trial = sketch_.rehearsal.trial();
  for (const Destinations::Entry& entry : entries) {
    if (entry.id == node.id || !entry.has_room_for(pod.requests()) || !fits(sketch_.rehearsal, entry.id)) continue;
    count -= times_it_fits(pod, trial.node(entry.id));
    if (count <= 0) return false;
  }
  return count <= times_it_fits(pod, trial.node(node.id));
}

const Pod& MovePlanner::ask_about(Rehearsal& rehearsal, const Pod& pod) {
  steps_ += kStepsPerQuestion + kStepsPerEarlierMove * (std::ssize(plan().moves) + std::ssize(plan().waiting));
  steps_per_fit_ = pod.shape->has_resource_claims ? kStepsPerDeviceSearch : 1;
  return rehearsal.ask_about(pod);
}

bool MovePlanner::fits(const Rehearsal& rehearsal, NodeId node) {
  steps_ += steps_per_fit_;
  return rehearsal.trial().fits(node).status.ok();
}

// All that does not depend on room.
bool MovePlanner::may_receive(const Subject& subject, const Destinations::Entry& entry, const Sketch& sketch) {
  if (subject.is_allowed && !subject.is_allowed(cluster_.node(entry.id))) return false;
  if (subject.home == nullptr) return true;
  if (std::ranges::count(sketch.sources, entry.id) != 0) return false;
  if (!entry.is_in_use && rules_.opening_budget != Rules().opening_budget &&
      std::ranges::count(sketch.targets, entry.id) == 0 &&
      sketch.opened + entry.terms.price.value_or(rules_.opening_budget) >= rules_.opening_budget)
    return false;
  if (!cluster_.index<Mover>().all_let_move(subject.pod, subject.home->id, entry.id)) return false;
  if (entry.terms.is_kept_free && !rules_.may_fill_free_nodes) return false;
  if (entry.terms.open_from <= handle_.now()) return true;
  nodes_open_at_ = std::max(nodes_open_at_, entry.terms.open_from);
  return false;
}

// It spares the filters most of the nodes that they would refuse, and counts what they do not see.
bool MovePlanner::has_room(const Sketch& sketch, const Pod& pod, const NodeInfo& node) const {
  const Resources* promised = destinations_.promised_on(node);
  if (promised == nullptr && node.nominees.empty() && pod.requests().scalars.empty()) return true;
  const NodeInfo& tried = sketch.rehearsal.trial().node(node.id);
  bool is_enough = true;
  pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
    std::int64_t taken = tried.requested.get(name) + (promised != nullptr ? promised->get(name) : 0);
    for (const Pod* nominee : tried.nominees) taken += nominee->requests().get(name);
    // A resource that the node does not list may come from a driver.
    const std::int64_t room = node.node->allocatable.get(name);
    is_enough &= room == 0 || amount <= room - taken;
  });
  return is_enough;
}

bool MovePlanner::likes_less(const Sketch& sketch, const Pod& replacement, NodeId home, NodeId other) {
  const Trial& trial = sketch.rehearsal.trial();
  const Profile& profile = *handle_.profile_for(replacement);
  PluginMask plugins = preference_scores(profile, *replacement.shape, *trial.node(other).node);
  if (plugins == 0) return false;
  steps_ += kStepsPerQuestion;
  CycleState state = trial.state();
  const std::array candidates{Candidate{&trial.node(home)}, Candidate{&trial.node(other)}};
  std::array<std::int64_t, 2> totals{};
  bool is_worse = false;
  const auto compare = [&](PluginMask /*plugin*/, std::span<const std::int64_t> scores) {
    is_worse |= scores[1] < scores[0];
  };
  return !profile.pre_score(state, replacement, candidates, plugins).ok() ||
         !profile.score(state, replacement, candidates, plugins, totals, compare).ok() || is_worse;
}

// The first node in order that fits. Where the profile places by fragmentation, that score picks among the first few.
bool MovePlanner::place_on_free_room(Sketch& sketch, const Subject& subject) {
  const Resources& requests = subject.pod.requests();
  const Pod& replacement = ask_about(sketch.rehearsal, subject.pod);
  const Trial& trial = sketch.rehearsal.trial();
  ScorePlugin* scorer = fragmentation_score(*handle_.profile_for(subject.pod));
  const Room& room = cluster_.index<Room>();
  Resources claimed;
  if (subject.pod.shape->has_resource_claims) {
    claimed = subject.home != nullptr ? room.taken_by(subject.pod, subject.home) : room.needed_by(subject.pod);
    claimed -= requests;
  }
  const auto lacks_devices = [&](NodeId node) {
    return std::ranges::any_of(claimed.scalars, [&](const auto& each) {
      return room.stock(cluster_.node(node), each.first).free < each.second;
    });
  };
  const Destinations::Entry* best = nullptr;
  std::int64_t best_score = -1;
  std::size_t scored = 0;
  const std::span entries = destinations_.in_order();
  steps_ += static_cast<std::int64_t>(entries.size() / kEntriesPerStep);
  for (const Destinations::Entry& entry : entries) {
    const bool was_full = !entry.has_room_for(requests) || lacks_devices(entry.id);
    // Moves may have freed more on a node than its own waiting pod needs.
    if (was_full &&
        (subject.home != nullptr || sketch.seats.empty() || std::ranges::count(sketch.seats, entry.id) == 0))
      continue;
    if (best != nullptr && entry.worth() != best->worth()) break;
    ++steps_;
    if (!may_receive(subject, entry, sketch) || !has_room(sketch, subject.pod, cluster_.node(entry.id)) ||
        !fits(sketch.rehearsal, entry.id))
      continue;
    if (rules_.keeps_preferences && subject.home != nullptr &&
        likes_less(sketch, replacement, subject.home->id, entry.id))
      continue;
    const std::int64_t score = scorer != nullptr ? scorer->score(trial.state(), replacement, trial.node(entry.id)) : 0;
    if (score > best_score) std::tie(best, best_score) = std::pair(&entry, score);
    if (scorer == nullptr || ++scored == kMostNodesScored) break;
  }
  if (best != nullptr) put(sketch, subject, *best);
  return best != nullptr;
}

// The subject must be the one that the sketch was last asked about.
void MovePlanner::put(Sketch& sketch, const Subject& subject, const Destinations::Entry& entry) {
  const std::string& name = cluster_.node(entry.id).name();
  sketch.rehearsal.place_subject(entry.id);
  if (subject.home == nullptr) {
    sketch.plan.waiting.push_back({subject.pod.uid, name});
    return sketch.seats.push_back(entry.id);
  }
  if (!entry.is_in_use && std::ranges::count(sketch.targets, entry.id) == 0)
    sketch.opened += entry.terms.price.value_or(0);
  sketch.plan.moves.push_back(cluster_.index<ReadyPods>().move_of(subject.pod, name));
  sketch.targets.push_back(entry.id);
}

}  // namespace berth::packing
