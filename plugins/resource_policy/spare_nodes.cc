#include "plugins/resource_policy/spare_nodes.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "plugins/resource_policy/policy_plugin.h"

namespace berth {
namespace {

// A step is a look at one node's resources. Running the filters on a node costs about this many, and so does telling
// the plugins of one pod that the trial has moved.
constexpr std::int64_t kStepsPerFilter = 10;
constexpr std::int64_t kMaxSteps = 1'000'000;

bool needs_a_new_home(const Pod* pod) { return !pod->terminating && !belongs_to_its_node(*pod->shape); }

}  // namespace

double load_of(const NodeInfo& node) {
  const auto share = [&](std::string_view resource) {
    const std::int64_t allocatable = std::max<std::int64_t>(node.node->allocatable.get(resource), 1);
    return static_cast<double>(node.requested.get(resource)) / static_cast<double>(allocatable);
  };
  return std::max(share(kCpu), share(kMemory));
}

SpareNodes::SpareNodes(Handle& handle, const PolicyIndex& index, const Profile& stand_in)
    : handle_(handle), index_(index), stand_in_(stand_in), trial_(index.cluster()) {
  std::vector<std::tuple<double, std::string_view, NodeId>> nodes;
  index.cluster().for_each_node([&](const NodeInfo& node) {
    if (!is_closed(*node.node) && !is_dead(*node.node)) nodes.emplace_back(load_of(node), node.name(), node.id);
  });
  std::ranges::sort(nodes, std::greater<>());
  for (const auto& [load, name, id] : nodes) receivers_.push_back(id);
}

bool SpareNodes::is_exhausted() const { return steps_ >= kMaxSteps; }

NodeId SpareNodes::move_pod(Trial& trial, const Pod& pod, NodeId source, std::size_t& from) {
  Pod& replacement = replacements_.emplace_back(pod);
  replacement.node_name.clear();
  const Profile* profile = handle_.profile_for(pod);
  trial.ask_about(profile != nullptr ? *profile : stand_in_, replacement, handle_.now());
  steps_ += kStepsPerFilter * (2 * moved_pods_ + std::ssize(index_.cluster().node(source).pods));
  const UnitChoices* choices = ResourcePolicyPlugin::choices_in(trial.state());
  const auto suits = [&](const NodeInfo& node) {
    // An autoscaler removes an empty node first, so only one in a better unit can be counted on.
    const auto is_empty = [&] { return std::ranges::none_of(node.pods, needs_a_new_home); };
    if (choices == nullptr) return !is_empty();
    const PolicyUsage& usage = choices->usage();
    const UnitId unit = usage.unit_of(node.id);
    const std::int32_t gain = usage.tier_of(unit) - usage.tier_of(usage.unit_of(source));
    return (gain >= 0 || !usage.splits_at(usage.unit_of(source))) && (gain > 0 || !is_empty()) &&
           choices->has_room(unit);
  };
  for (; from < receivers_.size(); ++from, ++steps_) {
    const NodeInfo& node = trial.node(receivers_[from]);
    if (node.id == source || !has_free_resources(node, pod) || spare_.contains(node.id) || !suits(node)) continue;
    steps_ += kStepsPerFilter;
    if (!trial.fits(node.id).status.ok()) continue;
    trial.place(replacement, receivers_[from]);
    return receivers_[from];
  }
  return kNoNode;
}

bool SpareNodes::try_to_spare(const NodeInfo& node) {
  std::vector<const Pod*> pods;
  std::ranges::copy_if(node.pods, std::back_inserter(pods), needs_a_new_home);
  std::ranges::sort(pods, std::greater<>(), [](const Pod* pod) {
    return std::tie(pod->requests().cpu_millis, pod->requests().memory_bytes, pod->name);
  });
  Trial trial = trial_;
  for (const Pod* pod : pods) trial.remove(*pod, node.id);
  std::vector<NodeId> homes;
  std::size_t from = 0;
  for (std::size_t i = 0; i < pods.size(); ++i) {
    // The nodes that have refused a pod refuse the like pod after it too, unless its spread has changed.
    if (i > 0 && (pods[i]->shape != pods[i - 1]->shape || !pods[i]->shape->spread.empty())) from = 0;
    if (homes.emplace_back(move_pod(trial, *pods[i], node.id, from)) == kNoNode) return false;
  }
  trial_ = std::move(trial);
  moved_pods_ += std::ssize(pods);
  spare_.insert(node.id);
  needed_.insert(homes.begin(), homes.end());
  return true;
}

}  // namespace berth
