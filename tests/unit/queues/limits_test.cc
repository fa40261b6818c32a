// Who gets a queue's limit while its pods ask for more.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/proposal.h"
#include "plugins/moves/replacement.h"
#include "tests/unit/gangs/gang_rig.h"
#include "tests/unit/queues/queue_rig.h"

namespace berth::queues {
namespace {

using std::chrono::minutes;
using testing::HasSubstr;

class Limits : public testing::Test, public QueueRig {
 protected:
  // Its members have one core.
  std::string add_job(const std::string& name, int size) {
    rig.put(gangs::make_group(name, size));
    return add_pods(gangs::member_shape(name, 1000), size);
  }
  void wait(Duration time) {
    rig.pass(time);
    settle();
  }
};

TEST_F(Limits, GangsAreShownToAutoscalersWholeOrNotAtAll) {
  add_node("n", 1);
  add_queue("default", {.limit = 7});
  add_job("first", 3);
  add_job("second", 3);
  const std::string member = add_job("third", 3);
  settle();
  EXPECT_EQ(shown(), (Counts{{"first", 3}, {"second", 3}}));
  EXPECT_THAT(last_decision(member).message, HasSubstr("No node is asked for"));
}

TEST_F(Limits, AHiddenPodTakesFreeRoomAndTheShownOneIsThenHidden) {
  add_node("n", 1);
  add_queue("a", {.limit = 4});
  add_pods(app_shape("a", "large", 4), 1);
  settle();
  EXPECT_EQ(shown(), (Counts{{"large", 1}}));
  const std::string small = add_pods(app_shape("a", "small", 1), 1);
  settle();
  EXPECT_EQ(rig.node_of(small), "n");
  EXPECT_EQ(shown(), Counts());
}

TEST_F(Limits, SiblingsAreShownWithinTheirParentsLimitByPriority) {
  add_node("n", 1);
  add_queue("both", {.limit = 6});
  for (const char* team : {"a", "b"}) add_queue(team, {.parent = "both"});
  add_pods(team_shape("a", 2), 3);
  settle();
  add_pods(team_shape("b", 2, 5), 2);
  settle();
  EXPECT_EQ(shown(), (Counts{{"a", 1}, {"b", 2}}));
}

TEST_F(Limits, APodThatGetsNoNodeGivesOthersATurnBeforeAutoscalers) {
  add_node("n", 1);
  add_queue("a", {.limit = 2});
  add_pods(app_shape("a", "hopeless", 2), 1);
  add_pods(app_shape("a", "next", 2), 1);
  settle();
  wait(minutes(14));
  EXPECT_EQ(shown(), (Counts{{"hopeless", 1}}));
  wait(minutes(1));
  EXPECT_EQ(shown(), (Counts{{"next", 1}}));
}

// They arrive as a list has them, and the oldest is tried once more than the others.
TEST_F(Limits, TheOldestPodGetsWhatComesFree) {
  add_node("n", 8);
  add_queue("a", {.limit = 1});
  std::string running = add_pods(team_shape("a", 1), 1, "n");
  for (const auto& [name, age] : {std::pair("x", 1), std::pair("y", 3), std::pair("z", 2)})
    rig.put(
        edited(make_pod(name, team_shape("a", 1)), [&, age = age](Pod& pod) { pod.created = rig.now - minutes(age); }));
  settle();
  rig.scheduler.handle().activate("y");
  settle();
  for (const char* next : {"y", "z", "x"}) {
    end_pod(std::exchange(running, next));
    settle();
    ASSERT_EQ(rig.node_of(next), "n");
  }
}

class HeldLimit : public Limits {
 protected:
  HeldLimit() {
    add_node("n0", 64);
    add_node("n1", 64);
    add_queue("default", {.limit = 3});
  }
  void fill_with(const PodShape& shape) {
    for (const char* node : {"n0", "n1", "n0"}) blockers.push_back(add_pods(shape, 1, node));
  }

  const PodShape small = gangs::ending(app_shape("default", "small", 1));
  std::vector<std::string> blockers;
};

TEST_F(HeldLimit, SmallJobsDoNotTakeEachFreedPartFromAGang) {
  fill_with(small);
  add_job("job", 3);
  const std::string later = add_pods(small, 5);
  settle();
  wait(minutes(6));
  for (const std::string& blocker : blockers) {
    EXPECT_EQ(reason_of(later), "WaitingForQuota");
    end_pod(blocker);
    settle();
    EXPECT_THAT(
        last_decision(later).message,
        HasSubstr(blocker != blockers.back() ? "holds the rest of its limit for PodGroup default/job" : "limit"));
    wait(minutes(8));
  }
  EXPECT_EQ(running(), (Counts{{"job", 3}}));
}

TEST_F(HeldLimit, IsNotKeptFromAHigherPriorityAndIsGivenUpWithoutProgress) {
  fill_with(small);
  add_job("job", 3);
  add_pods(small, 5);
  settle();
  wait(minutes(6));
  end_pod(blockers[0]);
  end_pod(blockers[1]);
  add_pods(gangs::ending(app_shape("default", "urgent", 1, 5)), 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"small", 1}, {"urgent", 1}}));
  wait(minutes(10));
  EXPECT_EQ(running(), (Counts{{"small", 2}, {"urgent", 1}}));
}

TEST_F(HeldLimit, IsNotHeldBehindPodsThatNeverEnd) {
  fill_with(app_shape("default", "service", 1));
  add_job("job", 3);
  add_pods(small, 5);
  settle();
  wait(minutes(6));
  end_pod(blockers[0]);
  settle();
  EXPECT_EQ(running(), (Counts{{"service", 2}, {"small", 1}}));
}

TEST_F(Limits, APodThatArrivesWhileANomineeHasTheLimitPreemptsItOnceItIsBound) {
  add_node("n", 8);
  add_queue("a", {.limit = 2});
  add_pods(app_shape("a", "low", 2), 1, "n");
  add_pods(app_shape("a", "middle", 2, 5), 1);
  run();
  add_pods(app_shape("a", "high", 2, 9), 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"high", 1}}));
}

// As in a StatefulSet, the replacement is made only once the pod has gone.
TEST_F(Limits, APodThatIsMovedKeepsItsPartForItsReplacement) {
  add_node("n0", 8);
  add_node("n1", 8);
  add_queue("a", {.limit = 2});
  PodShape shape = team_shape("a", 2);
  shape.controller = {"apps/v1", "StatefulSet", "a"};
  const std::string moved = add_pods(shape, 1, "n0");
  const std::string other = add_pods(app_shape("a", "other", 2), 1);
  settle();
  const PodPtr room = replacement_for(*rig.cluster().find_placed(moved)->pod, rig.now);
  ASSERT_TRUE(rig.scheduler.handle().apply({.nominations = {{room, "n1", true}}}).ok());
  end_pod(moved);
  settle();
  EXPECT_EQ(rig.node_of(other), "");
  ASSERT_TRUE(rig.scheduler.handle().apply({.nominations = {{room, ""}}}).ok());
  settle();
  EXPECT_NE(rig.node_of(other), "");
}

}  // namespace
}  // namespace berth::queues
