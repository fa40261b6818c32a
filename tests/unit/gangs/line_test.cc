#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "framework/plugin/metrics.h"
#include "plugins/gangs/gang_index.h"
#include "plugins/gangs/pod_ends.h"
#include "tests/unit/gangs/gang_rig.h"

// The order in which gangs start, and the room that is kept for them.
namespace berth::gangs {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using testing::HasSubstr;

class WaitingGangs : public GangRig {
 public:
  using GangRig::GangRig;

  void submit(const std::string& name, int size, int deadline_seconds = 0) {
    rig.put(edited(make_group(name, size), [&](PodGroup& group) { group.created = rig.now; }));
    add_members(ending(member_shape(name), deadline_seconds), size);
    pass(seconds(1));
  }
  void start_blocker(const PodShape& shape, const std::string& node = "a-0") {
    rig.put(edited(make_pod("blocker-" + node, shape, node), [&](Pod& pod) { pod.started = rig.now; }));
  }
  // A gang needs all three nodes, and has waited long enough to hold them.
  void wait_behind(const PodShape& blocker) {
    add_nodes("a", 3);
    start_blocker(blocker);
    submit("train", 3);
    pass(minutes(5));
    pass(seconds(1));
  }
  bool runs(const std::string& name, const PodShape& shape) {
    add_pod(name, shape);
    rig.settle();
    return !rig.node_of(name).empty();
  }
  std::vector<std::string> event_reasons() {
    std::vector<std::string> reasons;
    for (const RecordEvent& each : rig.writes<RecordEvent>()) reasons.push_back(each.reason);
    return reasons;
  }
};

class GangLine : public testing::Test, public WaitingGangs {};

TEST_F(GangLine, EqualGangsStartInTheOrderOfSubmissionWhateverTheOrderOfTheirPods) {
  add_nodes("a", 2);
  for (const char* node : {"a-0", "a-1"}) start_blocker(make_shape(kWholeNode), node);
  for (int i = 11; i >= 0; --i) {
    const std::string name = "job" + std::to_string(i);
    rig.put(edited(make_group(name, 2), [&](PodGroup& group) { group.created = Time(seconds(i)); }));
    add_members(member_shape(name), 2);
  }
  rig.settle();
  EXPECT_THAT(message_of("job7-0"), HasSubstr("It is number 8 in line."));
  for (const char* node : {"a-0", "a-1"}) end_pod(std::string("blocker-") + node);
  for (int i = 0; i < 12; ++i) {
    const std::string name = "job" + std::to_string(i);
    pass(seconds(i % 3));
    ASSERT_EQ(placed(name), 2) << name;
    end_pod(name + "-0");
    pass(seconds(i % 2));
    end_pod(name + "-1");
  }
}

TEST_F(GangLine, ALaterGangStartsOnlyIfThatDelaysNoEarlierOne) {
  add_nodes("a", 3);
  start_blocker(ending(make_shape(kWholeNode), 600));
  submit("large", 3);
  submit("long", 2);
  EXPECT_THAT(message_of("long-0"), HasSubstr("had their room held for PodGroup default/large"));
  submit("brief", 2, 60);
  EXPECT_EQ(placed("brief"), 2);
  add_nodes("b", 1);
  for (const char* name : {"brief-0", "brief-1"}) end_pod(name);
  rig.settle();
  EXPECT_EQ(placed("large"), 3);
}

TEST_F(GangLine, AGangThatCannotStartBehindPodsThatEndHoldsUpNobody) {
  add_nodes("a", 3);
  submit("huge", 4);
  submit("small", 2);
  EXPECT_EQ(placed("small"), 2);
}

TEST_F(GangLine, NoRoomIsHeldBehindAPodThatRestartsAlways) {
  wait_behind(make_shape(100));
  EXPECT_TRUE(runs("small", make_shape(100)));
}

TEST_F(GangLine, HeldRoomShowsWhereverItMatters) {
  wait_behind(ending(make_shape(1000)));
  EXPECT_FALSE(runs("small", make_shape(100)));
  EXPECT_THAT(message_of("small"), HasSubstr("3 node(s) had their room held for PodGroup default/train"));
  EXPECT_THAT(message_of("train-0"), HasSubstr("Room is being held for it."));
  EXPECT_THAT(event_reasons(), testing::ElementsAre("HoldingRoom"));
  const MetricSet metrics = rig.scheduler.handle().metrics().scrape();
  EXPECT_THAT(metrics.families().at("berth_held_room_idle").series, testing::Contains(testing::Pair(testing::_, 11)));
  const AnnotatePod record = rig.writes<AnnotatePod>().at(0);
  EXPECT_EQ(KeptRoom::decode(*record.set.find(kHeldRoomAnnotation))->by_node.at("a-2").cpu_millis, kWholeNode);
  EXPECT_TRUE(runs("important", make_shape(100, "important", 1)));
}

TEST_F(GangLine, AHoldThatComesNoNearerIsGivenUpAndNotBegunAgainBehindTheSamePod) {
  wait_behind(ending(make_shape(100)));
  EXPECT_FALSE(runs("small", ending(make_shape(100))));
  for (int minute = 0; minute < 9; ++minute) pass(minutes(1));
  EXPECT_EQ(rig.node_of("small"), "");
  for (int minute = 0; minute < 2; ++minute) pass(minutes(1));
  EXPECT_NE(rig.node_of("small"), "");
  for (int minute = 0; minute < 60; ++minute) pass(minutes(1));
  EXPECT_THAT(event_reasons(), testing::ElementsAre("HoldingRoom", "HoldGivenUp"));
}

TEST_F(GangLine, AGangBehindAPodThatFillsItsNodeForGoodHoldsAnotherNode) {
  add_nodes("a", 2);
  start_blocker(ending(make_shape(kWholeNode)));
  for (const char* name : {"small-0", "small-1"}) add_pod(name, ending(make_shape(2000)), "a-1");
  rig.put(make_group("train", 2));
  add_members(member_shape("train"), 1);
  add_members(member_shape("train", 0), 1, 1);
  // The second node always has a small pod, unless it is held.
  int minute = 0;
  for (int oldest = 0; minute < 60 && placed("train") == 0; ++minute) {
    add_pod("small-" + std::to_string(minute + 2), ending(make_shape(2000)));
    pass(minutes(1));
    while (oldest < minute + 2 && rig.node_of("small-" + std::to_string(oldest)).empty()) ++oldest;
    end_pod("small-" + std::to_string(oldest));
    pass(seconds(1));
  }
  EXPECT_THAT(minute, testing::AllOf(testing::Gt(15), testing::Lt(25)));
}

TEST_F(GangLine, BehindFullNodesAHoldLapsesAndGoesOnAsSoonAsTheirPodsEnd) {
  const auto with_memory = [](PodShape shape) {
    shape.demand.requests.memory_bytes = 1;
    return shape;
  };
  add_nodes("a", 2);
  for (const char* node : {"a-0", "a-1"}) start_blocker(ending(make_shape(kWholeNode)), node);
  rig.put(make_group("train", 2));
  PodShape member = member_shape("train");
  member.demand.requests.memory_bytes = rig.cluster().find_node("a-0")->node->allocatable.memory_bytes;
  add_members(member, 2);
  for (int minute = 0; minute < 7; ++minute) pass(minutes(1));
  EXPECT_FALSE(runs("tiny", ending(with_memory(make_shape(0)))));
  for (int minute = 0; minute < 10; ++minute) pass(minutes(1));
  ASSERT_NE(rig.node_of("tiny"), "");
  end_pod("tiny");
  EXPECT_FALSE(runs("small", make_shape(100)));
  for (int minute = 0; minute < 120; ++minute) pass(minutes(1));
  EXPECT_THAT(event_reasons(), testing::ElementsAre("HoldingRoom", "HoldGivenUp"));
  for (const char* name : {"blocker-a-0", "blocker-a-1"}) {
    end_pod(name);
    pass(seconds(20));
  }
  EXPECT_EQ(placed("train"), 2);
}

TEST_F(GangLine, AGangBehindOneThatIsStalledGetsAHold) {
  add_nodes("a", 2);
  add_nodes("b", 2);
  for (const char* node : {"a-0", "a-1"}) start_blocker(ending(make_shape(kWholeNode)), node);
  start_blocker(ending(make_shape(100), 3000), "b-0");
  for (const auto& [name, rack] : {std::pair("first", "a"), std::pair("second", "b")}) {
    PodShape shape = member_shape(name);
    shape.node_selector = {{"rack", rack}};
    rig.put(make_group(name, 2));
    add_members(shape, 2);
  }
  for (int minute = 0; minute < 17; ++minute) pass(minutes(1));
  EXPECT_FALSE(runs("small", make_shape(100)));
  EXPECT_THAT(message_of("small"), HasSubstr("held for PodGroup default/second"));
}

TEST_F(GangLine, ARunningGangsReplacementGoesBeforeOlderGangsThatWait) {
  add_nodes("a", 2);
  rig.put(make_group("older", 2));
  submit("running", 2);
  add_members(member_shape("older"), 2);
  pass(minutes(6));
  end_pod("running-1");
  pass(seconds(1));
  add_members(ending(member_shape("running")), 1, 2);
  rig.settle();
  EXPECT_EQ(placed("running"), 2);
}

TEST_F(GangLine, AStandbyKeepsNoRoomOnceTheMemberWithTheRecordIsBoundOrGone) {
  for (const bool is_bound : {true, false}) {
    GangRig standby;
    standby.rig.scheduler.drain();
    standby.add_nodes("a", 1);
    const KeptRoom room{.by_node = {{"a-0", {.cpu_millis = 1}}}};
    const PodPtr member = edited(make_pod("job-0", member_shape("job")),
                                 [&](Pod& pod) { pod.annotations.set(kHeldRoomAnnotation, room.encode()); });
    standby.rig.put(member);
    if (!is_bound) standby.add_members(member_shape("job"), 1, 1);
    const GangIndex& index = standby.rig.cluster().index<GangIndex>();
    ASSERT_EQ(index.keepers().size(), 1U);
    is_bound ? standby.rig.put(edited(member, [](Pod& pod) { pod.node_name = "a-0"; })) : standby.rig.erase(member);
    EXPECT_THAT(index.keepers(), testing::IsEmpty());
  }
}

TEST_F(GangLine, HeldRoomIsLentToPodsThatTheirOwnDeadlineOrTheirJobsEndsInTime) {
  wait_behind(ending(make_shape(100), 1800));
  EXPECT_TRUE(runs("brief", ending(make_shape(100), 600)));
  EXPECT_FALSE(runs("long", ending(make_shape(100), 1700)));
  for (const int limit : {10, 60}) {
    auto job = std::make_shared<JobDeadline>();
    job->ns = "default";
    job->name = job->uid = "job" + std::to_string(limit);
    job->limit = minutes(limit);
    rig.put(AnyObject(job));
    PodShape shape = ending(make_shape(100));
    shape.controller = {"batch/v1", "Job", job->name, job->uid};
    EXPECT_EQ(runs(job->name, shape), limit == 10);
  }
}

TEST(GangLineSettings, ALargeLonePodCanHoldRoom) {
  WaitingGangs gangs({.profile = "{pluginConfig: [{name: Gangs, args: {holdRoomForPodsFrom: [cpu=4]}}]}"});
  gangs.add_nodes("a", 1);
  gangs.start_blocker(ending(make_shape(100)));
  EXPECT_FALSE(gangs.runs("large", make_shape(kWholeNode)));
  gangs.pass(minutes(6));
  EXPECT_FALSE(gangs.runs("small", make_shape(100)));
  EXPECT_THAT(gangs.message_of("small"), HasSubstr("held for Pod default/large"));
  gangs.end_pod("blocker-a-0");
  gangs.rig.settle();
  EXPECT_EQ(gangs.rig.node_of("large"), "a-0");
}

TEST_F(GangLine, PodsThatComeAndGoRarelyChangeAWaitingGangsMessage) {
  add_nodes("a", 2);
  add_gang("job", 3);
  for (int step = 0; step < 60; ++step) {
    add_pod("web", make_shape(100 + step));
    pass(seconds(5));
    end_pod("web");
    pass(seconds(5));
  }
  EXPECT_LE(rig.writes<ReportPending>().size(), 3U * 5);
}

TEST(KeptRoomRecord, DamagedTextIsIgnored) {
  for (const char* text : {"", "{", R"({"room":3})", R"({"room":[{"each":{"cpu":"-1"},"nodes":["a"]}]})"})
    EXPECT_FALSE(KeptRoom::decode(text).has_value()) << text;
}

}  // namespace
}  // namespace berth::gangs
