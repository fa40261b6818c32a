#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>

#include "framework/plugin/extender.h"
#include "framework/plugin/metrics.h"
#include "framework/plugin/records.h"
#include "plugins/queues/membership.h"
#include "tests/unit/gangs/gang_rig.h"
#include "tests/unit/queues/queue_rig.h"

namespace berth::queues {
namespace {

using std::chrono::minutes;
using testing::HasSubstr;

class Sharing : public testing::Test, public QueueRig {
 protected:
  // Its members have whole nodes of 4 cores.
  std::string add_gang(const std::string& team, const std::string& name, int size,
                       const std::vector<std::string>& nodes = {},
                       const std::function<void(gangs::PodGroup::Spec&)>& edit = nullptr) {
    rig.put(edited(gangs::make_group(name, size, edit), [&](auto& group) { group.ns = team; }));
    PodShape shape = gangs::member_shape(name);
    shape.ns = team;
    for (const std::string& node : nodes) add_pods(shape, 1, node);
    return add_pods(shape, size - static_cast<int>(nodes.size()));
  }
};

TEST_F(Sharing, TheQueueFurthestBelowItsShareGoesFirstButCriticalPodsBeforeAll) {
  add_node("n", 9);
  add_queue("a", {.weight = 3});
  add_queue("b", {});
  add_pods(team_shape("b", 1, 1000), 9);
  add_pods(team_shape("a", 1), 9);
  PodShape critical = team_shape("system", 1, kClusterCriticalPriority);
  const std::string first = add_pods(critical, 1);
  rig.run();
  EXPECT_EQ(rig.decisions.front().pod->name, first);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 6}, {"b", 2}, {"system", 1}}));
  EXPECT_EQ(evictions(), Counts());
}

TEST_F(Sharing, AQueueOfHigherPriorityGetsAllThatTheGuaranteesLeave) {
  add_node("n", 10);
  add_queue("a", {2});
  add_queue("b", {.guaranteed = 2, .priority = 1});
  add_pods(team_shape("a", 1), 10, "n");
  add_pods(team_shape("b", 1), 10);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 2}, {"b", 8}}));
}

TEST_F(Sharing, WhatIsNeverLentStaysIdleAgainstSeveralBorrowersAndPodsInNoQueue) {
  add_node("n", 10);
  add_queue("a", {.guaranteed = 6, .never_lent = 4});
  for (const char* team : {"b", "c"}) add_queue(team, {});
  for (const char* team : {"b", "c"}) add_pods(team_shape(team, 1), 6);
  settle();
  const std::string outsider = add_pods(team_shape("outside", 1), 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"b", 3}, {"c", 3}}));
  EXPECT_THAT(last_decision(outsider).message, HasSubstr("cpu that another queue never lends"));
  add_pods(team_shape("a", 1), 4);
  add_pods(team_shape("urgent", 1, 10), 1);
  settle();
  EXPECT_EQ(running().at("a"), 4);
  EXPECT_EQ(running().at("urgent"), 1);
}

TEST_F(Sharing, APoolsLimitSendsPodsToOtherNodesOrMakesThemWaitForQuota) {
  add_node("fast", 8, {{"model", "fast"}});
  add_node("slow", 2, {{"model", "slow"}});
  add_queue("a", {.limit = 3, .pool = {{"model", "fast"}}});
  const std::string anywhere = add_pods(team_shape("a", 1), 6);
  settle();
  PodShape picky = team_shape("a", 1);
  picky.node_selector = {{"model", "fast"}};
  const std::string only_fast = add_pods(picky, 1);
  settle();
  EXPECT_EQ(rig.cluster().find_node("fast")->pods.size(), 3);
  EXPECT_EQ(running(), (Counts{{"a", 5}}));
  EXPECT_THAT(last_decision(anywhere).message,
              HasSubstr("1 the pod would take queue a past its limit of 3 cpu on model=fast"));
  EXPECT_EQ(reason_of(anywhere), "Unschedulable");
  EXPECT_EQ(reason_of(only_fast), "WaitingForQuota");
}

TEST_F(Sharing, APoolsGuaranteeIsTakenBackInThatPool) {
  add_node("fast", 4, {{"model", "fast"}});
  add_node("slow", 4, {{"model", "slow"}});
  add_queue("a", {.guaranteed = 3, .pool = {{"model", "fast"}}});
  add_queue("b", {.guaranteed = 1, .pool = {{"model", "fast"}}});
  add_pods(team_shape("b", 1), 4, "slow");
  add_pods(team_shape("b", 1, 5), 4, "fast");
  PodShape picky = team_shape("a", 1);
  picky.node_selector = {{"model", "fast"}};
  add_pods(picky, 4);
  settle();
  EXPECT_EQ(running().at("a"), 3);
}

TEST_F(Sharing, APodWithinItsGuaranteeIsNotEvictedForItsShareOfAnotherResource) {
  add_node("n", 2);
  add_node("far", 64, {{"far", "yes"}});
  add_queue("a", {2});
  add_queue("b", {.weight = 9});
  for (const char* team : {"a", "b"}) {
    PodShape shape = team_shape(team, 2);
    shape.demand.requests.memory_bytes = std::int64_t{50} << 30U;
    shape.node_selector = {{std::string(kHostnameLabel), "n"}};
    add_pods(shape, team[0] == 'a' ? 1 : 3);
  }
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 1}}));
  EXPECT_EQ(evictions(), Counts());
}

TEST_F(Sharing, ASiblingGivesBackWhatItTookOfTheParentsLimitWhereverItRuns) {
  add_node("n0", 4, {{"for", "a"}});
  add_node("n1", 4, {{"for", "b"}});
  add_queue("both", {.limit = 4});
  add_queue("a", {.guaranteed = 1, .parent = "both"});
  add_queue("b", {.guaranteed = 3, .parent = "both"});
  add_pods(team_shape("a", 1), 4, "n0");
  PodShape shape = team_shape("b", 1);
  shape.node_selector = {{"for", "b"}};
  add_pods(shape, 4);
  run();
  EXPECT_EQ(running(), (Counts{{"a", 1}}));
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 1}, {"b", 3}}));
  EXPECT_EQ(evictions(), (Counts{{"a", 3}}));
}

TEST_F(Sharing, PriorityPreemptsWithinAQueueEvenAtItsLimitAndNeverInAnother) {
  add_node("n0", 4);
  add_node("n1", 4);
  add_queue("a", {.guaranteed = 4, .limit = 4});
  add_queue("b", {4});
  add_pods(team_shape("a", 2, 5), 2, "n0");
  add_pods(team_shape("b", 1), 4, "n1");
  PodShape urgent = team_shape("a", 2, 10);
  urgent.labels.set("app", "urgent");
  add_pods(urgent, 3);
  settle();
  EXPECT_EQ(running(), (Counts{{"b", 4}, {"urgent", 2}}));
  add_queue("a", {4});
  settle();
  EXPECT_EQ(evictions(), (Counts{{"a", 2}}));
}

// Each small pod takes back the node, and loses it to its team's large one, which is then above its share.
TEST_F(Sharing, PriorityWithinTwoQueuesDoesNotUndoTheirClaimsForEver) {
  add_node("n", 4);
  add_node("too-small", 2);
  for (const char* team : {"a", "b"}) add_queue(team, {3});
  add_pods(app_shape("a", "large", 4, 5), 1, "n");
  add_pods(app_shape("b", "large", 4, 5), 1);
  for (const char* team : {"a", "b"}) add_pods(team_shape(team, 3), 1);
  settle();
  const Counts settled = evictions();
  EXPECT_LE(evicted.size(), 4);
  EXPECT_THAT(rig.decisions, testing::Contains(testing::Field(&Decision::message, HasSubstr("again and again"))));
  rig.pass(std::chrono::hours(5));
  settle();
  EXPECT_FALSE(running().contains("large"));
  EXPECT_EQ(evictions(), settled);
  EXPECT_EQ(shown().at("large"), 2);
  add_node("bought", 12);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 1}, {"b", 1}, {"large", 2}}));
}

TEST_F(Sharing, APodInNoQueueDoesNotCloseACircleOfPrioritiesAndClaims) {
  add_node("n", 4);
  add_queue("a", {});
  add_queue("b", {4});
  add_pods(team_shape("a", 4, 9), 1, "n");
  add_pods(team_shape("outside", 4, 5), 1);
  add_pods(team_shape("b", 4), 1);
  settle();
  EXPECT_LE(evicted.size(), 4);
  EXPECT_THAT(rig.decisions, testing::Contains(testing::Field(&Decision::message, HasSubstr("again and again"))));
  EXPECT_EQ(running(), (Counts{{"outside", 1}}));
}

TEST_F(Sharing, AQueueWhoseLossesWereOfUseMayBorrowAgainAtOnce) {
  add_node("n", 4);
  for (const char* team : {"a", "b"}) add_queue(team, {2});
  add_pods(team_shape("a", 2), 2, "n");
  for (int round = 0; round < 4; ++round) {
    const std::string claimant = add_pods(team_shape("b", 2), 1);
    settle();
    end_pod(claimant);
    run();
    EXPECT_EQ(running(), (Counts{{"a", 2}}));
  }
}

TEST_F(Sharing, LoweringALimitEvictsNothingAndRaisingItWakesThePods) {
  add_node("n", 8);
  add_pods(team_shape("a", 1), 4, "n");
  add_queue("a", {.limit = 2});
  add_pods(team_shape("a", 1), 2);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 4}}));
  add_queue("a", {.limit = 5});
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 5}}));
  rig.erase(make_queue("a", {}));
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 6}}));
}

TEST_F(Sharing, ThePodsOfADeletedNodeCountUntilTheyGo) {
  add_node("n0", 2);
  add_node("n1", 2);
  add_queue("a", {.limit = 2});
  const std::string stranded = add_pods(team_shape("a", 2), 1, "n0");
  settle();
  rig.erase(make_node("n0"));
  const std::string next = add_pods(team_shape("a", 2), 1);
  settle();
  EXPECT_EQ(reason_of(next), "WaitingForQuota");
  end_pod(stranded);
  settle();
  EXPECT_EQ(rig.node_of(next), "n1");
}

TEST_F(Sharing, AMinimumRuntimeIsInheritedAndTheClaimFollowsWhenItIsOver) {
  add_node("n", 2);
  rig.put(edited(make_queue("top", {}), [](BerthQueue& queue) { queue.spec.min_runtime = minutes(10); }));
  add_queue("a", {.parent = "top"});
  add_queue("b", {2});
  add_pods(team_shape("a", 2), 1, "n");
  add_pods(team_shape("b", 2), 1);
  settle();
  rig.pass(minutes(9));
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 1}}));
  rig.pass(minutes(1));
  settle();
  EXPECT_EQ(running(), (Counts{{"b", 1}}));
}

TEST_F(Sharing, AVictimThatCannotBeEvictedIsPassedOver) {
  add_queue("a", {2});
  add_queue("b", {2});
  add_node("n0", 2);
  add_node("n1", 2);
  add_pods(team_shape("a", 2, 5), 1, "n0");
  const std::string stubborn = add_pods(team_shape("a", 2), 1, "n1");
  admit_eviction = [&](const Pod& pod) {
    return pod.name == stubborn ? absl::PermissionDeniedError("no") : absl::OkStatus();
  };
  const std::string claimant = add_pods(team_shape("b", 2), 1);
  settle();
  EXPECT_EQ(rig.node_of(claimant), "n0");
}

TEST_F(Sharing, AGangClaimsOnlyIfAllOfItIsWithinTheShare) {
  for (const char* node : {"n0", "n1", "n2"}) add_node(node, 4);
  for (const char* team : {"a", "b"}) add_queue(team, {6});
  add_gang("a", "first", 3, {"n0", "n1", "n2"});
  add_gang("b", "second", 3);
  settle();
  EXPECT_EQ(running(), (Counts{{"first", 3}}));
  EXPECT_EQ(evictions(), Counts());
}

TEST_F(Sharing, AGangTakesBackOneRackAndBreaksAnotherGangWhole) {
  for (const std::string rack : {"x", "y"}) {
    for (const char* number : {"0", "1"}) add_node(rack + number, 4, {{"rack", rack}});
  }
  for (const char* team : {"a", "b"}) add_queue(team, {8});
  add_gang("a", "spread", 2, {"x0", "x1"});
  add_pods(team_shape("a", 4, 5), 1, "y0");
  add_pods(team_shape("a", 4, 5), 1, "y1");
  const std::string member = add_gang("b", "tight", 2, {}, gangs::require_rack);
  run();
  EXPECT_TRUE(rig.writes<EvictPod>().empty());
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 2}, {"tight", 2}}));
  EXPECT_EQ(evictions(), (Counts{{"spread", 2}}));
  EXPECT_THAT(rig.node_of(member), testing::StartsWith("x"));
}

TEST_F(Sharing, GangsOfTwoQueuesStartByShareAndNotByAge) {
  for (const char* node : {"n0", "n1", "n2", "n3"}) add_node(node, 4);
  for (const char* team : {"a", "b"}) add_queue(team, {8});
  add_gang("a", "first", 2);
  add_gang("a", "second", 2);
  add_gang("b", "third", 2);
  settle();
  EXPECT_EQ(running(), (Counts{{"first", 2}, {"third", 2}}));
  EXPECT_EQ(evictions(), Counts());
}

TEST_F(Sharing, RoomHeldForABorrowersGangIsNotKeptFromAQueueBelowItsShare) {
  for (const char* node : {"n0", "n1"}) add_node(node, 4);
  for (const char* team : {"a", "b"}) add_queue(team, {4});
  add_pods(gangs::ending(team_shape("a", 4)), 1, "n0");
  add_gang("a", "job", 2);
  settle();
  rig.pass(minutes(6));
  const std::string outsider = add_pods(team_shape("outside", 1), 1);
  settle();
  EXPECT_THAT(last_decision(outsider).message, HasSubstr("room held for"));
  const std::string own = add_pods(team_shape("b", 4), 1);
  settle();
  EXPECT_EQ(rig.node_of(own), "n1");
}

TEST_F(Sharing, FaultyQueuesKeepOnlyTheirOwnPodsWaiting) {
  add_node("n", 8);
  add_queue("good", {});
  add_queue("orphan", {.parent = "nobody"});
  add_queue("hen", {.parent = "egg"});
  add_queue("egg", {.parent = "hen"});
  add_queue("chick", {.parent = "hen"});
  rig.put(edited(make_queue("garbled", {}), [](BerthQueue& queue) { queue.unreadable = "spec.limit: no quantity"; }));
  PodShape lost = team_shape("lost", 1);
  lost.labels.set(kQueueLabel, "missing");
  std::map<std::string, std::string> messages = {{add_pods(lost, 1), "queue missing does not exist"}};
  lost.labels.set(kQueueLabel, "good");
  messages[add_pods(lost, 1)] = "queue good does not select this namespace";
  messages[add_pods(team_shape("orphan", 1), 1)] = "queue orphan has the parent nobody, which does not exist";
  messages[add_pods(team_shape("chick", 1), 1)] = "queue hen is its own ancestor";
  messages[add_pods(team_shape("garbled", 1), 1)] = "queue garbled cannot be read: spec.limit: no quantity";
  add_pods(team_shape("good", 1), 1);
  settle();
  EXPECT_EQ(running(), (Counts{{"good", 1}}));
  for (const auto& [pod, message] : messages) {
    EXPECT_THAT(last_decision(pod).message, HasSubstr(message));
    EXPECT_EQ(reason_of(pod), "WaitingForQuota");
  }
  EXPECT_THAT(last_status("egg"), HasSubstr(R"("reason":"ParentCycle","status":"False")"));
  add_queue("nobody", {});
  settle();
  EXPECT_EQ(running().at("orphan"), 1);
}

TEST_F(Sharing, NoLabelTakesAPodOutOfItsNamespacesQueueUnlessKueueIsSetUpThere) {
  add_node("n", 8);
  add_queue("a", {.limit = 1});
  add_queue("b", {});
  add_pods(team_shape("a", 1), 1, "n");
  for (const auto& [key, value] : Labels{{std::string(kQueueLabel), "b"}, {"kueue.x-k8s.io/podset", "main"}}) {
    PodShape shape = team_shape("a", 1);
    shape.labels.set(key, value);
    add_pods(shape, 1);
  }
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 1}}));
  rig.put(std::make_shared<const LocalQueue>(LocalQueue{{"a", "main"}}));
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 2}}));
}

TEST_F(Sharing, AGatedPodAsksForNoShare) {
  add_node("n", 4);
  for (const char* team : {"a", "b", "c"}) add_queue(team, {});
  add_pods(team_shape("a", 1), 4, "n");
  rig.put(edited(make_pod("gated", team_shape("c", 4)), [](Pod& pod) { pod.scheduling_gates = {"wait"}; }));
  add_pods(team_shape("b", 1), 4);
  settle();
  EXPECT_EQ(running(), (Counts{{"a", 2}, {"b", 2}}));
}

TEST_F(Sharing, AVolcanoGroupIsInqueueOnceItsMinimumFitsBesideThoseAdmittedBefore) {
  const auto group = [](const std::string& name) {
    return gangs::make_group<gangs::VolcanoGroup>(name, 1, [](gangs::PodGroup::Spec& spec) {
      spec.queue = "team";
      spec.min_resources.cpu_millis = 3000;
    });
  };
  QueueRig volcano({.profile = "{schedulerName: volcano}"});
  volcano.rig.put(edited(make_queue("team", {.limit = 4}), [](BerthQueue& queue) { queue.spec.namespaces = {}; }));
  volcano.rig.put(group("first"));
  volcano.rig.put(group("second"));
  volcano.settle();
  EXPECT_THAT(volcano.last_status("first"), HasSubstr("Inqueue"));
  EXPECT_THAT(volcano.last_status("second"),
              HasSubstr("its minResources would take queue team past its limit of 4 cpu"));
  volcano.rig.erase(group("first"));
  volcano.settle();
  EXPECT_THAT(volcano.last_status("second"), HasSubstr("Inqueue"));
}

TEST_F(Sharing, AVolcanoGroupIsInqueueUnderAFullParentIfItsSiblingMustGiveRoomBack) {
  QueueRig volcano({.profile = "{schedulerName: volcano}"});
  volcano.add_node("n", 16);
  for (const auto& queue : {make_queue("org", {.limit = 8}), make_queue("owed", {.guaranteed = 4, .parent = "org"})})
    volcano.rig.put(edited(queue, [](BerthQueue& each) { each.spec.namespaces = {}; }));
  volcano.add_queue("borrower", {.guaranteed = 4, .parent = "org"});
  volcano.add_pods(team_shape("borrower", 1), 8, "n");
  for (const char* name : {"first", "second"}) {
    volcano.rig.put(gangs::make_group<gangs::VolcanoGroup>(name, 1, [](gangs::PodGroup::Spec& spec) {
      spec.queue = "owed";
      spec.min_resources.cpu_millis = 3000;
    }));
  }
  volcano.settle();
  EXPECT_THAT(volcano.last_status("first"), HasSubstr("Inqueue"));
  EXPECT_THAT(volcano.last_status("second"), HasSubstr("would take queue org past its limit"));
}

TEST_F(Sharing, APodsMessageSaysWhyItTakesNothingBackAndEvictionsAreCounted) {
  add_node("n", 4);
  for (const char* team : {"a", "b"}) add_queue(team, {2});
  add_pods(team_shape("a", 1), 4, "n");
  PodShape polite = team_shape("b", 1);
  polite.never_preempts = true;
  const std::string never = add_pods(polite, 1);
  add_pods(team_shape("b", 1), 1);
  settle();
  const std::string above = add_pods(team_shape("a", 1), 1);
  settle();
  EXPECT_THAT(last_decision(never).message, HasSubstr("b is below its share, but the pod has preemptionPolicy Never"));
  EXPECT_THAT(last_decision(above).message, HasSubstr("reclaim: queue a would be above its share with this pod"));
  const MetricSet metrics = rig.scheduler.handle().metrics().scrape();
  EXPECT_THAT(metrics.families().at("berth_queue_evictions_total").series,
              testing::ElementsAre(testing::Pair(std::vector<Labels::Entry>{{"queue", "a"}}, 1)));
}

class GuardsOneNode final : public Extender {
 public:
  [[nodiscard]] const ExtenderConfig& config() const override { return config_; }
  absl::StatusOr<std::vector<Status>> filter(const Pod& /*pod*/, std::span<const Candidate> nodes) override {
    return std::vector<Status>(nodes.size());
  }
  absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& /*pod*/, std::span<const Candidate> nodes) override {
    return std::vector<std::int64_t>(nodes.size());
  }
  absl::StatusOr<std::vector<Victims>> preempt(const Pod& /*pod*/, const std::vector<Victims>& choices) override {
    std::vector<Victims> accepted = choices;
    std::erase_if(accepted, [](const Victims& each) { return each.node->name() == "guarded"; });
    return accepted;
  }
  void bind(const Pod& /*pod*/, const std::string& /*node*/, std::function<void(absl::Status)> /*done*/) override {}

 private:
  ExtenderConfig config_{.preempt_verb = "preempt"};
};

TEST(AnExtender, MayRefuseAQueuesVictims) {
  QueueRig cluster({.extenders = {std::make_shared<GuardsOneNode>()}});
  cluster.add_queue("a", {});
  cluster.add_queue("b", {4});
  for (const char* node : {"guarded", "open"}) cluster.add_node(node, 2);
  cluster.add_pods(team_shape("a", 2), 1, "guarded");
  cluster.add_pods(team_shape("a", 2, 5), 1, "open");
  cluster.add_pods(team_shape("b", 2), 2);
  cluster.settle();
  EXPECT_EQ(cluster.running(), (Counts{{"a", 1}, {"b", 1}}));
  for (const PodPtr& victim : cluster.evicted) EXPECT_EQ(victim->node_name, "open");
}

TEST(PastUsage, IsInheritedByASuccessorAndDecaysMeanwhile) {
  QueueRig cluster({.profile = "{pluginConfig: [{name: Queues, args: {usageHalfLife: 1h}}]}"});
  cluster.add_node("n", 12);
  for (const char* team : {"a", "b"}) cluster.add_queue(team, {});
  const std::string record = "1.6 " + format_time(cluster.rig.now - std::chrono::hours(1));
  cluster.rig.scheduler.records().take_over({{"QueuesUsage/a", record}, {"QueuesUsage/b", "garbled"}}, true);
  const MetricSet metrics = cluster.rig.scheduler.handle().metrics().scrape();
  EXPECT_DOUBLE_EQ(metrics.families().at("berth_queue_weight").series.at({{"queue", "a"}}), 0.5 / 0.8);
  EXPECT_EQ(cluster.rig.scheduler.records().find("QueuesUsage/b"), nullptr);
}

TEST(PastUsage, LowersTheWeightOfTheTeamThatHadTheClusterUntilItHasDecayed) {
  QueueRig cluster({.profile = "{pluginConfig: [{name: Queues, args: {usageHalfLife: 1h}}]}"});
  cluster.add_node("n", 12);
  for (const char* team : {"a", "b"}) cluster.add_queue(team, {});
  cluster.add_pods(team_shape("a", 1), 12, "n");
  cluster.settle();
  cluster.rig.pass(std::chrono::hours(10));
  EXPECT_THAT(*cluster.rig.scheduler.handle().records().find("QueuesUsage/a"), testing::StartsWith("0.999"));
  cluster.add_pods(team_shape("b", 1), 12);
  cluster.settle();
  EXPECT_EQ(cluster.running(), (Counts{{"a", 5}, {"b", 7}}));
  for (int i = 0; i < 20; ++i) {
    cluster.rig.pass(minutes(30));
    cluster.settle();
  }
  EXPECT_NEAR(cluster.running().at("a"), 6, 1);
}

}  // namespace
}  // namespace berth::queues
