#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <random>
#include <set>

#include "tests/unit/gangs/gang_rig.h"

// How gangs get room: by preempting, and by having it held.
namespace berth::gangs {
namespace {

using std::chrono::minutes;

class GangRoom : public testing::Test, public GangRig {
 protected:
  // One pod on each of the rack's nodes from `first` on, named after its node.
  void fill(const std::string& rack, int first, int end, std::int32_t priority = 0) {
    for (int i = first; i < end; ++i) {
      const std::string node = rack + '-' + std::to_string(i);
      add_pod("on-" + node, ending(make_shape(kWholeNode, "filler", priority)), node);
    }
  }
  std::set<std::string> victims() {
    std::set<std::string> names;
    for (const EvictPod& eviction : rig.writes<EvictPod>()) names.insert(eviction.victim->name);
    return names;
  }
  // Every minute the oldest small pod ends and a new one comes, so the cluster is never empty. Returns the minutes
  // until `pod` has a node.
  int minutes_among_small_pods(const std::string& pod, int most) {
    for (int minute = 0; minute < most; ++minute) {
      if (!rig.node_of(pod).empty()) return minute;
      add_pod("small-" + std::to_string(small_pods_++), ending(make_shape(kWholeNode, "small")));
      rig.settle();
      const Pod* oldest = nullptr;
      for (const auto& [uid, each] : rig.cluster().placed()) {
        const bool ends = each.pod->name.starts_with("small") || each.pod->name.starts_with("on-");
        if (ends && (oldest == nullptr ||
                     std::tie(each.pod->created, each.pod->name) < std::tie(oldest->created, oldest->name)))
          oldest = each.pod.get();
      }
      if (oldest != nullptr) end_pod(std::string(oldest->name));
      pass(minutes(1));
    }
    return most;
  }

  int small_pods_ = 0;
};

TEST_F(GangRoom, PreemptionUsesFreeRoomFirstAndKeepsItWhileVictimsLeave) {
  add_nodes("a", 5);
  fill("a", 2, 5);
  add_gang("job", 3, nullptr, 10);
  rig.settle(false);
  EXPECT_EQ(victims().size(), 1U);
  add_pod("latecomer", make_shape(kWholeNode, "late", 10 - 1));
  rig.put(make_node("tiny", 1, {{"rack", "tiny"}}));
  rig.pass(minutes(1));
  EXPECT_EQ(placed("late") + placed("job"), 0);
  rig.settle();
  EXPECT_EQ(placed("job"), 3);
}

TEST_F(GangRoom, AVictimOnANodeThatHasFailedIsNotWaitedFor) {
  add_nodes("a", 3);
  fill("a", 1, 3);
  add_gang("job", 2, nullptr, 10);
  rig.settle(false);
  const std::string failed = rig.writes<EvictPod>().at(0).node;
  Node tainted = *rig.cluster().find_node(failed)->node;
  tainted.taints = {{"node.kubernetes.io/unreachable", "", TaintEffect::kNoSchedule}};
  rig.put(std::make_shared<const Node>(tainted));
  rig.pass(minutes(6));
  EXPECT_EQ(victims().size(), 2U);
}

TEST_F(GangRoom, AGangInOneRackOverflowsNoCapWhileALowerUnitThereHasRoom) {
  for (const char* pool : {"od", "spot"}) {
    for (const char* number : {"0", "1", "2"})
      rig.put(make_node(std::string(pool) + number, kWholeNode, {{"rack", "a"}, {"pool", pool}}));
  }
  PolicyUnit capped = make_unit("od", 5, 1);
  capped.overflow = PolicyUnit::Overflow{};
  rig.put(make_policy({capped, make_unit("spot", 0)}));
  add_gang("web", 3, require_rack);
  rig.settle();
  EXPECT_EQ(std::ranges::count_if(rig.cluster().placed(),
                                  [](const auto& each) { return each.second.pod->node_name.starts_with("od"); }),
            1);
  EXPECT_EQ(placed("web"), 3);
}

TEST_F(GangRoom, NothingIsEvictedUnlessTheWholeGangThenFits) {
  add_nodes("a", 3);
  fill("a", 0, 2);
  fill("a", 2, 3, 20);
  add_gang("job", 3, nullptr, 10);
  rig.settle(false);
  EXPECT_TRUE(victims().empty());
  EXPECT_TRUE(rig.cluster().nominees().empty());
  EXPECT_EQ(placed("filler"), 3);
}

TEST_F(GangRoom, PreemptionStaysInOneRack) {
  add_nodes("a", 3);
  add_nodes("b", 3);
  add_nodes("c", 2);
  fill("a", 0, 3);
  fill("b", 2, 3);
  add_gang("job", 3, require_rack, 10);
  rig.settle(false);
  EXPECT_THAT(victims(), testing::ElementsAre("on-b-2"));
  rig.settle();
  EXPECT_EQ(racks_of("job"), (Racks{{"b", 3}}));
}

TEST_F(GangRoom, TakingAGangBelowItsMinimumCostsAllOfIt) {
  add_nodes("a", 4);
  fill("a", 3, 4);
  add_gang("job", 3);
  rig.settle();
  add_pod("urgent-0", make_shape(kWholeNode, "urgent", 10));
  rig.settle();
  EXPECT_EQ(placed("job"), 3) << "the single pod is the lesser harm";
  add_pod("urgent-1", make_shape(kWholeNode, "urgent", 10));
  rig.settle();
  EXPECT_EQ(placed("job"), 0);
  EXPECT_EQ(placed("urgent"), 2);
}

TEST_F(GangRoom, AMemberBeyondTheMinimumIsEvictedAlone) {
  add_nodes("a", 3);
  rig.put(make_group("job", 2));
  add_members(member_shape("job"), 3);
  rig.settle();
  add_pod("urgent", make_shape(kWholeNode, "urgent", 10));
  rig.settle();
  EXPECT_EQ(placed("job"), 2);
}

TEST_F(GangRoom, SmallPodsDoNotOvertakeALargeGangForEver) {
  add_nodes("a", 6);
  fill("a", 0, 6);
  add_gang("job", 4);
  EXPECT_THAT(minutes_among_small_pods("job-0", 60), testing::AllOf(testing::Gt(5), testing::Lt(15)));
  EXPECT_EQ(placed("job"), 4);
  for (const ReportPending& report : rig.writes<ReportPending>()) EXPECT_EQ(report.nominated_node.value_or(""), "");
}

TEST(GangRoomSettings, WithoutHoldingTheyDo) {
  GangRig gangs({.profile = "{pluginConfig: [{name: Gangs, args: {holdRoomFor: 0s}}]}"});
  gangs.add_nodes("a", 2);
  gangs.add_pod("stays", ending(make_shape(kWholeNode)), "a-0");
  gangs.add_gang("job", 2);
  for (int i = 0; i < 3; ++i) {
    gangs.pass(minutes(10));
    gangs.add_pod("small-" + std::to_string(i), make_shape(100, "small"));
    gangs.rig.settle();
  }
  EXPECT_EQ(gangs.placed("small"), 3);
}

TEST_F(GangRoom, NoRoomIsHeldForAGangThatCanNeverFit) {
  add_nodes("a", 3);
  add_nodes("b", 3);
  fill("a", 0, 3);
  add_gang("job", 4, require_rack);
  for (int i = 0; i < 20; ++i) {
    minutes_among_small_pods("job-0", 1);
    EXPECT_TRUE(rig.writes<AnnotatePod>().empty());
  }
}

TEST_F(GangRoom, TheRackWithTheCheapestVictimsIsChosenHoweverManyThereAre) {
  for (int rack = 10; rack < 40; ++rack) {
    add_nodes("r" + std::to_string(rack), 2);
    fill("r" + std::to_string(rack), rack == 33 ? 0 : 1, 2, rack == 33 ? 0 : 5);
  }
  add_gang("job", 2, require_rack, 10);
  rig.settle(false);
  EXPECT_THAT(victims(), testing::ElementsAre("on-r33-0", "on-r33-1"));
}

TEST_F(GangRoom, ARackIsNotChosenWhoseVictimTakesALargeGangAlong) {
  add_nodes("a", 2);
  add_nodes("b", 2);
  for (const char* rack : {"c", "d", "e"}) add_nodes(rack, 1);
  fill("b", 0, 2);
  rig.put(make_group("wide", 4));
  for (const char* node : {"a-0", "c-0", "d-0", "e-0"})
    add_pod(std::string("wide-") + node, member_shape("wide"), node);
  add_gang("job", 2, require_rack, 10);
  rig.settle(false);
  EXPECT_THAT(victims(), testing::ElementsAre("on-b-0", "on-b-1"));
}

TEST_F(GangRoom, AReplacementGetsTheNextRoomBeforePodsThatHaveWaitedLonger) {
  add_nodes("a", 2);
  add_gang("job", 2);
  rig.settle();
  for (int i = 0; i < 3; ++i)
    add_pod("small-" + std::to_string(small_pods_++), ending(make_shape(kWholeNode, "small")));
  rig.settle();
  end_pod("job-1");
  rig.settle();
  add_members(member_shape("job"), 1, 2);
  rig.settle();
  EXPECT_EQ(placed("job"), 1);
  EXPECT_LE(minutes_among_small_pods("job-2", 60), 2);
}

TEST(GangPlaceholders, PlaceholdersAskForWhatPodsThatFitWouldHide) {
  const auto jobs_made = [](GangRig& gangs) {
    std::string bodies;
    for (const ApiWrite& each : gangs.rig.writes<ApiWrite>()) bodies += each.target.resource == "jobs" ? each.body : "";
    for (const Rig::Sent& each : std::exchange(gangs.rig.sent, {})) {
      if (each.done) each.done(absl::OkStatus());
    }
    return bodies;
  };
  GangRig gangs({.plugin_flags = {{"--capacity-namespace", "capacity"}}});
  gangs.add_nodes("a", 2);
  gangs.add_nodes("b", 1);
  gangs.add_gang("job", 3, require_rack);
  gangs.rig.run();
  EXPECT_THAT(jobs_made(gangs), testing::AllOf(testing::HasSubstr(R"("parallelism":3)"),
                                               testing::HasSubstr(R"({"key":"rack","operator":"In","values":["a"]})")));
  gangs.add_nodes("a", 3);
  gangs.rig.settle();
  EXPECT_THAT(jobs_made(gangs), testing::HasSubstr(R"("parallelism":0)"));
  gangs.add_gang("spark", 1, [](PodGroup::Spec& spec) { spec.min_resources.cpu_millis = 6 * kWholeNode; });
  gangs.rig.run();
  EXPECT_THAT(jobs_made(gangs), testing::HasSubstr(R"("parallelism":5)"));
}

// Random arrivals, ends and preemptions. No gang ever starts with fewer than its minimum, or outside one rack, and no
// node is overcommitted.
TEST(GangProperty, EveryGangStartsWholeAndInItsRack) {
  int started = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    GangRig gangs({.shards = seed % 3});
    for (const char* rack : {"a", "b", "c"}) gangs.add_nodes(rack, static_cast<int>(2 + random() % 4));
    std::vector<int> sizes;
    for (int step = 0; step < 25; ++step) {
      const std::string name = "g" + std::to_string(step);
      sizes.push_back(static_cast<int>(2 + random() % 6));
      gangs.rig.put(make_group(name, sizes.back(), step % 2 == 0 ? require_rack : nullptr));
      const auto priority = static_cast<std::int32_t>(random() % 3);
      for (int i = 0; i < sizes.back(); ++i)
        gangs.add_members(member_shape(name, static_cast<std::int64_t>(1 + random() % 4) * 1000, priority), 1, i);
      const std::size_t ending = random() % sizes.size();
      for (int i = 0; i < sizes[ending]; ++i) {
        const std::string pod = "g" + std::to_string(ending) + '-' + std::to_string(i);
        if (!gangs.rig.node_of(pod).empty()) gangs.end_pod(pod);
      }
      gangs.pass(minutes(random() % 4));
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        const std::string gang = "g" + std::to_string(i);
        ASSERT_THAT(gangs.placed(gang), testing::AnyOf(0, sizes[i])) << gang;
        ASSERT_TRUE(i % 2 != 0 || gangs.racks_of(gang).size() <= 1) << gang;
      }
      started += gangs.placed(name) != 0 ? 1 : 0;
      gangs.rig.cluster().for_each_node([](const NodeInfo& node) { EXPECT_LE(node.requested.cpu_millis, kWholeNode); });
    }
  }
  EXPECT_GT(started, 60);
}

}  // namespace
}  // namespace berth::gangs
