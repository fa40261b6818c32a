#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "plugins/resource_policy/deletion_cost.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::Pair;

// One Deployment, whose controllers the test plays, under a cap of two on on-demand.
class KeptSplit : public testing::Test {
 protected:
  KeptSplit() {
    for (const char* pool : {"od", "spot"}) rig.put(make_node(pool, 10'000, {{"pool", pool}}));
    set_policy(nullptr);
  }

  void set_policy(const std::function<void(PolicySpec&)>& edit) {
    rig.put(make_policy({make_unit("od", 5, 2), make_unit("spot", 0)}, edit));
  }
  void put_set(int revision, std::int32_t replicas, std::int32_t whole) {
    ReplicaSet set{{"default", "web-" + std::to_string(revision)}, LabelSelector::nothing(), replicas};
    set.annotations.set(kDesiredReplicasAnnotation, std::to_string(whole));
    set.annotations.set(kRevisionAnnotation, std::to_string(revision));
    rig.put(std::make_shared<const ReplicaSet>(set));
  }
  // Returns the new pods' nodes.
  std::vector<std::string> create(int revision, int count, std::int32_t priority = 0) {
    PodShape shape = make_shape(100, "web", priority);
    const std::string set = "web-" + std::to_string(revision);
    shape.controller = {"apps/v1", "ReplicaSet", set, set};
    shape.labels.set("pod-template-hash", std::to_string(revision));
    std::vector<std::string> nodes;
    while (count-- > 0) {
      const std::string name = "p" + std::to_string(++made);
      rig.put(edited(make_pod(name, shape), [&](Pod& pod) { pod.created = rig.now; }));
      rig.settle();
      nodes.push_back(rig.node_of(name));
    }
    return nodes;
  }
  void run_first_revision(int replicas, std::int32_t priority = 0) {
    put_set(1, replicas, replicas);
    create(1, replicas, priority);
  }
  PodPtr placed(const std::string& name) { return rig.cluster().find_placed(name)->pod; }
  void terminate(const std::string& name) {
    rig.put(edited(placed(name), [](Pod& pod) { pod.terminating = true; }));
    rig.settle();
  }
  void wait(Duration time) {
    rig.pass(time);
    rig.settle();
  }

  Rig rig;
  int made = 0;
};

TEST_F(KeptSplit, ARolloutTakesTheCappedUnitsPodsFirstAndTheLastNewPodsWaitForTheirPlaces) {
  run_first_revision(4);
  put_set(2, 4, 4);
  rig.run();
  std::map<std::string, int> costs;
  for (const AnnotatePod& write : rig.writes<AnnotatePod>()) {
    if (const std::string* cost = write.set.find(kDeletionCostAnnotation)) costs[write.pod->name] = std::stoi(*cost);
  }
  EXPECT_THAT(costs, ElementsAre(Pair("p1", testing::Lt(*own_cost(*placed("p4")))), Pair("p2", testing::Lt(0))));
  EXPECT_THAT(create(2, 4), ElementsAre("spot", "spot", "", ""));
  EXPECT_STREQ(rig.decisions.back().reason, "WaitingForCapacity");
  EXPECT_THAT(rig.decisions.back().message, testing::HasSubstr("waits for the place of one that is leaving until"));
  terminate("p1");
  EXPECT_EQ(rig.node_of("p7") + rig.node_of("p8"), "od");
}

TEST_F(KeptSplit, ANewPodThatIsSeenBeforeItsSetWaitsToo) {
  run_first_revision(3);
  EXPECT_THAT(create(2, 2), ElementsAre("spot", ""));
}

TEST_F(KeptSplit, TheWaitEndsWhenTheRolloutHasStalled) {
  run_first_revision(4);
  put_set(2, 4, 4);
  create(2, 4);
  wait(std::chrono::minutes(4));
  terminate("p1");
  wait(std::chrono::minutes(4));
  EXPECT_EQ(rig.node_of("p7") + rig.node_of("p8"), "od") << "a placement is progress";
  wait(std::chrono::minutes(1));
  EXPECT_THAT((std::vector{rig.node_of("p7"), rig.node_of("p8")}), testing::UnorderedElementsAre("od", "spot"));
}

TEST_F(KeptSplit, ARolloutThatNeedsANewPodBeforeAnyPlaceIsFreeGetsOneSoon) {
  run_first_revision(2);
  put_set(2, 1, 2);
  EXPECT_THAT(create(2, 1), ElementsAre(""));
  wait(std::chrono::seconds(10));
  EXPECT_EQ(rig.node_of("p3"), "spot");
}

TEST_F(KeptSplit, APodThatAwaitsAPlacePreemptsNobody) {
  rig.put(make_node("od", 300, {{"pool", "od"}}));
  rig.put(make_pod("batch", make_shape(100, "batch"), "od"));
  run_first_revision(3, 9);
  terminate("p1");
  EXPECT_THAT(create(1, 1, 9), ElementsAre(""));
  EXPECT_EQ(rig.node_of("batch"), "od");
  rig.erase(placed("p1"));
  rig.settle();
  EXPECT_EQ(rig.node_of("p4"), "od");
}

TEST_F(KeptSplit, WhereTerminatingPodsCountOnlyThoseWaitThatTheSplitNeeds) {
  set_policy([](PolicySpec& spec) { spec.ignore_terminating_pods = false; });
  run_first_revision(4);
  for (const char* name : {"p2", "p3", "p4"}) terminate(name);
  EXPECT_THAT(create(1, 3), ElementsAre("spot", "spot", ""));
  rig.put(make_node("od-2", 1000, {{"pool", "od"}}));
  rig.put(edited(rig.cluster().find_node("od")->node,
                 [](Node& node) { node.taints = {{"node.kubernetes.io/unreachable"}}; }));
  rig.settle();
  EXPECT_EQ(rig.node_of("p7"), "od-2") << "a pod that terminates on a dead node holds no place";
}

TEST_F(KeptSplit, AReplacementGetsThePlaceOfAPodOnADeletedNode) {
  run_first_revision(3);
  const PodPtr lost = placed("p1");
  rig.erase(make_node("od"));
  rig.put(make_node("od-2", 1000, {{"pool", "od"}}));
  terminate("p1");
  create(1, 1);
  rig.erase(lost);
  rig.settle();
  EXPECT_EQ(rig.node_of("p4"), "od-2");
}

TEST_F(KeptSplit, WithWaitsTurnedOffNoPodWaits) {
  set_policy([](PolicySpec& spec) { spec.keeps_split = false; });
  run_first_revision(3);
  put_set(2, 3, 3);
  EXPECT_THAT(create(2, 3), testing::Each("spot"));
}

}  // namespace
}  // namespace berth
