#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "plugins/resource_policy/deletion_cost.h"
#include "plugins/resource_policy/placeholder.h"
#include "plugins/resource_policy/policy_status.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/unit/gangs/gang_rig.h"

namespace berth {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using Split = std::map<std::string, int>;

// One ReplicaSet, whose controller and kubelets the test plays, on a node of each pool.
class Replicas : public testing::Test {
 protected:
  Replicas() { add_node("od"); }

  void add_node(const std::string& pool, std::int64_t cpu = 100'000) {
    rig.put(make_node(pool, cpu, {{"pool", pool}}));
  }
  void want(std::int32_t replicas) {
    rig.put(std::make_shared<const ReplicaSet>(ReplicaSet{{"default", "web"}, LabelSelector::nothing(), replicas}));
  }
  void create(int count, std::int32_t priority = 0) {
    PodShape shape = make_shape(100, "web", priority);
    shape.controller = {"apps/v1", "ReplicaSet", "web", "set"};
    for (const auto& [key, value] : labels) shape.labels.set(key, value);
    while (count-- > 0) {
      rig.put(edited(make_pod("web-" + std::to_string(++made), shape), [&](Pod& pod) {
        pod.created = rig.now;
        pod.annotations = annotations;
      }));
    }
    rig.settle();
  }
  std::vector<PodPtr> running() {
    std::vector<PodPtr> pods;
    for (const auto& [uid, placed] : rig.cluster().placed()) {
      if (placed.pod->name.starts_with("web-")) pods.push_back(placed.pod);
    }
    std::ranges::sort(pods, std::greater<>(), [](const PodPtr& pod) { return own_cost(*pod); });
    return pods;
  }
  void become_ready() {
    for (const PodPtr& pod : running()) rig.put(edited(pod, [](Pod& next) { next.ready = true; }));
  }
  Split split() {
    Split counts;
    for (const PodPtr& pod : running()) ++counts[pod->node_name];
    return counts;
  }
  // Lets the controller make a pass, and returns the evictions that it asks for, which get `outcome`.
  std::vector<PodPtr> evictions(const absl::Status& outcome = absl::OkStatus()) {
    for (int turn = 0; turn < 4; ++turn) rig.pass(seconds(1));
    std::vector<PodPtr> pods;
    for (Rig::Sent& each : std::exchange(rig.sent, {})) {
      const auto* eviction = std::get_if<RequestEviction>(&each.write);
      if (eviction != nullptr) pods.push_back(eviction->pod);
      if (each.done) each.done(eviction != nullptr ? outcome : absl::OkStatus());
    }
    return pods;
  }
  const PolicyUsage& usage() { return *rig.cluster().index<PolicyIndex>().find("default", "web"); }
  std::vector<std::string> raised() {
    std::vector<std::string> types;
    const PolicyStatus status = status_of(rig.cluster().index<PolicyIndex>(), usage(),
                                          rank_for_scale_down(rig.cluster().index<PolicyIndex>(), usage()),
                                          rig.scheduler.pending_pods(), rig.now);
    for (const PolicyStatus::Condition& each : status.conditions) {
      if (each.holds) types.push_back(each.type);
    }
    return types;
  }
  // Three replicas sit on spot, and then on-demand, with a cap of two, gets its node.
  void sit_too_low(PolicySpec::Rebalance rebalance = {1, minutes(10)}) {
    rig.erase(make_node("od"));
    add_node("spot");
    rig.put(make_policy({make_unit("od", 5, 2), make_unit("spot", 0)},
                        [&](PolicySpec& spec) { spec.rebalance = rebalance; }));
    want(3);
    create(3);
    become_ready();
    add_node("od", 200);
  }

  Rig rig;
  Labels labels;
  Labels annotations;
  int made = 0;
};

PolicyUnit overflowing(std::int32_t cap, std::optional<std::int32_t> total) {
  PolicyUnit unit = make_unit("od", 5, cap);
  unit.overflow = {minutes(2), total};
  return unit;
}

PolicyUnit with_percent(std::int32_t percent, std::optional<std::int32_t> cap = std::nullopt) {
  PolicyUnit unit = make_unit("od", 5, cap);
  unit.max_percent = percent;
  return unit;
}

TEST_F(Replicas, OverflowOpensAfterItsWaitAndUpToItsTotal) {
  rig.put(make_policy({overflowing(3, 8), make_unit("spot", 0)}));
  create(10);
  rig.pass(seconds(119));
  rig.settle();
  EXPECT_EQ(split(), (Split{{"od", 3}}));
  create(1);
  rig.pass(seconds(1));
  rig.settle();
  EXPECT_EQ(split(), (Split{{"od", 8}}));
  EXPECT_EQ(rig.node_of("web-11"), "");
  EXPECT_EQ(std::ranges::count_if(running(), [](const PodPtr& pod) { return *own_cost(*pod) < 0; }), 5);
  EXPECT_THAT(raised(), testing::UnorderedElementsAre("OverflowInUse", "PodsWaiting", "UnitsWithoutNodes"));
}

TEST_F(Replicas, AWaitThatAnotherLeaderBeganCountsAndALowerUnitComesBeforeOverflow) {
  rig.put(make_policy({overflowing(0, std::nullopt), make_unit("spot", 0)}));
  add_node("spot", 100);
  for (const char* name : {"first", "second"}) {
    rig.put(edited(make_pod(name), [&](Pod& pod) {
      pod.pending =
          std::make_shared<const PendingCondition>(PendingCondition{"Unschedulable", "", 0, rig.now - minutes(2)});
    }));
  }
  rig.settle();
  EXPECT_EQ(rig.node_of("first") + ' ' + rig.node_of("second"), "spot od");
}

TEST_F(Replicas, AShareHoldsAtEverySizeWhetherOrNotTheNewSizeIsSeenFirst) {
  add_node("spot");
  for (const std::int32_t percent : {1, 30, 50, 67, 100}) {
    for (const bool knows_size : {true, false}) {
      rig.put(make_policy({with_percent(percent), make_unit("spot", 0)}));
      want(knows_size ? 40 : 0);
      create(40);
      for (const PodRank& rank : rank_for_scale_down(rig.cluster().index<PolicyIndex>(), usage()))
        EXPECT_EQ(own_cost(*rank.member->pod), rank.cost) << "the Binding's cost needs no correction at " << percent;
      for (std::vector<PodPtr> pods = running(); !pods.empty(); pods.pop_back()) {
        ASSERT_EQ(split()["od"], (std::ssize(pods) * percent + 99) / 100) << percent << "% of " << pods.size();
        rig.erase(pods.back());
      }
    }
  }
}

TEST_F(Replicas, TheLowerOfCountAndPercentWins) {
  add_node("spot");
  rig.put(make_policy({with_percent(50, 3), make_unit("spot", 0)}));
  want(4);
  create(4);
  EXPECT_EQ(split()["od"], 2);
  want(20);
  create(16);
  EXPECT_EQ(split()["od"], 3);
}

TEST_F(Replicas, ANewPodWaitsForATerminatingPodsPlaceButNotForEver) {
  add_node("spot");
  rig.put(make_policy({make_unit("od", 5, 1), make_unit("spot", 0)}, [](PolicySpec& spec) {
    spec.waits_for_terminating = true;
    spec.ignore_terminating_pods = false;
  }));
  const auto terminate = [&] { rig.put(edited(running().front(), [](Pod& pod) { pod.terminating = true; })); };
  create(1);
  terminate();
  create(2);
  EXPECT_EQ(split(), (Split{{"od", 1}}));
  rig.erase(running().front());
  rig.pass(seconds(10));
  rig.settle();
  EXPECT_EQ(split(), (Split{{"od", 1}, {"spot", 1}}));
  terminate();
  create(1);
  EXPECT_EQ(split()["spot"], 1);
  rig.pass(minutes(10));
  rig.settle();
  EXPECT_EQ(split()["spot"], 2);
}

TEST_F(Replicas, TheHighestPrecedenceGovernsAPodAndCountsIt) {
  add_node("spot");
  rig.put(make_policy({make_unit("od", 0)}));
  const auto own = edited(make_policy({make_unit("spot", 0)}), [](ResourcePolicy& policy) {
    policy.name = "own";
    policy.spec.precedence = 1;
  });
  rig.put(own);
  create(2);
  EXPECT_EQ(split(), (Split{{"spot", 2}}));
  EXPECT_THAT(raised(), testing::ElementsAre("NoPodsSelected"));
  rig.erase(own);
  create(1);
  EXPECT_EQ(usage().members().size(), 3);
  EXPECT_EQ(split()["od"], 1);
}

TEST_F(Replicas, BeforeNextUnitPreemptsWhereItCanAndElseGoesOn) {
  add_node("od", 100);
  add_node("spot");
  rig.put(make_pod("batch", make_shape(100, "batch", 1), "od"));
  const auto units = {make_unit("od", 5), make_unit("spot", 0)};
  rig.put(make_policy(units));
  create(1, 9);
  EXPECT_EQ(split(), (Split{{"spot", 1}}));
  rig.put(make_policy(units, [](PolicySpec& spec) { spec.preempts_before_next_unit = true; }));
  create(1, 1);
  EXPECT_EQ(split(), (Split{{"spot", 2}}));
  create(2, 9);
  rig.pass(seconds(10));
  rig.settle();
  EXPECT_EQ(split(), (Split{{"od", 1}, {"spot", 3}}));
  EXPECT_EQ(rig.node_of("batch"), "");
}

TEST_F(Replicas, AMoveWaitsForAgeKeepsItsRoomAndWaitsForItsReplacement) {
  sit_too_low();
  EXPECT_THAT(raised(), testing::ElementsAre("HigherUnitHasRoom"));
  EXPECT_THAT(evictions(), testing::IsEmpty());
  rig.pass(minutes(10));
  for (int moved = 1; moved <= 2; ++moved) {
    const std::vector<PodPtr> evicted = evictions();
    ASSERT_EQ(evicted.size(), 1);
    rig.erase(evicted.front());
    PodShape thief = make_shape(moved == 1 ? 200 : 100, "other");
    thief.node_selector = {{"pool", "od"}};
    rig.put(make_pod("thief", thief));
    rig.settle();
    EXPECT_EQ(rig.node_of("thief"), "");
    rig.erase(make_pod("thief", thief));
    create(1);
    EXPECT_EQ(split()["od"], moved);
    EXPECT_THAT(evictions(), testing::IsEmpty());
    become_ready();
  }
  rig.pass(minutes(60));
  EXPECT_THAT(evictions(), testing::IsEmpty());
  EXPECT_TRUE(rig.cluster().nominees().empty());
}

TEST_F(Replicas, ARefusedEvictionFreesTheRoomAndPausesThePolicy) {
  sit_too_low({1, {}});
  EXPECT_EQ(evictions(absl::PermissionDeniedError("no")).size(), 1);
  EXPECT_THAT(evictions(), testing::IsEmpty());
  EXPECT_TRUE(rig.cluster().nominees().empty());
  rig.pass(seconds(30));
  EXPECT_EQ(evictions().size(), 1);
}

TEST_F(Replicas, APodWhoseEvictionIsRefusedLetsTheOthersGoFirst) {
  sit_too_low({1, {}});
  const PodPtr refused = evictions(absl::PermissionDeniedError("no")).at(0);
  rig.pass(seconds(30));
  rig.pass(seconds(30));
  EXPECT_NE(evictions().at(0)->uid, refused->uid);
}

TEST_F(Replicas, PodsThatFitNoBetterNodeDoNotKeepTheOthersFromMoving) {
  sit_too_low({1, {}});
  for (int i = 0; i < 40; ++i) {
    PodShape shape = make_shape(1000 + i);
    shape.controller = {"apps/v1", "ReplicaSet", "large", "large"};
    rig.put(edited(make_pod("large-" + std::to_string(i), shape, "spot"), [&](Pod& pod) {
      pod.ready = true;
      pod.created = rig.now + seconds(1);
    }));
  }
  rig.put(std::make_shared<const ReplicaSet>(ReplicaSet{{"default", "large"}, LabelSelector::nothing(), 40}));
  rig.now += seconds(1);
  EXPECT_EQ(evictions().size() + evictions().size(), 1);
}

TEST_F(Replicas, ADeploymentIsNotMovedWhileAnotherOfItsSetsHasPods) {
  sit_too_low({1, {}});
  const auto put_set = [&](const std::string& name, std::int32_t replicas) {
    ReplicaSet set{{"default", name}, LabelSelector::nothing(), replicas};
    set.annotations.set(kDesiredReplicasAnnotation, "3");
    rig.put(std::make_shared<const ReplicaSet>(set));
  };
  put_set("web", 3);
  put_set("web-new", 1);
  EXPECT_THAT(evictions(), testing::IsEmpty());
  put_set("web-new", 0);
  EXPECT_EQ(evictions().size(), 1);
}

TEST_F(Replicas, AGangsMemberIsNotMoved) {
  rig.put(gangs::make_group("web", 3));
  labels = {{"scheduling.x-k8s.io/pod-group", "web"}};
  sit_too_low({1, {}});
  EXPECT_THAT(evictions(), testing::IsEmpty());
  rig.put(gangs::make_group("web", 2));
  rig.pass(seconds(30));
  EXPECT_EQ(evictions().size(), 1);
}

TEST_F(Replicas, APodThatAnAutoscalerMayNotEvictIsNotMoved) {
  for (const Labels& each : {Labels{{"karpenter.sh/do-not-disrupt", "true"}},
                             Labels{{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"}}}) {
    annotations = each;
    sit_too_low({1, {}});
    EXPECT_THAT(evictions(), testing::IsEmpty());
    for (const PodPtr& pod : running()) rig.erase(pod);
  }
}

TEST_F(Replicas, APodWithoutAControllerOrInAnEqualUnitIsNotMoved) {
  add_node("spot");
  add_node("twin");
  rig.put(make_policy({make_unit("od", 5), make_unit("twin", 5), make_unit("spot", 0)}, [](PolicySpec& spec) {
    spec.rebalance = {1, {}};
  }));
  rig.put(make_pod("web-bare", make_shape(), "spot"));
  want(2);
  create(2);
  become_ready();
  EXPECT_THAT(evictions(), testing::IsEmpty());
}

TEST_F(Replicas, PlaceholdersShareOutTheZonesThatASpreadCallsFor) {
  for (const char* zone : {"a", "b"}) rig.put(make_node(zone, 100, {{std::string(kZoneLabel), zone}}));
  rig.put(make_policy({make_unit("spot", 0)}));
  rig.put(make_pod("running", make_shape(), "a"));
  PodShape shape = make_shape();
  shape.spread = {{std::string(kZoneLabel), LabelSelector::equal_to({{"app", "web"}})}};
  PlaceholderShapes shapes(rig.cluster(), usage());
  const std::vector<UnitId> units = {0};
  for (const char* zone : {"b", "a", "b"}) {
    EXPECT_THAT(placeholder_spec(shapes.shape_for(*make_pod("waiting", shape), units).value()),
                testing::HasSubstr(R"(zone","operator":"In","values":[")" + std::string(zone)));
  }
  shape.node_affinity.required = NodeSelector{{{{}, {{"metadata.name", Operator::kIn, {"a"}}}}}};
  EXPECT_FALSE(shapes.shape_for(*make_pod("pinned", shape), units));
}

}  // namespace
}  // namespace berth
