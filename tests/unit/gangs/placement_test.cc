#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>

#include "framework/model/unserved_kind.h"
#include "framework/plugin/extender.h"
#include "tests/unit/gangs/gang_rig.h"

namespace berth::gangs {
namespace {

using testing::HasSubstr;

class GangPlacement : public testing::Test, public GangRig {};

TEST_F(GangPlacement, TwoGangsThatFitOnlyOneAtATimeDoNotDeadlock) {
  add_nodes("a", 20);
  for (const char* name : {"first", "second"}) rig.put(make_group(name, 16));
  for (int i = 0; i < 16; ++i) {
    for (const char* name : {"first", "second"}) add_members(member_shape(name), 1, i);
    rig.settle();
    EXPECT_EQ(rig.cluster().placed().size(), i < 15 ? 0U : 16U);
  }
  EXPECT_EQ(placed("first"), 16);
  EXPECT_THAT(message_of("second-3"), HasSubstr("PodGroup default/second: 4 of 16 fit; the cluster lacks 48 cpu"));
  for (int i = 0; i < 12; ++i) end_pod("first-" + std::to_string(i));
  rig.settle();
  EXPECT_EQ(placed("second"), 16);
}

TEST_F(GangPlacement, EveryWaitingMemberIsMarkedUnschedulableWithNoNominatedNode) {
  add_nodes("a", 2);
  add_gang("job", 3);
  rig.settle();
  std::map<std::string, std::string> reasons;
  for (const ReportPending& report : rig.writes<ReportPending>()) {
    reasons[report.pod->name] = report.condition->reason + report.nominated_node.value_or("");
  }
  EXPECT_THAT(reasons, testing::AllOf(testing::SizeIs(3), testing::Each(testing::Pair(testing::_, "Unschedulable"))));
}

TEST_F(GangPlacement, TheLargestMembersGoFirst) {
  add_nodes("a", 1);
  rig.put(make_node("small", 1000, {{"rack", "small"}}));
  rig.put(make_group("mpi", 2));
  add_pod("launcher", member_shape("mpi", 1000));
  add_pod("worker", member_shape("mpi"));
  rig.settle();
  EXPECT_EQ(rig.node_of("launcher") + ' ' + rig.node_of("worker"), "small a-0");
}

TEST_F(GangPlacement, AMemberMayNeedASmallerOneBesideIt) {
  add_nodes("a", 2);
  rig.put(make_group("job", 2));
  PodShape worker = member_shape("job", 3000);
  worker.affinity.required = {term_for("launcher", kHostnameLabel)};
  PodShape launcher = member_shape("job", 500);
  launcher.labels.set("app", "launcher");
  add_pod("worker", worker);
  add_pod("launcher", launcher);
  rig.settle();
  EXPECT_NE(rig.node_of("worker"), "");
  EXPECT_EQ(rig.node_of("worker"), rig.node_of("launcher"));
}

TEST_F(GangPlacement, PodsWaitForAGroupThatIsMadeAfterThem) {
  add_nodes("a", 1);
  add_members(member_shape("late"), 1);
  rig.settle();
  EXPECT_THAT(message_of("late-0"), HasSubstr("does not exist"));
  rig.put(make_group("late", 1));
  rig.settle();
  EXPECT_EQ(placed("late"), 1);
}

TEST_F(GangPlacement, APodWhoseGangApiIsNotInstalledIsAnOrdinaryPod) {
  auto unserved = std::make_shared<UnservedKind>();
  unserved->name = UnservedKind::name_for(api_version_of(Api::kCoscheduling), "podgroups");
  rig.put(AnyObject(unserved));
  add_nodes("a", 2);
  add_members(member_shape("job"), 1);
  rig.settle();
  EXPECT_EQ(placed("job"), 0) << "the CRD may have come with it";
  pass(std::chrono::seconds(6));
  EXPECT_EQ(placed("job"), 1);
  rig.erase(AnyObject(unserved));
  add_members(member_shape("job"), 1, 1);
  pass(std::chrono::minutes(6));
  EXPECT_EQ(placed("job"), 1);
}

TEST_F(GangPlacement, ScoresChooseAmongEquallyFullNodesOfARack) {
  add_nodes("a", 6);
  PodShape shape = member_shape("job");
  shape.node_affinity.preferred = {{100, {{{std::string(kHostnameLabel), Operator::kIn, {"a-3", "a-5"}}}}}};
  rig.put(make_group("job", 2, require_rack));
  add_members(shape, 2);
  rig.settle();
  EXPECT_EQ(rig.node_of("job-0") + ' ' + rig.node_of("job-1"), "a-3 a-5");
}

TEST_F(GangPlacement, AnUnreadableGroupHoldsOnlyItsOwnPods) {
  add_nodes("a", 2);
  rig.put(edited(make_group("odd", 0), [](PodGroup& group) { group.unreadable = "spec.minMember: bad"; }));
  add_members(member_shape("odd"), 1);
  add_pod("plain", make_shape());
  rig.settle();
  EXPECT_THAT(message_of("odd-0"), HasSubstr("cannot read PodGroup default/odd: spec.minMember"));
  EXPECT_NE(rig.node_of("plain"), "");
}

TEST_F(GangPlacement, AnEditedMinimumAppliesToTheMembersThatFollow) {
  add_nodes("a", 3);
  add_gang("ray", 2);
  rig.settle();
  rig.put(make_group("ray", 4));
  add_members(member_shape("ray"), 2, 2);
  rig.settle();
  EXPECT_EQ(placed("ray"), 2);
  rig.put(make_group("ray", 3));
  rig.settle();
  EXPECT_EQ(placed("ray"), 3);
  pass(std::chrono::hours(1));
  EXPECT_TRUE(rig.writes<RequestEviction>().empty());
  EXPECT_THAT(message_of("ray-3"), HasSubstr("Insufficient cpu"));
}

TEST_F(GangPlacement, GatedMembersDoNotCount) {
  add_nodes("a", 2);
  rig.put(make_group("job", 2));
  add_members(member_shape("job"), 1);
  rig.put(edited(make_pod("job-1", member_shape("job")), [](Pod& pod) { pod.scheduling_gates = {"quota"}; }));
  rig.settle();
  EXPECT_EQ(placed("job"), 0);
  add_members(member_shape("job"), 1, 1);
  rig.settle();
  EXPECT_EQ(placed("job"), 2);
}

TEST_F(GangPlacement, AReplacementIsPlacedAloneAlsoAfterItsMatesHaveFinished) {
  add_nodes("a", 3);
  add_gang("job", 3);
  rig.settle();
  end_pod("job-0");
  end_pod("job-1");
  add_members(member_shape("job"), 1, 3);
  rig.settle();
  EXPECT_EQ(placed("job"), 2);
  end_pod("job-2");
  end_pod("job-3");
  add_members(member_shape("job"), 1, 4);
  rig.settle();
  EXPECT_EQ(placed("job"), 0) << "with no member left, the gang starts afresh";
}

TEST_F(GangPlacement, MinResourcesKeepsASecondDriverFromTakingTheExecutorsRoom) {
  add_nodes("a", 4);
  for (const char* name : {"first", "second"}) {
    rig.put(make_group(name, 1, [](PodGroup::Spec& spec) { spec.min_resources.cpu_millis = 3 * kWholeNode; }));
    add_members(member_shape(name), 1);
    rig.settle();
  }
  EXPECT_EQ(placed("first"), 1);
  EXPECT_THAT(message_of("second-0"), HasSubstr("lacks 8 cpu for minResources"));
  add_members(member_shape("first"), 2, 1);
  rig.settle();
  EXPECT_EQ(placed("first") + placed("second"), 3);
  for (int i = 0; i < 3; ++i) end_pod("first-" + std::to_string(i));
  rig.settle();
  EXPECT_EQ(placed("second"), 1);
}

TEST_F(GangPlacement, EachTaskGetsItsMinimum) {
  const auto of_task = [](const std::string& task, std::int64_t cpu_millis) {
    PodShape shape = make_shape(cpu_millis, task);
    shape.fields.set("metadata.annotations.scheduling.k8s.io/group-name", "\"job\"");
    shape.labels.set("volcano.sh/task-spec", task);
    return shape;
  };
  add_nodes("a", 2);
  rig.put(make_group<VolcanoGroup>("job", 2, [](PodGroup::Spec& spec) {
    spec.min_task_member = {{"ps", 1}, {"worker", 1}};
  }));
  add_members(of_task("worker", kWholeNode), 3);
  rig.settle();
  EXPECT_THAT(message_of("worker-2"), HasSubstr("1 pods of its task ps"));
  add_members(of_task("ps", 1000), 1);
  rig.settle();
  EXPECT_EQ(placed("ps"), 1);
  EXPECT_EQ(placed("worker"), 1);
}

TEST_F(GangPlacement, TheTightestRackThatHoldsTheGangIsChosen) {
  add_nodes("large", 6);
  add_nodes("snug", 4);
  add_nodes("small", 2);
  add_gang("job", 3, require_rack);
  rig.settle();
  EXPECT_EQ(racks_of("job"), (Racks{{"snug", 3}}));
  add_gang("huge", 8, require_rack);
  rig.settle();
  EXPECT_THAT(message_of("huge-0"), HasSubstr("6 of 8 fit; the best rack (large) lacks 8 cpu"));
  EXPECT_THAT(rig.scheduler.explain(rig.scheduler.find_pending("huge-5"), rig.now).decision.message,
              HasSubstr("6 of 8 fit"));
}

TEST_F(GangPlacement, ARackThatFiltersRefuseIsPassedOver) {
  add_nodes("large", 4);
  add_nodes("snug", 2);
  rig.put(edited(rig.cluster().find_node("snug-1")->node, [](Node& node) { node.unschedulable = true; }));
  add_gang("job", 2, require_rack);
  rig.settle();
  EXPECT_EQ(racks_of("job"), (Racks{{"large", 2}}));
}

TEST_F(GangPlacement, WiderLevelsServeWhenNoNarrowOneWill) {
  add_nodes("a", 1);
  add_nodes("b", 3);
  add_nodes("c", 2);
  add_nodes("d", 3, "west");
  add_gang("required", 5, [](PodGroup::Spec& spec) { spec.topology = {"rack", "block"}; });
  rig.settle();
  EXPECT_EQ(racks_of("required"), (Racks{{"b", 3}, {"c", 2}}));
  add_gang("preferred", 4, [](PodGroup::Spec& spec) {
    spec.topology = {"rack", "block"};
    spec.first_required = 2;
  });
  rig.settle();
  EXPECT_EQ(racks_of("preferred"), (Racks{{"a", 1}, {"d", 3}}));
}

TEST_F(GangPlacement, AReplacementStaysInItsRack) {
  add_nodes("snug", 2);
  add_nodes("large", 5);
  add_gang("job", 2, require_rack);
  rig.settle();
  const std::string node = rig.node_of("job-1");
  end_pod("job-1");
  add_pod("squatter", make_shape(kWholeNode), node);
  add_members(member_shape("job"), 1, 2);
  rig.settle();
  EXPECT_THAT(message_of("job-2"), HasSubstr("its rack (snug) lacks 4 cpu"));
  end_pod("squatter");
  rig.settle();
  EXPECT_EQ(racks_of("job"), (Racks{{"snug", 2}}));
}

// Refuses one node, and answers in a later turn.
class PickyExtender final : public Extender {
 public:
  [[nodiscard]] const ExtenderConfig& config() const override { return config_; }
  absl::StatusOr<std::vector<Status>> filter(const Pod& /*pod*/, std::span<const Candidate> nodes) override {
    ++calls;
    std::vector<Status> verdicts;
    for (const Candidate& each : nodes)
      verdicts.push_back(each.node->name() == "a-0" ? Status::unschedulable("no licence") : Status::success());
    return verdicts;
  }
  absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& /*pod*/,
                                                       std::span<const Candidate> /*nodes*/) override {
    return absl::UnimplementedError("no such verb");
  }
  absl::StatusOr<std::vector<Victims>> preempt(const Pod& /*pod*/, const std::vector<Victims>& choices) override {
    return choices;
  }
  void bind(const Pod& /*pod*/, const std::string& /*node*/, std::function<void(absl::Status)> /*done*/) override {}

  int calls = 0;

 private:
  ExtenderConfig config_{.filter_verb = "filter"};
};

TEST(GangExtenders, EachMemberIsAskedAboutOnce) {
  const auto extender = std::make_shared<PickyExtender>();
  GangRig gangs({.extenders = {extender}});
  gangs.add_nodes("a", 4);
  gangs.add_gang("job", 3);
  gangs.rig.settle();
  EXPECT_EQ(gangs.placed("job"), 3);
  EXPECT_TRUE(gangs.rig.cluster().find_node("a-0")->pods.empty());
  EXPECT_EQ(extender->calls, 3);
}

TEST(GangExtenders, TheirRefusalsCountWithinADomain) {
  GangRig gangs({.extenders = {std::make_shared<PickyExtender>()}});
  gangs.add_nodes("a", 2);
  gangs.add_nodes("b", 3);
  gangs.add_gang("job", 2, require_rack);
  gangs.rig.settle();
  EXPECT_EQ(gangs.racks_of("job"), (Racks{{"b", 2}}));
}

TEST(GangWaking, NothingOnANodeThatIsClosedToTheGangWakesIt) {
  GangRig gangs;
  gangs.add_nodes("a", 2);
  const NodePtr open = gangs.rig.cluster().find_node("a-1")->node;
  gangs.rig.put(edited(open, [](Node& node) { node.unschedulable = true; }));
  gangs.add_pod("other", make_shape(kWholeNode), "a-1");
  gangs.add_gang("job", 2);
  gangs.rig.settle();
  const std::size_t decisions = gangs.rig.decisions.size();
  gangs.end_pod("other");
  gangs.rig.settle();
  EXPECT_EQ(gangs.rig.decisions.size(), decisions);
  gangs.rig.put(open);
  gangs.rig.settle();
  EXPECT_EQ(gangs.placed("job"), 2);
}

}  // namespace
}  // namespace berth::gangs
