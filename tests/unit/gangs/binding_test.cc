#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>

#include "framework/plugin/proposal.h"
#include "framework/plugin/records.h"
#include "plugins/gangs/gang_index.h"
#include "tests/unit/gangs/gang_rig.h"

// From a gang's proposal to its last Binding, and its status on the way.
namespace berth::gangs {
namespace {

using std::chrono::seconds;

constexpr const char* kRecordOfJob = "Gangs/coscheduling/default/job";

class GangBinding : public testing::Test, public GangRig {
 protected:
  // Lands every Binding but those of pods whose names start with `refused`.
  void answer_bindings(const std::string& refused) {
    rig.run();
    for (Rig::Sent& each : std::exchange(rig.sent, {})) {
      const auto* binding = std::get_if<BindPod>(&each.write);
      if (binding == nullptr) {
        rig.sent.push_back(std::move(each));
      } else if (binding->pod->name.starts_with(refused)) {
        each.done(absl::PermissionDeniedError("a webhook said no"));
      } else {
        rig.put(bound_by(*binding));
        each.done(absl::OkStatus());
      }
    }
    rig.run();
  }
  bool is_recorded() { return rig.scheduler.handle().records().find(kRecordOfJob) != nullptr; }
};

TEST_F(GangBinding, AGangIsRecordedUntilItIsWhole) {
  add_nodes("a", 3);
  add_gang("job", 3, [](PodGroup::Spec& spec) { spec.timeout = seconds(30); });
  answer_bindings("job-2");
  EXPECT_TRUE(is_recorded());
  pass(seconds(2));
  EXPECT_FALSE(is_recorded());
  pass(seconds(100));
  EXPECT_TRUE(rig.writes<RequestEviction>().empty());
}

TEST_F(GangBinding, AMemberKeepsItsRoomWhileItBacksOffOnlyIfAMateIsBound) {
  for (const char* refused : {"job-1", "job"}) {
    SCOPED_TRACE(refused);
    add_nodes("a", 2);
    add_gang("job", 2);
    answer_bindings(refused);
    add_pod("rival", make_shape(kWholeNode, "rival"));
    rig.run();
    EXPECT_EQ(placed("rival"), placed("job") == 0 ? 1 : 0);
    for (const char* name : {"rival", "job-0", "job-1"}) rig.erase(make_pod(name));
    rig.sent.clear();
  }
}

TEST_F(GangBinding, AGangWhoseMemberIsRefusedForGoodIsReleasedAfterItsTimeOut) {
  add_nodes("a", 3);
  add_gang("job", 3, [](PodGroup::Spec& spec) { spec.timeout = seconds(30); });
  for (int second = 0; second < 35; ++second) {
    answer_bindings("job-2");
    EXPECT_TRUE(second >= 30 || rig.writes<RequestEviction>().empty());
    rig.now += seconds(1);
  }
  EXPECT_EQ(rig.writes<RequestEviction>().size(), 2U);
  EXPECT_EQ(rig.writes<RecordEvent>().back().reason, "GangReleased");
}

TEST_F(GangBinding, AHalfBoundGangGoesBeforePodsOfHigherPriority) {
  add_nodes("a", 3);
  PodShape rival = make_shape(kWholeNode, "rival", 100);
  rival.never_preempts = true;
  add_pod("rival", rival);
  add_members(member_shape("job"), 2, 1);
  add_pod("job-0", member_shape("job"), "a-0");
  rig.put(make_group("job", 3));
  rig.settle();
  EXPECT_EQ(placed("job"), 3);
}

TEST_F(GangBinding, AGangThatHasRunGivesItsReplacementNoHigherPriority) {
  add_nodes("a", 3);
  add_gang("job", 3);
  rig.settle();
  end_pod("job-0");
  add_members(member_shape("job"), 1, 3);
  add_pod("urgent", make_shape(kWholeNode, "urgent", 100));
  rig.settle(false);
  EXPECT_EQ(placed("urgent"), 1);
  EXPECT_TRUE(rig.writes<EvictPod>().empty());
}

TEST_F(GangBinding, AMemberThatFinishesBeforeTheLastIsBoundCostsTheOthersNothing) {
  add_nodes("a", 3);
  add_gang("job", 3, [](PodGroup::Spec& spec) { spec.timeout = seconds(30); });
  answer_bindings("job-2");
  end_pod("job-0");
  for (int second = 0; second < 100; ++second) pass(seconds(1));
  EXPECT_EQ(placed("job"), 2);
  EXPECT_FALSE(is_recorded());
  EXPECT_TRUE(rig.writes<RequestEviction>().empty());
}

TEST_F(GangBinding, AGangWhoseLastBindingIsNeverAnsweredIsReleasedAfterTwoTimeOuts) {
  add_nodes("a", 2);
  add_gang("job", 2, [](PodGroup::Spec& spec) { spec.timeout = seconds(30); });
  rig.run();
  rig.put(bound_by(rig.writes<BindPod>().at(0)));
  for (int second = 0; second < 65; ++second) {
    EXPECT_TRUE(second >= 60 || rig.writes<RequestEviction>().empty());
    rig.pass(seconds(1));
  }
  EXPECT_EQ(rig.writes<RequestEviction>().size(), 1U);
}

TEST_F(GangBinding, RoomThatIsHeldForAnotherGangDoesNotKeepAGangHalfBound) {
  add_nodes("a", 3);
  rig.put(make_group("job", 3));
  add_members(ending(member_shape("job")), 3);
  rig.run();
  const std::vector<Rig::Sent> bindings = std::exchange(rig.sent, {});
  add_gang("next", 3);
  rig.pass(std::chrono::minutes(6));
  WriteDone answer_last;
  for (const Rig::Sent& each : bindings) {
    const auto* binding = std::get_if<BindPod>(&each.write);
    if (binding != nullptr && binding->pod->name == "job-2") answer_last = each.done;
    if (binding != nullptr && binding->pod->name != "job-2") rig.put(bound_by(*binding));
  }
  rig.run();
  ASSERT_FALSE(rig.writes<AnnotatePod>().empty());
  answer_last(absl::AbortedError("conflict"));
  rig.settle();
  EXPECT_EQ(placed("job"), 3);
}

TEST_F(GangBinding, AGangThatStaysShortIsReleasedAlsoWhenReplacementsTrickleIn) {
  add_nodes("a", 3);
  add_gang("job", 3, [](PodGroup::Spec& spec) { spec.timeout = seconds(30); });
  rig.settle();
  for (int i = 0; i < 3; ++i) {
    const std::string node = rig.node_of("job-" + std::to_string(i));
    end_pod("job-" + std::to_string(i));
    if (i == 0) add_pod("squatter", make_shape(kWholeNode), node);
    add_members(member_shape("job"), 1, 3 + i);
    rig.settle();
    EXPECT_NE(rig.scheduler.handle().records().find(std::string("GangsShort/") + kRecordOfJob), nullptr);
    rig.pass(seconds(9));
  }
  EXPECT_TRUE(rig.writes<RequestEviction>().empty());
  rig.pass(seconds(5));
  EXPECT_EQ(rig.writes<RequestEviction>().size(), 2U);
}

TEST_F(GangBinding, AGangWhoseMinimumIsRaisedOutranksNobodyAndIsReleasedIfItStaysShort) {
  add_nodes("a", 2);
  add_gang("job", 2);
  rig.settle();
  rig.put(make_group("job", 3));
  add_members(member_shape("job"), 1, 2);
  add_nodes("b", 1);
  add_pod("urgent", make_shape(kWholeNode, "urgent", 100));
  rig.settle(false);
  EXPECT_EQ(placed("urgent"), 1);
  rig.pass(seconds(299));
  EXPECT_TRUE(rig.writes<EvictPod>().empty() && rig.writes<RequestEviction>().empty());
  rig.pass(seconds(2));
  EXPECT_EQ(rig.writes<RequestEviction>().size(), 2U);
}

TEST_F(GangBinding, AHalfBoundGangThatIsOnNoRecordIsReleased) {
  add_nodes("a", 1);
  add_pod("job-0", member_shape("job"), "a-0");
  add_members(member_shape("job"), 1, 1);
  rig.put(make_group("job", 2));
  rig.settle();
  rig.pass(seconds(301));
  EXPECT_EQ(rig.writes<RequestEviction>().size(), 1U);
}

TEST_F(GangBinding, WhatABudgetLeavesOfAReleasedGangOutranksNobodyAndIsReleasedAgain) {
  add_nodes("a", 3);
  add_gang("job", 3, [](PodGroup::Spec& spec) { spec.timeout = seconds(30); });
  rig.settle();
  const std::string node = rig.node_of("job-2");
  end_pod("job-2");
  add_pod("squatter", make_shape(kWholeNode), node);
  add_members(member_shape("job"), 1, 3);
  rig.settle();
  rig.pass(seconds(31));
  ASSERT_EQ(rig.writes<RequestEviction>().size(), 2U);
  const std::string freed = rig.node_of("job-0");
  end_pod("job-0");
  add_pod("second-squatter", make_shape(kWholeNode), freed);
  add_members(member_shape("job"), 1, 4);
  const Gang& gang = *rig.cluster().index<GangIndex>().find(kRecordOfJob);
  int releases = 0;
  for (int second = 0; second < 1000; ++second) {
    for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
      const auto* event = std::get_if<RecordEvent>(&each.write);
      releases += event != nullptr && event->reason == "GangReleased" ? 1 : 0;
      if (std::holds_alternative<RequestEviction>(each.write)) each.done(absl::ResourceExhaustedError("a budget"));
    }
    rig.pass(seconds(1));
    ASSERT_FALSE(gang.is_half_bound());
  }
  EXPECT_GT(releases, 1);
}

TEST_F(GangBinding, TheLastPodOfAVolcanoJobRunsAloneButARestartIsAGangAgain) {
  const PodShape shape = volcano_shape("job");
  add_nodes("a", 2);
  rig.put(make_group<VolcanoGroup>("job", 2));
  add_members(shape, 2);
  rig.settle();
  for (const char* name : {"job-0", "job-1"}) end_pod(name);
  add_members(shape, 1, 2);
  rig.settle();
  EXPECT_EQ(placed("job"), 0) << "its mate may be about to come";
  pass(seconds(31));
  EXPECT_EQ(placed("job"), 1);

  end_pod("job-2");
  add_pod("squatter", make_shape(kWholeNode), "a-0");
  add_members(shape, 2, 3);
  pass(seconds(100));
  EXPECT_EQ(placed("job"), 0);
}

TEST_F(GangBinding, MembersThatHaveFailedDoNotCountForVolcano) {
  add_nodes("a", 2);
  rig.put(make_group<VolcanoGroup>("job", 2));
  add_members(volcano_shape("job"), 2);
  rig.settle();
  for (const char* name : {"job-0", "job-1"}) finish_pod(name, "Failed");
  EXPECT_EQ(last_status(), R"({"status":{"phase":"Completed","running":0,"succeeded":0,"failed":2}})");
  add_members(volcano_shape("job"), 1, 2);
  pass(seconds(100));
  EXPECT_EQ(placed("job"), 0);
}

class RefusingPreBind final : public PreBindPlugin {
 public:
  explicit RefusingPreBind(const PluginContext& /*context*/) {}
  void pre_bind(CycleState& /*state*/, const PodPtr& pod, const std::string& /*node*/, Done done) override {
    done(pod->name.ends_with("job-2") ? Status::error("no volume") : Status::success());
  }
};

TEST(GangPreBind, OneMembersFailureBindsNone) {
  for (const std::size_t shards : {0, 1}) {
    GangRig gangs({.profile = "{plugins: {preBind: {enabled: [{name: Refusing}]}}}",
                   .shards = shards,
                   .extend = [](Registry& registry) { registry.add<RefusingPreBind>("Refusing"); }});
    gangs.add_nodes("a", 3);
    gangs.add_gang("job", 3);
    gangs.rig.settle();
    gangs.pass(seconds(20));
    EXPECT_EQ(gangs.placed("job"), 0);
    EXPECT_THAT(gangs.message_of("job-0"), testing::HasSubstr("job-2"));
    EXPECT_EQ(gangs.rig.scheduler.handle().records().find(kRecordOfJob), nullptr);
  }
}

TEST(GangPreBind, TwoGangsThatCannotBeBoundDoNotWakeEachOtherWithoutEnd) {
  GangRig gangs({.profile = "{plugins: {preBind: {enabled: [{name: Refusing}]}}}",
                 .extend = [](Registry& registry) { registry.add<RefusingPreBind>("Refusing"); }});
  gangs.add_nodes("a", 2);
  for (const char* name : {"job", "another-job"}) {
    gangs.rig.put(make_group(name, 2));
    gangs.add_members(member_shape(name), 3, 1);
  }
  for (int turn = 0; turn < 1000; ++turn) gangs.rig.scheduler.run(gangs.rig.now, 1);
  EXPECT_LT(gangs.rig.decisions.size(), 50U);
}

TEST_F(GangBinding, CoschedulingsPhaseFollowsTheGang) {
  add_gang("job", 2);
  rig.settle();
  EXPECT_THAT(last_status(), testing::HasSubstr(R"("phase":"Pending")"));
  add_nodes("a", 2);
  rig.settle();
  EXPECT_THAT(last_status(), testing::HasSubstr(R"("phase":"Scheduling")"));
  for (const char* name : {"job-0", "job-1"})
    rig.put(edited(rig.cluster().find_placed(name)->pod, [&](Pod& pod) { pod.started = rig.now; }));
  rig.settle();
  EXPECT_EQ(last_status(), R"({"status":{"phase":"Running","running":2,"succeeded":0,"failed":0}})");
  finish_pod("job-0", "Succeeded");
  EXPECT_EQ(last_status(), R"({"status":{"phase":"Running","running":1,"succeeded":1,"failed":0}})");
  finish_pod("job-1", "Failed");
  EXPECT_EQ(last_status(), R"({"status":{"phase":"Failed","running":0,"succeeded":1,"failed":1}})");

  add_members(member_shape("job"), 2, 2);
  rig.settle();
  for (const char* name : {"job-2", "job-3"}) finish_pod(name, "Succeeded");
  EXPECT_EQ(last_status(), R"({"status":{"phase":"Finished","running":0,"succeeded":2,"failed":0}})");
}

TEST_F(GangBinding, AnotherSchedulersGroupIsLeftAlone) {
  rig.put(make_group<VolcanoGroup>("empty", 2));
  rig.put(make_group("theirs", 1));
  PodShape shape = member_shape("theirs");
  shape.scheduler_name = "another";
  add_members(shape, 1);
  rig.settle();
  EXPECT_TRUE(rig.sent.empty());
}

TEST(GangStatus, AProfileNamedVolcanoAdmitsGroupsThatHaveNoPodsYet) {
  GangRig gangs({.profile = "{schedulerName: volcano}"});
  gangs.rig.put(make_group<VolcanoGroup>("job", 2, [](PodGroup::Spec& spec) { spec.unhonoured = {"no queues"}; }));
  gangs.rig.settle();
  EXPECT_EQ(gangs.last_status(), R"({"status":{"phase":"Inqueue"}})");
  EXPECT_EQ(gangs.rig.writes<RecordEvent>().at(0).note, "no queues");
}

TEST(Proposal, IsCarriedOutWholeOrNotAtAll) {
  Rig rig;
  Handle& handle = rig.scheduler.handle();
  const PodPtr one = make_pod("one", make_shape(3000));
  const PodPtr two = make_pod("two", make_shape(3000));
  for (const Object& object : std::vector<Object>{make_node("a"), make_node("b"), one, two}) rig.put(object);
  EXPECT_FALSE(handle.apply({.placements = {{one, "a"}, {two, "a"}}, .records = {{"Test/key", "value"}}}).ok());
  EXPECT_FALSE(handle.apply({.placements = {{one, "a"}, {one, "b"}}}).ok());
  EXPECT_FALSE(handle.apply({.placements = {{one, "a"}, {two, "gone"}}}).ok());
  EXPECT_TRUE(rig.cluster().placed().empty());
  EXPECT_EQ(handle.records().find("Test/key"), nullptr);
  EXPECT_TRUE(handle.apply({.placements = {{one, "b"}, {two, "a"}}, .records = {{"Test/key", "value"}}}).ok());
  rig.settle();
  EXPECT_EQ(rig.cluster().find_placed("one")->pod->node_name + rig.cluster().find_placed("two")->pod->node_name, "ba");
  EXPECT_NE(handle.records().find("Test/key"), nullptr);
}

TEST(Proposal, KeepsRoomForAPodThatDoesNotExistYet) {
  Rig rig;
  Handle& handle = rig.scheduler.handle();
  const PodPtr old = make_pod("old", make_shape(3000), "a");
  const PodPtr future = make_pod("future", make_shape(3000));
  rig.put(make_node("a"));
  rig.put(old);
  EXPECT_FALSE(handle.apply({.nominations = {{future, "a"}}}).ok());
  EXPECT_TRUE(handle.apply({.nominations = {{future, "a"}}, .evictions = {{old, future, "a"}}}).ok());
  rig.put(make_pod("other", make_shape(3000)));
  rig.settle();
  EXPECT_TRUE(rig.cluster().placed().empty());
  EXPECT_TRUE(handle.apply({.nominations = {{future, ""}}}).ok());
  rig.settle();
  EXPECT_EQ(rig.node_of("other"), "a");
}

}  // namespace
}  // namespace berth::gangs
