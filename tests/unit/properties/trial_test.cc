#include "framework/profile/trial.h"

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/generator.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

// A random cluster, and the profile that judges it.
class TrialWorld {
 public:
  static constexpr int kNodes = 12;

  explicit TrialWorld(std::uint64_t seed)
      : random(seed),
        rig({.profile = "{plugins: {multiPoint: {enabled: [{name: Witness}]}}}", .extend = [this](Registry& registry) {
               registry.add({"Witness", [this](const PluginContext& context) {
                               profile = &context.profile;
                               return std::make_unique<Witness>();
                             }});
             }}) {
    for (int i = 0; i < kNodes; ++i) rig.put(random.node("n" + std::to_string(i)));
    for (int i = 0; i < 20; ++i) rig.put(pods.emplace_back(some_pod("p" + std::to_string(i))));
  }

  PodPtr some_pod(const std::string& name) {
    return make_pod(name, random.shape(), "n" + std::to_string(random.below(kNodes)));
  }

  Generator random;
  const Profile* profile = nullptr;
  Rig rig;
  std::vector<PodPtr> pods;

 private:
  struct Witness final : PreEnqueuePlugin {
    Status pre_enqueue(const Pod& /*pod*/) override { return Status::success(); }
  };
};

std::map<std::string, std::string> by_node(const Explanation& explanation) {
  std::map<std::string, std::string> findings = {{"", explanation.decision.node + explanation.decision.message}};
  for (const Explanation::Feasible& each : explanation.feasible) findings[each.node] = std::to_string(each.total);
  for (const Explanation::Rejected& each : explanation.rejected) findings[each.node] = each.plugin;
  return findings;
}

TEST(Trial, APlacedPodIsExplainedAsIfItWereNotThereAndTheViewIsLeftAlone) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(30) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    TrialWorld world(seed);
    Rig& rig = world.rig;
    for (const PodPtr& pod : world.pods) {
      const std::uint64_t version = rig.cluster().load_version();
      const auto lifted = by_node(rig.scheduler.explain(pod, rig.now));
      EXPECT_EQ(rig.cluster().load_version(), version);
      rig.erase(pod);
      ASSERT_EQ(lifted, by_node(rig.scheduler.explain(pod, rig.now))) << pod->name;
      rig.put(pod);
    }
  }
}

TEST(Trial, APodFitsExactlyWhereItWouldAfterTheSameChangesToTheCluster) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(300) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    TrialWorld world(seed);
    const Cluster& cluster = world.rig.cluster();
    const PodPtr subject = make_pod("subject", world.random.shape());
    const auto verdicts = [&](const Trial& trial) {
      std::vector<std::string> messages;
      cluster.for_each_node([&](const NodeInfo& node) { messages.push_back(trial.fits(node.id).status.message()); });
      return messages;
    };
    const std::vector<PodPtr> added = {world.some_pod("a"), world.some_pod("b"), world.some_pod("c")};
    Trial trial(cluster);
    for (const PodPtr& pod : added) trial.place(*pod, cluster.find_node(pod->node_name)->id);
    trial.remove(*world.pods[0]);
    trial.ask_about(*world.profile, *subject, world.rig.now);
    trial.remove(*world.pods[1]);
    trial.remove(*added[0], cluster.find_node(added[0]->node_name)->id);
    const std::vector<std::string> tried = verdicts(trial);

    for (const PodPtr& pod : {added[1], added[2]}) world.rig.put(pod);
    for (const PodPtr& pod : {world.pods[0], world.pods[1]}) world.rig.erase(pod);
    Trial real(cluster);
    real.ask_about(*world.profile, *subject, world.rig.now);
    EXPECT_EQ(tried, verdicts(real));
  }
}

}  // namespace
}  // namespace berth
