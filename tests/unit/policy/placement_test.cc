#include <absl/strings/str_join.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

class Policy : public testing::Test {
 protected:
  explicit Policy(const Rig::Options& options = {}) : rig(options) {
    for (const char* pool : {"od", "spot", "other"}) rig.put(make_node(pool, 2000, {{"pool", pool}}));
  }

  std::string place(const PodShape& shape = make_shape(), int count = 1) {
    std::vector<std::string> nodes;
    while (count-- > 0) {
      const std::string name = "p" + std::to_string(++made);
      rig.put(edited(make_pod(name, shape), [&](Pod& pod) { pod.created = rig.now; }));
      rig.settle();
      nodes.push_back(rig.node_of(name).empty() ? "-" : rig.node_of(name));
    }
    return absl::StrJoin(nodes, " ");
  }

  Rig rig;
  int made = 0;
};

TEST_F(Policy, PreferAllowsOtherNodesLastAndRequiredNever) {
  rig.put(make_policy({make_unit("spot", 0, 1), make_unit("od", 5, 1)}));
  EXPECT_EQ(place(make_shape(), 3), "od spot -");
  rig.put(
      make_policy({make_unit("spot", 0, 2), make_unit("od", 5, 1)}, [](PolicySpec& spec) { spec.required = false; }));
  rig.settle();
  EXPECT_EQ(place(), "other");
  EXPECT_EQ(rig.node_of("p3"), "spot");
}

TEST_F(Policy, MaxResourcesCapsSummedRequests) {
  PolicyUnit od = make_unit("od", 5);
  od.max_resources = {{"cpu", 1000}};
  rig.put(make_policy({od, make_unit("spot", 0)}));
  EXPECT_EQ(place(make_shape(400), 3), "od od spot");
  EXPECT_EQ(place(make_shape(200), 2), "od spot");
}

TEST_F(Policy, ForceMaxNumWaitsWhileTheUnitIsUnderItsCap) {
  rig.put(
      make_policy({make_unit("od", 5, 2), make_unit("spot", 0)}, [](PolicySpec& spec) { spec.force_max_num = true; }));
  EXPECT_EQ(place(make_shape(1500), 2), "od -");
  EXPECT_THAT(rig.decisions.back().message,
              testing::HasSubstr("come after unit od of ResourcePolicy web (1 of 2 pods)"));
  EXPECT_EQ(place(make_shape(100)), "od");
  EXPECT_EQ(rig.node_of("p2"), "spot");
}

TEST_F(Policy, FallbackAfterEndsTheWaitWithNoOtherEvent) {
  PolicyUnit od = make_unit("od", 5, 2);
  od.fallback_after = std::chrono::minutes(5);
  rig.put(make_policy({od, make_unit("spot", 0)}, [](PolicySpec& spec) { spec.force_max_num = true; }));
  EXPECT_EQ(place(make_shape(1500), 2), "od -");
  rig.pass(std::chrono::seconds(299));
  EXPECT_EQ(rig.node_of("p2"), "");
  rig.pass(std::chrono::seconds(1));
  EXPECT_EQ(rig.node_of("p2"), "spot");
}

TEST_F(Policy, FallbackAfterEndsTheWaitAlsoWhenTheLowerUnitWasFull) {
  PolicyUnit od = make_unit("od", 5);
  od.fallback_after = std::chrono::minutes(1);
  rig.put(make_policy({od, make_unit("spot", 0)}, [](PolicySpec& spec) { spec.required = true; }));
  const PodPtr cheap = make_pod("cheap", make_shape(2000, "x", 0), "spot");
  rig.put(cheap);
  for (const char* node : {"od", "other"}) rig.put(make_pod(node, make_shape(2000, "x", 10), node));
  EXPECT_EQ(place(make_shape(1000, "web", 10)), "-");
  rig.erase(cheap);
  rig.pass(std::chrono::seconds(59));
  EXPECT_EQ(rig.node_of("p1"), "");
  rig.pass(std::chrono::seconds(1));
  EXPECT_EQ(rig.node_of("p1"), "spot");
}

TEST_F(Policy, LikePodsOfDifferentAgesWaitForDifferentTimes) {
  PolicyUnit od = make_unit("absent", 5);
  od.fallback_after = std::chrono::minutes(5);
  rig.put(make_policy({od, make_unit("spot", 0)}));
  EXPECT_EQ(place(), "-");
  rig.pass(std::chrono::minutes(1));
  EXPECT_EQ(place(), "-");
  rig.pass(std::chrono::minutes(4));
  EXPECT_EQ(rig.node_of("p1") + "," + rig.node_of("p2"), "spot,");
  rig.pass(std::chrono::minutes(1));
  EXPECT_EQ(rig.node_of("p2"), "spot");
}

TEST_F(Policy, TwoPoliciesHoldAPodAndNoneHoldsADaemon) {
  rig.put(make_policy({make_unit("od", 0)}));
  rig.put(edited(make_policy({make_unit("od", 0, 0)}), [](ResourcePolicy& policy) { policy.name = "also"; }));
  EXPECT_EQ(place(), "-");
  EXPECT_THAT(rig.decisions.back().message, testing::HasSubstr("more than one ResourcePolicy: also, web"));
  PodShape daemon = make_shape();
  daemon.controller.kind = "DaemonSet";
  EXPECT_NE(place(daemon), "-");
}

TEST_F(Policy, PreemptionGoesToTheHighestTierThatTheCapAllows) {
  rig.put(make_policy({make_unit("od", 5, 1), make_unit("spot", 0)}));
  rig.put(make_pod("dear-1", make_shape(1000, "x", 5), "od"));
  rig.put(make_pod("dear-2", make_shape(1000, "x", 5), "od"));
  rig.put(make_pod("cheap", make_shape(2000, "x", 0), "spot"));
  EXPECT_EQ(place(make_shape(1000, "web", 9), 2), "od spot");
  EXPECT_EQ(rig.node_of("dear-1") + rig.node_of("dear-2"), "od");
}

TEST_F(Policy, ANominationCountsAgainstTheCap) {
  rig.put(make_policy({make_unit("od", 5, 1)}));
  rig.put(make_pod("victim", make_shape(1000, "x"), "od"));
  rig.put(make_pod("urgent", make_shape(1500, "web", 9)));
  rig.put(make_pod("small", make_shape(100, "web", 9)));
  rig.settle(false);
  EXPECT_THAT(rig.decisions.back().message, testing::HasSubstr("at its cap (1 of 1 pods)"));
  rig.settle();
  EXPECT_EQ(rig.node_of("urgent") + "," + rig.node_of("small"), "od,");
}

TEST_F(Policy, ThePodsOfADeletedNodeCountInItsUnitUntilTheyGo) {
  rig.put(make_policy({make_unit("spot", 0, 5), make_unit("od", 5, 1)}));
  EXPECT_EQ(place(), "od");
  rig.erase(make_node("od"));
  rig.put(make_node("od-2", 2000, {{"pool", "od"}}));
  EXPECT_EQ(place(), "spot");
  rig.put(make_policy({make_unit("spot", 0, 5), make_unit("od", 5, 2)}));
  EXPECT_EQ(place(make_shape(), 2), "od-2 spot");
  rig.erase(make_pod("p1"));
  EXPECT_EQ(place(), "od-2");
}

TEST_F(Policy, AnOlderPodCountsOnceBerthHasPlacedItUnderThePolicy) {
  rig.put(edited(make_policy({make_unit("od", 5, 1), make_unit("spot", 0)},
                             [](PolicySpec& spec) { spec.ignore_previous_pods = true; }),
                 [&](ResourcePolicy& policy) { policy.created = rig.now + std::chrono::hours(1); }));
  rig.put(make_pod("previous", make_shape(), "od"));
  EXPECT_EQ(place(make_shape(), 2), "od spot");
}

class WeightedPolicy : public Policy {
 protected:
  WeightedPolicy() : Policy({"{pluginConfig: [{name: resourcepolicy, args: {order: Weighted}}]}"}) {}
};

TEST_F(WeightedPolicy, OtherScoresCanOutvoteTheOrder) {
  rig.put(make_policy({make_unit("od", 10), make_unit("spot", 5)}));
  EXPECT_EQ(place(make_shape(), 2), "od od");
  PodShape likes_spot = make_shape();
  likes_spot.node_affinity.preferred = {{1, {{{"pool", Operator::kIn, {"spot"}}}}}};
  EXPECT_EQ(place(likes_spot), "spot");
}

}  // namespace

}  // namespace berth
