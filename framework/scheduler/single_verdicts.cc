#include "framework/scheduler/single_verdicts.h"

namespace berth {
namespace {

// The filters that run before any that reads more than the node and its pods.
PluginMask leading_local_filters(const Profile& profile, const CycleState& state) {
  PluginMask filters = 0;
  for (const auto& each : profile.points().filter) {
    if ((each.bit & state.skipped_filters) != 0) continue;
    if (each->reads() > Reads::kNodeAndPods) break;
    filters |= each.bit;
  }
  return filters;
}

}  // namespace

std::vector<Diagnosis::Entry> SingleVerdicts::judge(const Profile& profile, const CycleState& state, const Pod& pod,
                                                    const std::set<NodeId>& nodes) {
  if (nodes.empty()) return {};
  // A nominee is judged without itself, so its verdicts are not those of its shape.
  const bool is_like_its_shape = !state.is_pod_specific && cluster_.find_nominee(pod.uid) == nullptr;
  const PluginMask lasting = is_like_its_shape ? leading_local_filters(profile, state) : 0;
  OfShape& kept = by_shape_[pod.shape.get()];
  const std::uint64_t epoch = profile.shielded_from(pod) ? cluster_.epoch() : 0;
  if (kept.profile != &profile || kept.skipped_filters != state.skipped_filters || kept.epoch != epoch ||
      kept.refusals.size() > 2 * nodes.size())
    kept = {pod.shape, &profile, state.skipped_filters, epoch};
  std::vector<Diagnosis::Entry> entries;
  entries.reserve(nodes.size());
  for (const NodeId id : nodes) {
    const NodeInfo& node = cluster_.node(id);
    const auto known = lasting != 0 ? kept.refusals.find(id) : kept.refusals.end();
    if (known != kept.refusals.end() && known->second.version == node.version &&
        known->second.load_version == node.load_version) {
      entries.push_back({id, known->second.verdict});
      continue;
    }
    const Verdict& verdict = entries.emplace_back(Diagnosis::Entry{id, profile.filter(state, pod, node)}).verdict;
    if (verdict.status.rejected() && (verdict.plugins & lasting) != 0)
      kept.refusals[id] = {node.version, node.load_version, verdict};
  }
  return entries;
}

}  // namespace berth
