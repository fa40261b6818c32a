#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/planner.h"
#include "plugins/entries.h"
#include "plugins/node_resources/kernels.h"
#include "plugins/node_resources/scored_resources.h"
#include "plugins/node_resources/scored_room.h"

namespace berth {
namespace {

class BalancedAllocation final : public PreScorePlugin, public ScorePlugin {
 public:
  explicit BalancedAllocation(const PluginContext& context)
      : resources_(scored_resources(context.args["resources"])),
        room_(context.handle, resources_),
        scores_change_(context.handle.release().at_least(36)) {
    context.args.allow_only({"resources"});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kNodeAndPods; }

  Status pre_score(CycleState& /*state*/, const Pod& pod, std::span<const Candidate> /*candidates*/) override {
    return requests_any(pod) ? Status::success() : Status::skip();
  }

  std::int64_t score(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return score_with(pod, room_.sourced(pod), node);
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    if (room_.plan(pod, planner, [this](const auto&... all) { return score_with(all...); }) || !requests_any(pod))
      return;
    KernelCall call{std::string(scores_change_ ? kBalanceChangeKernel : kBalancedKernel)};
    for (const ScoredResource& resource : resources_) {
      const std::int64_t request = pod.requests().get(resource.name);
      if (!is_scored(resource.name, request)) continue;
      call.resources.push_back(resource.name);
      call.parameters.push_back(static_cast<double>(request));
    }
    planner.score_by(std::move(call));
  }

 private:
  [[nodiscard]] std::int64_t score_with(const Pod& pod, const Resources& sourced, const NodeInfo& node) const {
    const std::int32_t with_pod = balance(pod, sourced, node, true);
    return scores_change_ ? balance_change_score(with_pod, balance(pod, sourced, node, false)) : with_pod;
  }

  [[nodiscard]] std::int32_t balance(const Pod& pod, const Resources& sourced, const NodeInfo& node,
                                     bool with_pod) const {
    absl::InlinedVector<double, 4> fractions;
    for (const auto& [name, weight] : resources_) {
      const bool is_sourced = !sourced.scalars.empty() && sourced.get(name) != 0;
      const std::int64_t request = (is_sourced ? sourced : pod.requests()).get(name);
      const Stock stock =
          is_sourced ? room_.stock(node, name) : Stock{node.node->allocatable.get(name), node.requested.get(name)};
      if (!is_scored(name, request) || stock.capacity <= 0) continue;
      const double used = static_cast<double>(stock.used) + static_cast<double>(with_pod ? request : 0);
      fractions.push_back(std::clamp(used / static_cast<double>(stock.capacity), 0.0, 1.0));
    }
    return balance_score({fractions.data(), fractions.size()});
  }

  [[nodiscard]] bool requests_any(const Pod& pod) const {
    return std::ranges::any_of(
               resources_,
               [&](const ScoredResource& each) { return each.name != kPods && pod.requests().get(each.name) != 0; }) ||
           room_.sourced(pod) != Resources();
  }

  std::vector<ScoredResource> resources_;
  ScoredRoom room_;
  bool scores_change_;
};

}  // namespace

void add_balanced_allocation(Registry& registry) {
  registry.add(default_entry<BalancedAllocation>("NodeResourcesBalancedAllocation"));
}

}  // namespace berth
