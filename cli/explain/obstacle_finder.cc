#include "cli/explain/obstacle_finder.h"

#include <algorithm>
#include <span>

namespace berth {
namespace {

// Several plugins give one reason for a claim that is missing.
void add_obstacle_once(std::vector<Obstacle>& found, Obstacle obstacle) {
  if (std::ranges::count(found, obstacle.fact, &Obstacle::fact) == 0) found.push_back(std::move(obstacle));
}

}  // namespace

ObstacleFinder::ObstacleFinder(const Cluster& cluster, const Profile& profile, const Pod& pod, Time now)
    : profile_(profile), pod_(pod), trial_(cluster) {
  const Cluster::Placement* placed = cluster.find_placed(pod.uid);
  if (placed != nullptr && cluster.node(placed->node).node) trial_.remove(pod);
  state_ = trial_.new_state(now);
  run_pre_filters();
}

void ObstacleFinder::run_pre_filters() {
  for (const auto& plugin : profile_.points().pre_filter) {
    PreFilterResult result = plugin->pre_filter(state_, pod_);
    const std::span<const TrialChange> changes = trial_changes(state_);
    // As in a cycle, a refusal that taking the pod off its node may cure is left to the plugin's Filter.
    const bool filters =
        result.status.ok() || (!changes.empty() && result.status.code() == Status::Code::kUnschedulable);
    if (!filters) {
      state_.skipped_filters |= plugin.bit;
      if (!result.status.skipped()) add_obstacle_once(everywhere_, {result.status.message()});
      continue;
    }
    for (const TrialChange& change : changes) plugin->remove_pod(state_, pod_, *change.pod, *change.node);
    if (result.node_names)
      std::ranges::sort(named_nodes_.emplace_back(plugin.bit, std::move(*result.node_names)).second);
  }
}

PluginMask ObstacleFinder::add_obstacles(const CycleState& state, const NodeInfo& node, PluginMask plugins,
                                         std::vector<Obstacle>& found) const {
  PluginMask refusing = 0;
  for (const auto& filter : profile_.points().filter) {
    const Status status = profile_.run_filters(state, pod_, node, filter.bit & plugins).status;
    if (status.ok()) continue;
    refusing |= filter.bit;
    auto* explaining = dynamic_cast<ExplainPlugin*>(filter.plugin);
    std::vector<Obstacle> own;
    if (explaining != nullptr && status.rejected()) own = explaining->obstacles(state, pod_, node);
    if (own.empty()) {
      for (const std::string& reason : status.reasons()) own.push_back({reason});
    }
    for (Obstacle& obstacle : own) add_obstacle_once(found, std::move(obstacle));
  }
  return refusing;
}

std::vector<Obstacle> ObstacleFinder::obstacles_on(NodeId id) const {
  const NodeInfo& info = node(id);
  std::vector<Obstacle> found = everywhere_;
  PluginMask refusing = add_obstacles(state_, info, kAllPlugins, found);

  const auto outranks = [&](const Pod* other) { return !profile_.outranks(pod_, *other) && other->uid != pod_.uid; };
  if (const auto first = std::ranges::find_if(info.nominees, outranks); first != info.nominees.end()) {
    CycleState crowded_state = state_;
    NodeInfo crowded = info;
    for (const Pod* nominee : info.nominees) {
      if (outranks(nominee)) profile_.add_pod(crowded_state, pod_, *nominee, crowded);
    }
    const std::size_t known = found.size();
    refusing |= add_obstacles(crowded_state, crowded, ~refusing, found);
    for (Obstacle& each : std::span(found).subspan(known))
      each.fact += " once " + (*first)->key() + ", nominated here, arrives";
  }
  for (const auto& [plugin, names] : named_nodes_) {
    if ((plugin & refusing) == 0 && !std::ranges::binary_search(names, info.name()))
      found.push_back({"is not among the nodes that " + profile_.name_of(plugin) + " allows"});
  }
  return found;
}

}  // namespace berth
