#include "framework/profile/trial.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace berth {

Trial::Trial(const Cluster& cluster, const Profile& profile, const Pod& pod, CycleState state)
    : cluster_(&cluster), profile_(&profile), subject_(&pod), state_(std::move(state)) {
  for (const TrialChange& change : trial_changes(state_)) changed_.try_emplace(change.node->id, *change.node);
}

const NodeInfo& Trial::node(NodeId id) const {
  const auto found = changed_.find(id);
  return found != changed_.end() ? found->second : cluster_->node(id);
}

NodeInfo& Trial::edit(NodeId id) { return changed_.try_emplace(id, cluster_->node(id)).first->second; }

void Trial::place(const Pod& pod, NodeId node) {
  NodeInfo& info = edit(node);
  std::erase_if(info.nominees, [&](const Pod* nominee) { return nominee->uid == pod.uid; });
  if (profile_ == nullptr) return info.add(pod);
  profile_->add_pod(state_, *subject_, pod, info);
}

void Trial::remove(const Pod& pod, NodeId node) {
  if (profile_ == nullptr) return edit(node).remove(pod);
  profile_->remove_pod(state_, *subject_, pod, edit(node));
}

void Trial::remove(const Pod& pod) {
  const Cluster::Placement* placed = cluster_->find_placed(pod.uid);
  BERTH_CHECK(placed != nullptr);
  remove(*placed->pod, placed->node);
}

CycleState Trial::new_state(Time now) const {
  std::vector<TrialChange> changes;
  for (const auto& entry : changed_) {
    const NodeInfo& tried = entry.second;
    const auto list_extra = [&](const NodeInfo& with, const NodeInfo& without, std::int32_t count) {
      for (const Pod* pod : with.pods) {
        if (std::ranges::find(without.pods, pod) == without.pods.end()) changes.push_back({pod, &tried, count});
      }
    };
    list_extra(cluster_->node(tried.id), tried, -1);
    list_extra(tried, cluster_->node(tried.id), 1);
  }
  CycleState state(now);
  if (changes.empty()) return state;
  state.put(TrialChanges{std::make_shared<const std::vector<TrialChange>>(std::move(changes))});
  state.is_pod_specific = true;
  return state;
}

void Trial::ask_about(const Profile& profile, const Pod& pod, Time now) {
  subject_ = &pod;
  state_ = new_state(now);
  prepared_ = profile.pre_filter(state_, pod);
  // After a final refusal some plugins have no state to keep true.
  profile_ = prepared_.can_filter() ? &profile : nullptr;
}

Verdict Trial::fits(NodeId id) const {
  BERTH_CHECK(subject_ != nullptr);
  if (profile_ == nullptr) return prepared_.verdict;
  const NodeInfo& info = node(id);
  if (prepared_.leaves_out(info)) return profile_->left_out_by(prepared_.verdict.plugins);
  return profile_->filter(state_, *subject_, info);
}

}  // namespace berth
