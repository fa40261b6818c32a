#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>

#include "framework/plugin/planner.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

// It writes its journal in the last hook of a change, which is after the scheduler's own indexes have seen the change.
class ChangedNodes final : public ClusterIndex {
 public:
  explicit ChangedNodes(const Cluster& /*cluster*/) {}
  void after_pods_change(const NodeInfo& node) override { journal.record(node.id); }

  Journal journal{1024};
};

class OnePodOnANode final : public FilterPlugin {
 public:
  explicit OnePodOnANode(const PluginContext& context) : changed_(context.handle.cluster().index<ChangedNodes>()) {}

  [[nodiscard]] Reads reads() const override { return Reads::kNodeAndPods; }
  Status filter(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& node) override {
    return node.pods.empty() ? Status() : Status::unschedulable("taken");
  }
  void plan_filter(const Pod& /*pod*/, Planner& planner) override {
    const auto pods_on = [](const NodeInfo& node) { return static_cast<std::int32_t>(node.pods.size()); };
    planner.reject_by("pods", [&] { return Column{.value = pods_on, .journal = &changed_.journal}; });
  }

 private:
  const ChangedNodes& changed_;
};

TEST(PluginColumns, AValueThatFollowsANodesPodsIsReadAgainHoweverLateItsJournalIsWritten) {
  Rig rig({.profile = "{plugins: {multiPoint: {enabled: [{name: OnePodOnANode}]}}}", .extend = [](Registry& registry) {
             registry.add({"OnePodOnANode",
                           [](const PluginContext& context) { return std::make_unique<OnePodOnANode>(context); }});
           }});
  rig.put(make_node("large", 64'000));
  rig.put(make_node("small", 1000));
  for (const std::string pod : {"first", "second", "third"}) rig.put(make_pod(pod));
  rig.settle();
  EXPECT_EQ(rig.node_of("first"), "large");
  EXPECT_EQ(rig.node_of("second"), "small");
  EXPECT_EQ(rig.node_of("third"), "");
}

}  // namespace
}  // namespace berth
