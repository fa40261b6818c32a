// What happens between the steps of a plan, which `simulate` gives no time for.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <chrono>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/scheduler/lending.h"
#include "plugins/moves/mover.h"
#include "plugins/packing/packing_goal.h"
#include "tests/unit/queues/queue_rig.h"

namespace berth {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// The test plays the API server, the controllers and the kubelets, a step at a time. Nodes have 8 cores.
class Plans {
 public:
  explicit Plans(const std::string& goal, const std::string& args = "")
      : rig({.profile = fmt::format("{{plugins: {{multiPoint: {{enabled: [{{name: {0}}}]}}}}, "
                                    "pluginConfig: [{{name: {0}, args: {{{1}}}}}]}}",
                                    goal, args)}) {
    rig.cluster().index<Mover>().on_ended = [this](const MovePlan& /*plan*/, const PlanResult& result) {
      results.push_back(result.name() + (result.cause.empty() ? "" : ": " + result.cause));
    };
  }

  void add_nodes(const std::vector<std::string>& names) {
    for (const std::string& name : names) rig.put(make_node(name, 8000));
  }
  void add_service(const std::string& app, std::int64_t cores, const std::vector<std::string>& nodes) {
    PodShape shape = make_shape(cores * 1000, app);
    shape.controller = {"apps/v1", "ReplicaSet", app, app};
    rig.put(std::make_shared<const ReplicaSet>(
        ReplicaSet{{"default", app}, LabelSelector::nothing(), static_cast<std::int32_t>(nodes.size())}));
    for (std::size_t i = 0; i < nodes.size(); ++i)
      rig.put(edited(make_pod(fmt::format("{}-{}", app, i), shape, nodes[i]), [](Pod& pod) { pod.ready = true; }));
  }
  // A pod that cannot be moved.
  void add_bare_pod(const std::string& node, std::int64_t cores) {
    rig.put(make_pod("bare-" + node, make_shape(cores * 1000, "bare"), node));
  }
  void allow_disruptions(std::int32_t count) {
    rig.put(std::make_shared<const DisruptionBudget>(DisruptionBudget{{"default", "all"}, LabelSelector(), count}));
  }
  void edit(const std::string& uid, const std::function<void(Pod&)>& change) {
    rig.put(edited(rig.cluster().find_placed(uid)->pod, change));
  }

  // Lets time pass, and returns the pods whose evictions were asked for. They go, unless `answer` is an error.
  std::vector<std::string> evictions(Duration time = seconds(1), const absl::Status& answer = {}) {
    rig.now += time;
    rig.settle();
    std::vector<std::string> names;
    for (Rig::Sent& each : std::exchange(rig.sent, {})) {
      if (const auto* event = std::get_if<RecordEvent>(&each.write)) events[event->reason].push_back(event->note);
      const auto* request = std::get_if<RequestEviction>(&each.write);
      if (request == nullptr) continue;
      names.push_back(request->pod->name);
      gone_[request->pod->name] = request->pod;
      each.done(answer);
      if (answer.ok()) rig.erase(request->pod);
    }
    rig.settle();
    return names;
  }
  // Returns the node of the replacement, whose name has a "+" added.
  std::string replace(const std::string& name, bool becomes_ready = true) {
    rig.put(edited(make_pod(name + '+', *gone_.at(name)->shape), [&](Pod& pod) { pod.created = rig.now; }));
    rig.settle();
    if (rig.node_of(name + '+').empty()) return "";
    if (becomes_ready) edit(name + '+', [](Pod& pod) { pod.ready = true; });
    return rig.node_of(name + '+');
  }

  Rig rig;
  std::vector<std::string> results;
  std::map<std::string, std::vector<std::string>> events;  // Their notes, by reason.

 private:
  std::map<std::string, PodPtr> gone_;
};

// Only node a can be emptied, into b.
class EmptyingANode : public testing::Test, protected Plans {
 protected:
  EmptyingANode() : Plans("Consolidation") {
    add_nodes({"a", "b"});
    add_service("web", 1, {"a", "a"});
    add_bare_pod("b", 4);
  }
};

TEST_F(EmptyingANode, AReplicaGoesOnlyOnceTheLastOnesReplacementIsReadyAndTheBudgetAllows) {
  allow_disruptions(1);
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  allow_disruptions(0);
  EXPECT_EQ(replace("web-0", false), "b");
  allow_disruptions(1);
  EXPECT_THAT(evictions(minutes(1)), IsEmpty());
  allow_disruptions(0);
  edit("web-0+", [](Pod& pod) { pod.ready = true; });
  EXPECT_THAT(evictions(minutes(1)), IsEmpty());
  allow_disruptions(1);
  ASSERT_THAT(evictions(), ElementsAre("web-1"));
  EXPECT_EQ(replace("web-1"), "b");
  EXPECT_THAT(evictions(), IsEmpty());
  EXPECT_THAT(results, ElementsAre("gained"));
}

TEST_F(EmptyingANode, NewPodsAvoidItAndCannotTakeTheRoomOfItsPods) {
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  for (const char* name : {"first", "second", "third"}) rig.put(make_pod(name, make_shape(1000, "other")));
  rig.settle();
  EXPECT_THAT((std::vector{rig.node_of("first"), rig.node_of("second"), rig.node_of("third")}),
              ElementsAre("b", "b", "a"));
  EXPECT_EQ(replace("web-0"), "b");
  EXPECT_THAT(evictions(), IsEmpty());
  EXPECT_THAT(results, ElementsAre("failed: pod default/third has come to the node"));
}

TEST_F(EmptyingANode, AReplacementIsNotLentToAReplicaThatKnowsNothingOfItsRoom) {
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  Lending& lending = rig.scheduler.lending();
  lending.set_enabled(true);
  rig.put(make_pod("new", *rig.cluster().find_placed("web-1")->pod->shape));
  EXPECT_THAT(lending.lend(1), IsEmpty());
  rig.settle();
  EXPECT_EQ(rig.node_of("new"), "b");
}

TEST_F(EmptyingANode, APodThatOptsOutMeanwhileStays) {
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  edit("web-1", [](Pod& pod) { pod.annotations.set("karpenter.sh/do-not-disrupt", "true"); });
  replace("web-0");
  EXPECT_THAT(evictions(), IsEmpty());
  EXPECT_THAT(results, ElementsAre(HasSubstr("web-1 has the annotation karpenter.sh/do-not-disrupt")));
}

// Node a can be emptied into b, and api-0 moves before any pod of web.
void add_web_behind_api(Plans& plans, const std::vector<std::string>& nodes_of_web) {
  plans.add_nodes({"a", "b"});
  plans.add_service("api", 2, {"a", "b"});
  plans.add_service("web", 1, nodes_of_web);
  plans.add_bare_pod("b", 1);
}

TEST(Plans, APodThatBecomesTheOnlyReplicaMeanwhileStays) {
  Plans plans("Consolidation");
  add_web_behind_api(plans, {"a", "b"});
  ASSERT_THAT(plans.evictions(), ElementsAre("api-0"));
  plans.add_service("web", 1, {"a"});
  plans.rig.erase(PodPtr(plans.rig.cluster().find_placed("web-1")->pod));
  plans.replace("api-0");
  EXPECT_THAT(plans.evictions(), IsEmpty());
  EXPECT_THAT(plans.results, ElementsAre(HasSubstr("web-0 has become its workload's only replica")));
}

TEST(Plans, AWorkloadThatGrowsMeanwhileStillLosesOnePodAtATime) {
  Plans plans("Consolidation");
  add_web_behind_api(plans, {"a", "a"});
  ASSERT_THAT(plans.evictions(), ElementsAre("api-0"));
  plans.add_service("web", 1, {"a", "a", "b"});
  plans.replace("api-0");
  EXPECT_THAT(plans.evictions(), ElementsAre("web-0"));
  EXPECT_THAT(plans.evictions(minutes(1)), IsEmpty());
  plans.replace("web-0");
  EXPECT_THAT(plans.evictions(), ElementsAre("web-1"));
}

// A further pod of web, of which its ReplicaSet says nothing yet.
PodPtr surplus_pod(Plans& plans, const std::string& state) {
  PodShape shape = *plans.rig.cluster().find_placed("web-0")->pod->shape;
  shape.node_selector = {{"pool", "none"}};
  return edited(make_pod("surplus", shape, state == "pending" ? "" : "b"),
                [&](Pod& pod) { pod.ready = state == "ready"; });
}

TEST(Plans, NoPodGoesWhileItsWorkloadHasMorePodsThanItWants) {
  for (const char* state : {"pending", "starting", "ready"}) {
    SCOPED_TRACE(state);
    Plans plans("Consolidation");
    add_web_behind_api(plans, {"a", "b"});
    ASSERT_THAT(plans.evictions(), ElementsAre("api-0"));
    const PodPtr surplus = surplus_pod(plans, state);
    plans.rig.put(surplus);
    plans.replace("api-0");
    EXPECT_THAT(plans.evictions(), IsEmpty());
    plans.rig.erase(surplus);
    EXPECT_THAT(plans.evictions(), ElementsAre("web-0"));
  }
}

TEST_F(EmptyingANode, NoPlanBeginsWithAWorkloadThatHasMorePodsThanItWants) {
  const PodPtr surplus = surplus_pod(*this, "pending");
  rig.put(surplus);
  EXPECT_THAT(evictions(), IsEmpty());
  rig.erase(surplus);
  EXPECT_THAT(evictions(minutes(2)), ElementsAre("web-0"));
}

TEST_F(EmptyingANode, AFailureIsRecordedWhileThePlanStillWaitsForAReplacement) {
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  rig.put(edited(rig.cluster().find_node("b")->node, [](Node& node) { node.unschedulable = true; }));
  EXPECT_EQ(replace("web-0", false), "a");
  EXPECT_THAT(evictions(), IsEmpty());
  std::vector<std::string> failures;
  rig.scheduler.handle().records().for_each(MovePlan::key_prefix("Consolidation"),
                                            [&](const std::string& /*key*/, const std::string& text) {
                                              failures.push_back(MovePlan::decode(text)->failure);
                                            });
  EXPECT_THAT(failures, ElementsAre(HasSubstr("went to node a")));
}

TEST_F(EmptyingANode, AReplacementThatComesBackIsNotEvictedAgain) {
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  const NodePtr open = rig.cluster().find_node("b")->node;
  rig.put(edited(open, [](Node& node) { node.unschedulable = true; }));
  EXPECT_EQ(replace("web-0"), "a");
  rig.put(open);
  for (int i = 0; i < 50; ++i) EXPECT_THAT(evictions(minutes(1)), IsEmpty());
  EXPECT_THAT(events["MoveFailed"], ElementsAre(HasSubstr("the replacement of pod default/web-0 went to node a")));
}

TEST_F(EmptyingANode, AReplacementThatNeverBecomesReadyEndsThePlan) {
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  replace("web-0", false);
  for (int i = 0; i < 90; ++i) EXPECT_THAT(evictions(minutes(1)), IsEmpty());
  EXPECT_THAT(results, ElementsAre(HasSubstr("not replaced by a ready one")));
  EXPECT_THAT(rig.cluster().nominees(), IsEmpty());
}

TEST_F(EmptyingANode, APodWhoseEvictionIsRefusedIsLeftAloneForAnHour) {
  ASSERT_THAT(evictions(seconds(1), absl::PermissionDeniedError("a webhook says no")), ElementsAre("web-0"));
  for (int i = 0; i < 59; ++i) EXPECT_THAT(evictions(minutes(1)), IsEmpty());
  EXPECT_THAT(events["NotCleared"], testing::Contains(HasSubstr("web-0 could not be evicted")));
  EXPECT_THAT(evictions(minutes(2)), ElementsAre("web-0"));
}

TEST_F(EmptyingANode, AMovedPodKeepsItsPlaceUnderItsQueuesLimit) {
  rig.put(queues::make_queue("default", {.limit = 6}));
  rig.put(make_pod("over", make_shape(1000, "other")));
  ASSERT_THAT(evictions(), ElementsAre("web-0"));
  EXPECT_THAT(evictions(seconds(30)), IsEmpty());
  EXPECT_EQ(replace("web-0"), "b");
  ASSERT_THAT(evictions(), ElementsAre("web-1"));
  EXPECT_EQ(replace("web-1"), "b");
  EXPECT_EQ(rig.node_of("over"), "");
}

TEST_F(EmptyingANode, AQueuesMinimumRuntimeIsRespected) {
  rig.put(edited(queues::make_queue("default", {}), [](auto& queue) { queue.spec.min_runtime = minutes(90); }));
  EXPECT_THAT(evictions(minutes(29)), IsEmpty());
  EXPECT_THAT(evictions(minutes(2)), ElementsAre("web-0"));
}

TEST(Plans, APodItsNodeAndItsDestinationMustAllBeOldEnough) {
  for (const std::string young : {"web-1", "a", "b"}) {
    SCOPED_TRACE(young);
    Plans plans("Consolidation");
    plans.add_nodes({"a", "b"});
    plans.add_service("web", 1, {"a", "a"});
    plans.add_bare_pod("b", 4);
    if (const NodeInfo* known = plans.rig.cluster().find_node(young)) {
      plans.rig.put(edited(known->node, [&](Node& node) {
        node.fields.set(packing::kNodeCreationField, '"' + format_time(plans.rig.now) + '"');
      }));
    } else {
      plans.edit(young, [&](Pod& pod) { pod.created = plans.rig.now; });
    }
    EXPECT_THAT(plans.evictions(minutes(4)), IsEmpty());
    EXPECT_THAT(plans.evictions(minutes(2)), SizeIs(1));
  }
}

// Nodes a and b each have a service of their own, and can be emptied into c.
void add_two_services(Plans& plans) {
  plans.add_nodes({"a", "b", "c"});
  plans.add_service("api", 1, {"a", "c"});
  plans.add_service("web", 1, {"b", "c"});
  plans.add_bare_pod("c", 1);
}

TEST(Plans, TheRateLimitSpacesThemOut) {
  Plans plans("Consolidation", "movesPerMinute: 1");
  add_two_services(plans);
  EXPECT_THAT(plans.evictions(), ElementsAre("api-0"));
  EXPECT_THAT(plans.evictions(seconds(59)), IsEmpty());
  EXPECT_THAT(plans.evictions(seconds(2)), ElementsAre("web-0"));
}

TEST(Plans, TwoDoNotCompeteForOneBudget) {
  Plans plans("Consolidation");
  add_two_services(plans);
  plans.allow_disruptions(1);
  EXPECT_THAT(plans.evictions(), ElementsAre("api-0"));
  EXPECT_THAT(plans.evictions(seconds(10)), IsEmpty());
  plans.replace("api-0");
  EXPECT_THAT(plans.evictions(), ElementsAre("web-0"));
}

TEST(Plans, ADryRunReportsEachOnceAnHour) {
  Plans plans("Consolidation", "dryRun: true");
  add_two_services(plans);
  for (int i = 0; i < 90; ++i) EXPECT_THAT(plans.evictions(minutes(1)), IsEmpty());
  EXPECT_THAT(plans.events["WouldMovePods"], SizeIs(4));
  EXPECT_THAT(plans.events["WouldMovePods"].front(), HasSubstr("node a is empty: default/api-0 to c"));
}

// Either node's pod could make way for a pod of 8 cores.
class MakingRoom : public testing::Test, protected Plans {
 protected:
  MakingRoom() : Plans("Defragmentation") {
    add_nodes({"a", "b"});
    add_service("web", 2, {"a", "b"});
  }
};

TEST_F(MakingRoom, TheFreedRoomIsKeptForTheWaitingPod) {
  rig.put(make_pod("large", make_shape(8000, "large")));
  const std::vector evicted = evictions();
  ASSERT_THAT(evicted, SizeIs(1));
  rig.put(make_pod("rival", make_shape(5000, "rival")));
  rig.settle();
  EXPECT_NE(replace(evicted.front()), "");
  EXPECT_NE(rig.node_of("large"), "");
  EXPECT_EQ(rig.node_of("rival"), "");
}

TEST_F(MakingRoom, AnotherPodIsMovedIfAnEvictionIsRefused) {
  rig.put(make_pod("large", make_shape(8000, "large")));
  const std::vector refused = evictions(seconds(1), absl::PermissionDeniedError("a webhook says no"));
  ASSERT_THAT(refused, SizeIs(1));
  EXPECT_THAT(evictions(), IsEmpty());
  EXPECT_THAT(evictions(minutes(2)), ElementsAre(testing::Ne(refused.front())));
}

TEST_F(MakingRoom, ACriticalPodPreemptsAtOnce) {
  rig.put(make_pod("critical", make_shape(8000, "dns", kClusterCriticalPriority)));
  rig.run();
  EXPECT_THAT(rig.writes<EvictPod>(), SizeIs(1));
}

}  // namespace
}  // namespace berth
