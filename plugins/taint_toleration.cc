#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/planner.h"
#include "plugins/entries.h"
#include "plugins/normalize.h"

namespace berth {
namespace {

constexpr std::string_view kHardTaintKernel = "TaintToleration/Filter";
constexpr std::string_view kSoftTaintKernel = "TaintToleration/Score";

std::int32_t untolerated_soft_taints(const std::vector<Toleration>& tolerations, const Node& node) {
  return static_cast<std::int32_t>(std::ranges::count_if(node.taints, [&](const Taint& taint) {
    return taint.effect == TaintEffect::kPreferNoSchedule && !tolerates(tolerations, taint);
  }));
}

void plan_taints(const Pod& pod, std::string_view kernel, Planner& planner) {
  planner.run_in_shards(CacheKey::of(pod.shape->tolerations), kernel,
                        [&] { return NodeRules{pod.shape->tolerations}; });
}

// Most clusters have no PreferNoSchedule taint most of the time, and scoring then need not read any Node.
class SoftTaints final : public ClusterIndex {
 public:
  explicit SoftTaints(const Cluster& /*cluster*/) {}

  void node_changed(const NodeInfo& info, const Node* before) override {
    const bool existed = exist();
    count_ += count_on(info.node.get()) - count_on(before);
    if (exist() != existed) ++revision_;
  }

  [[nodiscard]] bool exist() const { return count_ != 0; }
  // Rises when exist() changes.
  [[nodiscard]] const std::uint64_t& revision() const { return revision_; }

 private:
  static std::int64_t count_on(const Node* node) { return node != nullptr ? untolerated_soft_taints({}, *node) : 0; }

  std::int64_t count_ = 0;
  std::uint64_t revision_ = 0;
};

class TaintToleration final : public FilterPlugin, public ScorePlugin, public ExplainPlugin {
 public:
  explicit TaintToleration(const PluginContext& context) : soft_taints_(context.handle.cluster().index<SoftTaints>()) {
    context.args.allow_only({});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return kNodeAdded | kNodeTaintsChanged; }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    return event.node != nullptr && tolerates_hard_taints(pod.shape->tolerations, *event.node->node);
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return tolerates_hard_taints(pod.shape->tolerations, *node.node) ? Status::success() : tainted_;
  }

  std::int64_t score(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return soft_taints_.exist() ? untolerated_soft_taints(pod.shape->tolerations, *node.node) : 0;
  }

  Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                   std::span<std::int64_t> scores) override {
    scale_to_highest(scores, true);
    return Status::success();
  }

  void plan_filter(const Pod& pod, Planner& planner) override { plan_taints(pod, kHardTaintKernel, planner); }
  void plan_score(const Pod& pod, Planner& planner) override {
    planner.depends_on({&soft_taints_.revision()});
    if (soft_taints_.exist()) return plan_taints(pod, kSoftTaintKernel, planner);
    // All nodes get the full score, which still counts in the totals that users see.
    planner.group_by("", [] {
      return Column{.value = [](const NodeInfo& /*node*/) { return 0; }, .cells = [] { return Column::Cells(); }};
    });
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    for (const Taint& taint : node.node->taints) {
      if (taint.effect == TaintEffect::kPreferNoSchedule || tolerates(pod.shape->tolerations, taint)) continue;
      const std::string text = taint.key + (taint.value.empty() ? "" : "=" + taint.value) +
                               (taint.effect == TaintEffect::kNoExecute ? ":NoExecute" : ":NoSchedule");
      // A cordon, which NodeUnschedulable reports, comes with this taint.
      if (node.node->unschedulable && taint.key == "node.kubernetes.io/unschedulable") {
        found.push_back({"is cordoned", "uncordon the node"});
      } else {
        found.push_back({"has the taint " + text, "tolerate " + text});
      }
    }
    return found;
  }

 private:
  const SoftTaints& soft_taints_;
  const Status tainted_ = Status::unresolvable("node(s) had untolerated taint(s)");
};

}  // namespace

void add_taint_toleration(Registry& registry) {
  registry.add(default_entry<TaintToleration>("TaintToleration", 3));
  registry.add_kernel(Kernel::for_nodes(std::string(kHardTaintKernel), [](const NodeRules& rules, const Node& node) {
    return tolerates_hard_taints(rules.tolerations, node) ? 0 : 1;
  }));
  registry.add_kernel(Kernel::for_nodes(std::string(kSoftTaintKernel), [](const NodeRules& rules, const Node& node) {
    return untolerated_soft_taints(rules.tolerations, node);
  }));
}

}  // namespace berth
