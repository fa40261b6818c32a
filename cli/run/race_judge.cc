#include "cli/run/race_judge.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

const Pod* pod_on(const NodeInfo& node, const std::string& uid) {
  const auto found = std::ranges::find(node.pods, uid, &Pod::uid);
  return found != node.pods.end() ? *found : nullptr;
}

bool fits_in(Trial trial, const PodPtr& pod, const Profile& profile, NodeId node, Time now) {
  trial.ask_about(profile, *pod, now);
  return trial.fits(node).status.ok();
}

}  // namespace

void RaceJudge::add_suspect(Suspect suspect) {
  const NodeInfo* node = cluster_.find_node(suspect.node);
  if (node != nullptr && (fitted_earlier_node(suspect, *node) || fitted_before_recent_moves(suspect, node->id)))
    return conclude_(suspect, true);
  suspects_.push_back(std::move(suspect));
  if (suspects_.size() <= kMostSuspects) return;
  conclude_(suspects_.front(), false);
  suspects_.pop_front();
}

void RaceJudge::pod_arrives(const PodPtr& pod, const Profile* profile, const std::string& node, Time now) {
  remember({pod, profile, node, true, now});
}

void RaceJudge::pod_leaves(const Pod& pod, Time now) {
  const Cluster::Placement* placed = cluster_.find_placed(pod.uid);
  if (placed == nullptr || !cluster_.node(placed->node).node) return;
  const std::string& node = cluster_.node(placed->node).name();
  remember({placed->pod, nullptr, node, false, now});
  for (Suspect& suspect : suspects_) {
    if (suspect.node == node && suspect.pod->uid != pod.uid) suspect.left_since.push_back(placed->pod);
  }
}

void RaceJudge::node_changes(const std::string& name, Time now) {
  const NodeInfo* node = cluster_.find_node(name);
  if (node == nullptr) return;
  old_nodes_.push_front({node->node, now});
  if (old_nodes_.size() > kMostRemembered) old_nodes_.pop_back();
}

void RaceJudge::remember(PodMove move) {
  moves_.push_front(std::move(move));
  if (moves_.size() > kMostRemembered) moves_.pop_back();
}

// The node was tainted or cordoned, say, between the decision and its Binding.
bool RaceJudge::fitted_earlier_node(const Suspect& suspect, const NodeInfo& node) const {
  return std::ranges::any_of(old_nodes_, [&](const NodeVersion& old) {
    if (old.node->name != suspect.node || old.replaced + kWindow < suspect.seen) return false;
    NodeInfo earlier = node;
    earlier.node = old.node;
    CycleState state(suspect.seen);
    return suspect.profile->pre_filter(state, *suspect.pod).verdict.status.ok() &&
           suspect.profile->filter(state, *suspect.pod, earlier).status.ok();
  });
}

// False if the move's node has gone, or the pod is not where the move needs it.
bool RaceJudge::apply(Trial& trial, const PodMove& move, bool forwards) const {
  const NodeInfo* node = cluster_.find_node(move.node);
  if (node == nullptr) return false;
  const Pod* present = pod_on(trial.node(node->id), move.pod->uid);
  const bool adds = move.arrived == forwards;
  if (adds == (present != nullptr)) return false;
  adds ? trial.place(*move.pod, node->id) : trial.remove(*present, node->id);
  return true;
}

// Goes back move by move, in case the pod was decided before changes that overtook its Binding.
bool RaceJudge::fitted_before_recent_moves(const Suspect& suspect, NodeId node) const {
  Trial earlier(cluster_);
  for (std::size_t undone = 0; undone < moves_.size() && moves_[undone].seen + kWindow >= suspect.seen;) {
    if (!apply(earlier, moves_[undone++], false)) return false;
    if (!fits_in(earlier, suspect.pod, *suspect.profile, node, suspect.seen)) continue;
    earlier.place(*suspect.pod, node);
    return replays(std::move(earlier), undone, suspect.seen);
  }
  return false;
}

// Whether the pods that were feasible in the last so many moves still are.
bool RaceJudge::replays(Trial trial, std::size_t moves, Time now) const {
  while (moves-- > 0) {
    const PodMove& move = moves_[moves];
    const NodeId node = cluster_.find_node(move.node)->id;
    if (move.arrived && move.profile != nullptr && !fits_in(trial, move.pod, *move.profile, node, now)) return false;
    apply(trial, move, true);
  }
  return true;
}

// Takes all suspects off their nodes, and puts back one after another those that fit.
void RaceJudge::reconsider(Time now) {
  Trial trial(cluster_);
  for (const Suspect& suspect : suspects_) {
    const NodeInfo* node = cluster_.find_node(suspect.node);
    if (const Pod* placed = node != nullptr ? pod_on(*node, suspect.pod->uid) : nullptr)
      trial.remove(*placed, node->id);
  }
  const auto is_cleared = [&](const Suspect& suspect) {
    const NodeInfo* node = cluster_.find_node(suspect.node);
    if (node == nullptr) return false;
    Trial own = trial;
    for (const PodPtr& gone : suspect.left_since) own.place(*gone, node->id);
    if (!fits_in(std::move(own), suspect.pod, *suspect.profile, node->id, now)) return false;
    if (const Pod* placed = pod_on(*node, suspect.pod->uid)) trial.place(*placed, node->id);
    conclude_(suspect, true);
    return true;
  };
  while (std::erase_if(suspects_, is_cleared) != 0) {
  }
}

void RaceJudge::expire(Time now, Time oldest_undecided) {
  while (!suspects_.empty()) {
    const Suspect& oldest = suspects_.front();
    if (now < oldest.seen + (oldest_undecided <= oldest.seen ? kLongestWait : kWindow)) return;
    conclude_(oldest, false);
    suspects_.pop_front();
  }
}

}  // namespace berth
