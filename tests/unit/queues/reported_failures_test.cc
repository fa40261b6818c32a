// What users of other queueing schedulers have reported.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>

#include "tests/unit/gangs/gang_rig.h"
#include "tests/unit/queues/queue_rig.h"

namespace berth::queues {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

class ReportedFailure : public testing::Test, public QueueRig {};

TEST_F(ReportedFailure, TeamsWhoseSharesSplitAPodDoNotEvictEachOtherForEver) {
  add_node("n", 11);
  add_queue("a", {5});
  add_queue("b", {5});
  add_pods(team_shape("a", 2), 5, "n");
  add_pods(team_shape("b", 2), 5);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 3}, {"b", 2}}));
  EXPECT_EQ(evictions(), (Counts{{"a", 2}}));
}

TEST_F(ReportedFailure, AVictimsReplacementDoesNotRetakeTheRoomWhateverItsPriority) {
  add_node("n", 8);
  add_queue("a", {3});
  add_queue("b", {5});
  add_pods(team_shape("a", 4, 100), 1, "n");
  add_pods(team_shape("b", 1), 1, "n");
  const std::string claimant = add_pods(team_shape("b", 4), 1);
  settle();
  EXPECT_EQ(rig.node_of(claimant), "n");
  EXPECT_EQ(evictions(), (Counts{{"a", 1}}));
}

TEST_F(ReportedFailure, EachBorrowerLosesExactlyWhatItHasAboveItsShare) {
  add_node("n", 64);
  add_queue("a", {32});
  add_pods(team_shape("a", 1), 16, "n");
  for (const char* team : {"b", "c"}) {
    add_queue(team, {16});
    add_pods(team_shape(team, 1), 24, "n");
  }
  add_pods(team_shape("a", 1), 16);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 32}, {"b", 16}, {"c", 16}}));
  EXPECT_EQ(evictions(), (Counts{{"b", 8}, {"c", 8}}));
}

// The cheapest victims are four of a's, of which only one may go.
TEST_F(ReportedFailure, TheRulesHoldForTheVictimsThatAreLeftAfterSparing) {
  add_node("n", 12);
  add_queue("a", {3});
  add_queue("b", {4});
  add_queue("c", {5});
  add_pods(team_shape("a", 1), 4, "n");
  add_pods(team_shape("c", 1, 10), 8, "n");
  add_pods(team_shape("b", 4), 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 3}, {"b", 1}, {"c", 5}}));
  EXPECT_EQ(evictions(), (Counts{{"a", 1}, {"c", 3}}));
}

TEST_F(ReportedFailure, TheLastGuaranteedUnitIsTakenBack) {
  add_node("n", 5);
  add_queue("a", {4});
  add_queue("b", {1});
  add_pods(team_shape("a", 1), 5, "n");
  add_pods(team_shape("b", 1), 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 4}, {"b", 1}}));
  EXPECT_EQ(evictions(), (Counts{{"a", 1}}));
}

TEST_F(ReportedFailure, NothingIsEvictedForAPodThatStillWouldNotFit) {
  add_queue("a", {});
  add_queue("b", {8});
  add_queue("c", {24});
  for (const char* node : {"n0", "n1", "n2", "n3"}) {
    add_node(node, 8);
    add_pods(team_shape("a", 1), 2, node);
    add_pods(team_shape("c", 6), 1, node);
  }
  const std::string large = add_pods(team_shape("b", 8), 1);
  settle();
  EXPECT_EQ(rig.node_of(large), "");
  EXPECT_THAT(evictions(), IsEmpty());
}

TEST_F(ReportedFailure, AClaimantWithAntiAffinityToItsVictimsTakesAllOfThemOffOneNode) {
  add_queue("a", {4});
  add_queue("b", {4});
  for (const char* node : {"n0", "n1"}) {
    add_node(node, 4);
    add_pods(team_shape("a", 2), 2, node);
  }
  PodShape shy = team_shape("b", 1);
  shy.anti_affinity.required = {term_for("a", kHostnameLabel)};
  shy.anti_affinity.required.front().namespaces = {"a"};
  add_pods(shy, 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 2}, {"b", 1}}));
  EXPECT_EQ(evictions(), (Counts{{"a", 2}}));
}

// The budget's status does not show the first eviction by the time that the second claim is made.
TEST_F(ReportedFailure, ABudgetBoundsTheEvictionsAndMoreFollowWhenItAllows) {
  const auto allow = [&](std::int32_t evictions) {
    rig.put(std::make_shared<const DisruptionBudget>(
        DisruptionBudget{{"a", "budget"}, LabelSelector::equal_to({{"app", "a"}}), evictions}));
  };
  add_node("n", 4);
  add_queue("a", {});
  add_queue("b", {4});
  add_pods(team_shape("a", 1), 4, "n");
  add_pods(team_shape("b", 1), 4);
  allow(1);
  rig.run();
  EXPECT_EQ(rig.writes<RequestEviction>().size(), 1);
  allow(0);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 3}, {"b", 1}}));
  allow(3);
  settle();
  EXPECT_EQ(running(), (Counts{{"b", 4}}));
}

TEST_F(ReportedFailure, TheRequestAndTheBindingsInFlightCountAgainstALimit) {
  add_node("n", 64);
  add_queue("a", {.limit = 2});
  const std::string ending = add_pods(team_shape("a", 1), 2, "n");
  add_pods(team_shape("a", 1), 2);
  settle();
  end_pod(ending);
  rig.run();
  EXPECT_EQ(rig.writes<BindPod>().size(), 1);

  add_queue("b", {.limit = 10});
  add_pods(team_shape("b", 9), 1, "n");
  add_pods(team_shape("b", 10), 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 2}, {"b", 1}}));
}

TEST_F(ReportedFailure, EveryAncestorIsCharged) {
  add_node("n", 64);
  add_queue("top", {.limit = 6});
  add_queue("middle", {.parent = "top"});
  add_queue("a", {.limit = 4, .parent = "middle"});
  add_queue("b", {.limit = 4, .parent = "top"});
  add_pods(team_shape("a", 1), 8);
  const std::string last = add_pods(team_shape("b", 1), 8);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 3}, {"b", 3}}));
  EXPECT_THAT(last_decision(last).message, HasSubstr("the pod would take queue top past its limit of 6 cpu"));
}

TEST_F(ReportedFailure, GuaranteesBeyondTheClusterOrTheParentAreScaledDownAndReported) {
  add_node("n", 12);
  add_queue("both", {12});
  add_queue("a", {.guaranteed = 30, .parent = "both"});
  add_queue("b", {.guaranteed = 10, .parent = "both"});
  add_queue("c", {24});
  for (const char* team : {"a", "b", "c"}) add_pods(team_shape(team, 1), 12);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 3}, {"b", 1}, {"c", 8}}));
  EXPECT_THAT(last_status("both"), HasSubstr("its children's guarantees add up to 40 cpu"));
  EXPECT_THAT(last_status("c"), HasSubstr(R"("problems":"ClusterTooSmall")"));
}

TEST_F(ReportedFailure, APodOrGangOverItsLimitIsNotUnschedulableEvenIfNoNodeHasRoom) {
  add_node("n", 2);
  add_queue("default", {.limit = 6});
  const std::string lone = add_pods(team_shape("default", 7), 1);
  rig.put(gangs::make_group("job", 2));
  const std::string member = add_pods(gangs::member_shape("job"), 2);
  settle();
  EXPECT_EQ(reason_of(lone), "WaitingForQuota");
  EXPECT_EQ(reason_of(member), "WaitingForQuota");
  EXPECT_THAT(last_decision(member).message, HasSubstr("its gang would take queue default past its limit of 6 cpu"));
}

TEST_F(ReportedFailure, AutoscalersSeeOnlyAsManyPodsAsTheLimitHasRoomFor) {
  add_node("n", 1);
  add_queue("a", {.limit = 5});
  const std::string last = add_pods(team_shape("a", 2), 20);
  settle();
  EXPECT_EQ(shown(), (Counts{{"a", 2}}));
  EXPECT_EQ(reason_of(last), "WaitingForQuota");
  EXPECT_THAT(last_decision(last).message, HasSubstr("the pods ahead would use up the limit of queue a"));
  add_node("bought", 2);
  settle();
  EXPECT_EQ(shown(), (Counts{{"a", 1}}));
  add_queue("a", {.limit = 9});
  settle();
  EXPECT_EQ(shown(), (Counts{{"a", 3}}));
}

TEST_F(ReportedFailure, APodThatIsOnlyAboveItsShareOfASmallClusterIsUnschedulable) {
  add_node("n", 2);
  for (const char* team : {"a", "b"}) add_queue(team, {1});
  add_pods(team_shape("b", 1), 1);
  const std::string last = add_pods(team_shape("a", 1), 5);
  settle();
  EXPECT_EQ(rig.node_of(last), "");
  EXPECT_EQ(reason_of(last), "Unschedulable");
}

// No pod leaves a node and no queue changes, and the rig sweeps no pods.
TEST_F(ReportedFailure, AChangeOfShareWakesAPod) {
  add_node("n", 6);
  for (const char* team : {"a", "b", "c"}) add_queue(team, {});
  add_pods(team_shape("a", 1), 6, "n");
  PodShape picky = team_shape("c", 6);
  picky.node_selector = {{"no", "node"}};
  const std::string rival = add_pods(picky, 1);
  const std::string claimant = add_pods(team_shape("b", 3), 1);
  settle();
  EXPECT_EQ(rig.node_of(claimant), "");
  rig.erase(rig.scheduler.find_pending(rival));
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 3}, {"b", 1}}));
}

TEST_F(ReportedFailure, SmallJobsDoNotTakeEachFreedNodeFromAGang) {
  add_queue("default", {});
  std::vector<std::string> blockers;
  const PodShape small = gangs::ending(team_shape("default", 4));
  for (const char* node : {"n0", "n1", "n2"}) {
    add_node(node, 4);
    blockers.push_back(add_pods(small, 1, node));
  }
  rig.put(gangs::make_group("job", 3));
  add_pods(gangs::member_shape("job"), 3);
  settle();
  rig.pass(std::chrono::minutes(6));
  for (const std::string& blocker : blockers) {
    add_pods(small, 2);
    settle();
    end_pod(blocker);
    settle();
  }
  EXPECT_EQ(running(), (Counts{{"job", 3}}));
}

}  // namespace
}  // namespace berth::queues
