#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "framework/plugin/proposal.h"
#include "tests/support/generator.h"
#include "tests/support/seeds.h"
#include "tests/unit/gangs/gang_rig.h"

namespace berth::gangs {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using testing::HasSubstr;
using testing::IsEmpty;

// A gang of three on nodes of its own, and a pod that needs one of those.
class DyingGang : public testing::Test, public GangRig {
 protected:
  DyingGang() {
    add_nodes("a", 3);
    add_gang("job", 3);
    rig.settle();
    rig.sent.clear();
  }

  void preempt() {
    add_pod("urgent", make_shape(kWholeNode, "urgent", 10));
    rig.run();
  }
  // Through the Eviction API, and without its dependants.
  void ask_to_evict(const std::string& name) {
    rig.scheduler.handle().evict(rig.cluster().find_placed(name)->pod);
    rig.run();
  }
  // Answers the evictions that have been sent, and returns them. A pod whose eviction succeeds begins to terminate.
  std::vector<EvictPod> answer_evictions(const absl::Status& outcome) {
    std::vector<EvictPod> evictions;
    for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
      const auto* eviction = std::get_if<EvictPod>(&each.write);
      if (eviction == nullptr) continue;
      evictions.push_back(*eviction);
      if (outcome.ok()) rig.put(edited(eviction->victim, [](Pod& pod) { pod.terminating = pod.preempted = true; }));
      each.done(outcome);
    }
    rig.run();
    return evictions;
  }
  [[nodiscard]] int being_evicted() {
    return static_cast<int>(std::ranges::count_if(
        rig.cluster().placed(), [&](const auto& each) { return rig.scheduler.handle().is_being_evicted(each.first); }));
  }
};

TEST_F(DyingGang, ADependantsEvictionNamesThePreemptorTheGangAndTheCause) {
  preempt();
  const std::vector<EvictPod> first = answer_evictions(absl::OkStatus());
  ASSERT_EQ(first.size(), 1U);
  EXPECT_EQ(first[0].reason, "");
  const std::vector<EvictPod> rest = answer_evictions(absl::OkStatus());
  ASSERT_EQ(rest.size(), 2U);
  EXPECT_EQ(rest[0].preemptor->name, "urgent");
  EXPECT_THAT(rest[0].reason, HasSubstr("PodGroup default/job cannot run without pod " + first[0].victim->key()));
}

TEST_F(DyingGang, AVictimThatCannotBeEvictedCostsItsGangNothing) {
  preempt();
  std::set<std::string> asked;
  for (int attempt = 0; attempt < 5; ++attempt) {
    for (const EvictPod& each : answer_evictions(absl::PermissionDeniedError("no"))) asked.insert(each.victim->name);
    EXPECT_EQ(being_evicted(), 0);
    rig.pass(seconds(11));
  }
  EXPECT_EQ(asked.size(), 1U);
}

TEST_F(DyingGang, IsFinishedAfterFailedRequestsThoughThePreemptorHasGone) {
  preempt();
  answer_evictions(absl::OkStatus());
  rig.erase(rig.scheduler.find_pending("urgent"));
  for (const absl::Status& failure : {absl::InternalError("down"), absl::PermissionDeniedError("no")}) {
    EXPECT_EQ(answer_evictions(failure).size(), 2U);
    rig.pass(seconds(5));
  }
  EXPECT_EQ(answer_evictions(absl::OkStatus()).size(), 2U);
}

TEST_F(DyingGang, IsFinishedThoughAllOfItWasChosen) {
  const PodPtr urgent = make_pod("urgent", make_shape(kWholeNode, "urgent", 10));
  Proposal proposal{.nominations = {{urgent, "a-0"}}};
  for (const auto& [uid, placed] : rig.cluster().placed()) proposal.evictions.push_back({placed.pod, urgent, "a-0"});
  ASSERT_TRUE(rig.scheduler.handle().apply(proposal).ok());
  const std::vector<Rig::Sent> first = std::exchange(rig.sent, {});
  bool accepts = true;
  for (const Rig::Sent& each : first) {
    if (std::holds_alternative<EvictPod>(each.write))
      each.done(std::exchange(accepts, false) ? absl::OkStatus() : absl::ResourceExhaustedError("later"));
  }
  ASSERT_TRUE(rig.scheduler.handle().apply({.nominations = {{urgent, ""}}}).ok());
  rig.pass(seconds(5));
  EXPECT_EQ(answer_evictions(absl::OkStatus()).size(), 2U);
}

TEST_F(DyingGang, IsSparedOnceThePreemptorHasGoneThoughARequestWasUnanswered) {
  preempt();
  ASSERT_EQ(answer_evictions(absl::DeadlineExceededError("no answer")).size(), 1U);
  rig.erase(rig.scheduler.find_pending("urgent"));
  for (int step = 0; step < 12; ++step) rig.pass(seconds(10));
  EXPECT_THAT(rig.writes<EvictPod>(), IsEmpty());
  EXPECT_EQ(being_evicted(), 0);
}

TEST_F(DyingGang, IsFinishedIfThatRequestLandsAfterAll) {
  preempt();
  const PodPtr victim = answer_evictions(absl::DeadlineExceededError("no answer")).at(0).victim;
  rig.erase(rig.scheduler.find_pending("urgent"));
  rig.pass(seconds(10));
  rig.put(edited(victim, [](Pod& pod) { pod.terminating = pod.preempted = true; }));
  EXPECT_EQ(answer_evictions(absl::OkStatus()).size(), 2U);
}

TEST_F(DyingGang, IsFinishedAfterASlowFailoverUnlessTheRecordMayBeStale) {
  const nlohmann::json record = {{"group", "job"},
                                 {"honoursBudgets", true},
                                 {"began", "1970-01-01T00:01:00Z"},
                                 {"breaksGroup", true},
                                 {"groupHasBegun", true}};
  for (const bool is_complete : {false, true}) {
    rig.scheduler.records().take_over({{"Evictions/job-1", record.dump()}}, is_complete);
    for (int step = 0; step < 12; ++step) rig.pass(seconds(10));
    EXPECT_EQ(rig.writes<RequestEviction>().size(), is_complete ? 1U : 0U);
  }
}

TEST_F(DyingGang, IsGivenUpInTheEnd) {
  preempt();
  const std::string first = answer_evictions(absl::OkStatus()).at(0).victim->name;
  end_pod(first);
  rig.erase(rig.scheduler.find_pending("urgent"));
  for (int minute = 0; minute < 20; ++minute) {
    answer_evictions(absl::InternalError("down"));
    rig.pass(minutes(1));
  }
  EXPECT_EQ(being_evicted(), 0);
  EXPECT_THAT(rig.writes<EvictPod>(), IsEmpty());
}

TEST_F(DyingGang, HasNoReplacementBoundBesideIt) {
  preempt();
  answer_evictions(absl::OkStatus());
  answer_evictions(absl::InternalError("down"));
  add_nodes("b", 4);
  add_members(member_shape("job"), 1, 3);
  rig.settle(false);
  EXPECT_EQ(rig.node_of("job-3"), "");
  add_members(member_shape("job"), 2, 4);
  rig.settle(false);
  EXPECT_EQ(racks_of("job"), (Racks{{"a", 3}, {"b", 3}}));
}

TEST_F(DyingGang, IsNotBegunIfAMemberIsOutOfReachAndThePreemptorWaitsForItsEnd) {
  rig.put(make_group("job", 4));
  add_nodes("b", 1);
  add_pod("job-chief", member_shape("job", kWholeNode, 20), "b-0");
  preempt();
  EXPECT_THAT(rig.writes<EvictPod>(), IsEmpty());
  EXPECT_THAT(message_of("urgent"), HasSubstr("3 node(s) had only victims whose group cannot be evicted whole"));
  end_pod("job-0");
  pass(seconds(2));
  EXPECT_EQ(placed("urgent"), 1);
}

TEST_F(DyingGang, AnyProposalTakesTheDependantsOrIsRefused) {
  Handle& handle = rig.scheduler.handle();
  const PodPtr victim = rig.cluster().find_placed("job-0")->pod;
  EXPECT_FALSE(handle.apply({.evictions = {{victim, make_pod("equal"), "a-0"}}}).ok());
  EXPECT_EQ(being_evicted(), 0);
  EXPECT_TRUE(handle.apply({.evictions = {{.victim = victim, .honours_budgets = true}}}).ok());
  EXPECT_EQ(being_evicted(), 3);
}

TEST_F(DyingGang, GoesWholeThoughItsVictimsEvictionHadBeenAskedFor) {
  for (const char* name : {"job-0", "job-1", "job-2"}) ask_to_evict(name);
  preempt();
  rig.settle();
  EXPECT_EQ(placed("job"), 0);
  EXPECT_EQ(placed("urgent"), 1);
}

TEST_F(DyingGang, GoesWholeThoughItsVictimsEvictionHadBeenGivenUp) {
  const PodPtr victim = rig.cluster().find_placed("job-0")->pod;
  ask_to_evict("job-0");
  std::exchange(rig.sent, {}).at(0).done(absl::DeadlineExceededError("no answer"));
  ASSERT_EQ(being_evicted(), 1);
  PodShape shape = make_shape(kWholeNode, "urgent", 10);
  shape.node_selector.set(kHostnameLabel, victim->node_name);
  add_pod("urgent", shape);
  rig.settle();
  EXPECT_EQ(placed("job"), 0);
  EXPECT_EQ(placed("urgent"), 1);
}

TEST_F(DyingGang, KeepsAMemberOutOfReachThoughAnothersEvictionHasBeenAskedFor) {
  rig.put(make_group("job", 4));
  add_nodes("b", 1);
  add_pod("job-chief", member_shape("job", kWholeNode, 20), "b-0");
  ask_to_evict("job-0");
  preempt();
  EXPECT_THAT(rig.writes<EvictPod>(), IsEmpty());
}

TEST_F(DyingGang, StaysIfAnEarlierRequestForItsVictimIsRefused) {
  Handle& handle = rig.scheduler.handle();
  const PodPtr victim = rig.cluster().find_placed("job-0")->pod;
  ask_to_evict("job-0");
  ASSERT_TRUE(handle.apply({.evictions = {{.victim = victim, .honours_budgets = true}}}).ok());
  rig.run();
  ASSERT_EQ(rig.writes<RequestEviction>().size(), 1U);
  std::exchange(rig.sent, {}).at(0).done(absl::PermissionDeniedError("no"));
  EXPECT_EQ(being_evicted(), 0);
}

TEST_F(DyingGang, BeginsWithADependantThatIsChosenLater) {
  Handle& handle = rig.scheduler.handle();
  for (const char* name : {"job-0", "job-1"})
    ASSERT_TRUE(
        handle.apply({.evictions = {{.victim = rig.cluster().find_placed(name)->pod, .honours_budgets = true}}}).ok());
  rig.run();
  ASSERT_EQ(rig.writes<RequestEviction>().size(), 2U);
  EXPECT_EQ(rig.writes<RequestEviction>().back().pod->name, "job-1");
}

TEST_F(DyingGang, LosesNoMoreForAMemberWhoseEvictionHasBeenAccepted) {
  ask_to_evict("job-0");
  std::exchange(rig.sent, {}).at(0).done(absl::OkStatus());
  preempt();
  EXPECT_EQ(being_evicted(), 1);
}

TEST_F(DyingGang, IsNotEvictedForAPodThatNeedsItsMembers) {
  PodShape shape = make_shape(kWholeNode, "urgent", 10);
  shape.affinity.required = {term_for("job", "rack")};
  add_pod("urgent", shape);
  rig.settle();
  EXPECT_EQ(placed("job"), 3);
}

TEST(GangVictims, TheRoomOfAGangThatMustGoServesEveryMember) {
  for (const bool requires_rack : {false, true}) {
    GangRig gangs;
    gangs.add_nodes("a", 3);
    gangs.add_gang("old", 2);
    gangs.rig.settle();
    gangs.add_pod("lone", make_shape(kWholeNode, "lone"));
    gangs.rig.settle();
    gangs.add_gang("urgent", 2, requires_rack ? require_rack : nullptr, 10);
    gangs.rig.settle();
    gangs.pass(seconds(2));
    EXPECT_EQ(gangs.placed("urgent"), 2);
    EXPECT_EQ(gangs.placed("old"), 0);
    EXPECT_EQ(gangs.placed("lone"), 1);
  }
}

TEST(GangVictims, OfTwoGangsOnlyTheLargerGoesIfThatIsEnough) {
  GangRig gangs;
  gangs.add_nodes("a", 5);
  gangs.add_gang("small", 2);
  gangs.add_gang("large", 3);
  gangs.rig.settle();
  gangs.add_gang("urgent", 3, nullptr, 10);
  gangs.rig.settle();
  gangs.pass(seconds(2));
  EXPECT_EQ(gangs.placed("urgent"), 3);
  EXPECT_EQ(gangs.placed("small"), 2);
}

TEST(GangPriority, AGroupsClassCountsForItsMembersWhicheverObjectComesLast) {
  std::vector<int> order = {0, 1, 2};
  do {
    GangRig gangs;
    gangs.add_nodes("a", 2);
    for (const char* node : {"a-0", "a-1"}) gangs.add_pod(node, make_shape(kWholeNode, "low", 5), node);
    const auto high = std::make_shared<const PriorityClass>(PriorityClass{{.name = "high"}, {.priority = 100}});
    for (const int step : order) {
      if (step == 0) gangs.rig.put(high);
      if (step == 1)
        gangs.rig.put(make_group<VolcanoGroup>("job", 2, [](auto& spec) { spec.priority_class = "high"; }));
      if (step == 2) gangs.add_members(volcano_shape("job"), 2);
      gangs.rig.settle();
      gangs.pass(seconds(2));
    }
    EXPECT_EQ(gangs.placed("job"), 2);

    gangs.add_pod("middle", make_shape(kWholeNode, "middle", 50));
    gangs.rig.settle();
    EXPECT_EQ(gangs.placed("job"), 2);
    gangs.rig.erase(high);
    gangs.add_pod("later", make_shape(kWholeNode, "middle", 50));
    gangs.rig.settle();
    EXPECT_EQ(gangs.placed("job"), 0) << "the members have their own priority again";
  } while (std::ranges::next_permutation(order).found);
}

TEST(ReservedVictim, GoesBackToTheQueue) {
  Rig rig;
  rig.put(make_node("only"));
  rig.put(make_pod("early", make_shape(kWholeNode)));
  rig.shards.late = 0;
  rig.run();
  ASSERT_EQ(rig.node_of("early"), "only");
  rig.put(make_pod("urgent", make_shape(kWholeNode, "urgent", 10)));
  rig.run();
  rig.shards.late.reset();
  rig.settle(false);
  EXPECT_THAT(rig.writes<EvictPod>(), IsEmpty());
  EXPECT_EQ(rig.node_of("urgent"), "only");
  EXPECT_NE(rig.scheduler.find_pending("early"), nullptr);
}

TEST(ReservedVictim, IsNotCancelledBeneathAPluginThatEvictsIt) {
  Rig rig;
  const PodPtr pod = make_pod("pod");
  rig.put(make_node("only"));
  rig.put(pod);
  rig.shards.late = 0;
  rig.run();
  rig.scheduler.handle().evict(pod, nullptr);
  EXPECT_EQ(rig.node_of("pod"), "only");
  rig.run();
  EXPECT_EQ(rig.writes<RequestEviction>().size(), 1U);
}

TEST(FailedProposal, LeavesNominationsAsTheyWere) {
  Rig rig;
  Handle& handle = rig.scheduler.handle();
  const PodPtr one = make_pod("one", make_shape(3000));
  const PodPtr two = make_pod("two", make_shape(3000));
  const PodPtr future = make_pod("future", make_shape(500));
  for (const Object& object : std::vector<Object>{make_node("a"), one, two}) rig.put(object);
  ASSERT_TRUE(handle.apply({.nominations = {{one, "a"}, {future, "a"}}}).ok());
  rig.sent.clear();
  EXPECT_FALSE(handle.apply({.placements = {{one, "a"}, {two, "a"}}, .nominations = {{future, ""}}}).ok());
  EXPECT_EQ(rig.cluster().nominees().size(), 2U);
  EXPECT_THAT(rig.cluster().placed(), IsEmpty());
  EXPECT_THAT(rig.sent, IsEmpty());
  EXPECT_THAT(rig.decisions, IsEmpty());
}

// A few nodes, full of pods of one size. The reference tries every set of victims on every node.
class SmallCluster {
 public:
  // Broken budgets, the highest priority, the sum of priorities and the count.
  using Price = std::tuple<int, int, std::int64_t, std::size_t>;
  static constexpr int kSlots = 4;
  static constexpr int kUrgent = 10;

  explicit SmallCluster(std::uint64_t seed) : random_(seed), rig_({.shards = seed % 2}) {
    const int nodes = 2 + random_.below(3);
    const int gangs = random_.below(5);
    const bool has_budget = random_.chance(40);
    for (int gang = 0; gang < gangs; ++gang) gangs_.push_back({.priority = random_.pick({0, 0, 0, 1})});
    for (int node = 0; node < nodes; ++node) {
      rig_.put(make_node(std::to_string(node), std::int64_t{1000} * kSlots));
      for (int slot = 0; slot < kSlots; ++slot) {
        Resident pod{node, gangs != 0 && random_.chance(75) ? random_.below(gangs) : -1, random_.below(2)};
        pod.priority = random_.chance(6) ? kUrgent
                       : pod.gang >= 0   ? gangs_[pod.gang].priority
                                         : random_.pick({0, 0, 1});
        pod.is_guarded = has_budget && pod.gang == 0;
        pods_.push_back(pod);
      }
    }
    for (int gang = 0; gang < gangs; ++gang) add_group(gang);
    rig_.put(std::make_shared<const DisruptionBudget>(
        DisruptionBudget{{"default", "budget"}, LabelSelector::equal_to({{"guarded", "yes"}}), 0}));
    for (std::size_t i = 0; i < pods_.size(); ++i) rig_.put(pod_for(i));
    needed_ = 1 + random_.below(kSlots);
  }

  std::optional<Price> price_of_berths_victims() {
    rig_.put(make_pod("urgent", make_shape(std::int64_t{1000} * needed_, "urgent", kUrgent)));
    rig_.settle();
    std::set<std::size_t> gone;
    for (std::size_t i = 0; i < pods_.size(); ++i) {
      if (rig_.node_of("p" + std::to_string(i)).empty()) gone.insert(i);
    }
    EXPECT_EQ(with_dependants(gone), gone) << "a gang is left in half";
    EXPECT_EQ(rig_.node_of("urgent").empty(), gone.empty());
    return gone.empty() ? std::nullopt : price_of(gone);
  }

  [[nodiscard]] std::optional<Price> least_price() const {
    std::optional<Price> least;
    for (std::size_t first = 0; first < pods_.size(); first += kSlots) {
      for (unsigned subset = 1; subset < 1U << kSlots; ++subset) {
        std::set<std::size_t> victims;
        for (int slot = 0; slot < kSlots; ++slot) {
          if ((subset >> slot & 1U) != 0) victims.insert(first + slot);
        }
        const std::optional<Price> price =
            std::ssize(victims) >= needed_ ? price_of(with_dependants(victims)) : std::nullopt;
        if (price && (!least || price < least)) least = price;
      }
    }
    return least;
  }

 private:
  struct Resident {
    int node = 0;
    int gang = -1;
    int task = 0;
    int priority = 0;
    bool is_guarded = false;
  };
  struct Minimums {
    int priority = 0;
    int total = 0;
    std::map<int, int> by_task;
  };

  [[nodiscard]] int count(int gang, std::optional<int> task, const std::set<std::size_t>& without = {}) const {
    int members = 0;
    for (std::size_t i = 0; i < pods_.size(); ++i)
      members += pods_[i].gang == gang && task.value_or(pods_[i].task) == pods_[i].task && !without.contains(i) ? 1 : 0;
    return members;
  }

  void add_group(int gang) {
    Minimums& minimums = gangs_[gang];
    minimums.total = std::max(1, count(gang, {}) - random_.pick({0, 0, 1, 2}));
    if (random_.chance(40)) minimums.by_task[0] = std::min(minimums.total, count(gang, 0));
    rig_.put(make_group<VolcanoGroup>(std::to_string(gang), minimums.total, [&](PodGroup::Spec& spec) {
      for (const auto& [task, minimum] : minimums.by_task) spec.min_task_member[std::to_string(task)] = minimum;
    }));
  }

  PodPtr pod_for(std::size_t i) {
    const Resident& resident = pods_[i];
    PodShape shape = make_shape(1000, "resident", resident.priority);
    if (resident.is_guarded) shape.labels.set("guarded", "yes");
    if (resident.gang >= 0)
      shape.fields.set("metadata.annotations.scheduling.k8s.io/group-name", '"' + std::to_string(resident.gang) + '"');
    shape.labels.set("volcano.sh/task-spec", std::to_string(resident.task));
    return edited(make_pod("p" + std::to_string(i), shape, std::to_string(resident.node)),
                  [&](Pod& pod) { pod.started = Time(seconds(random_.below(1000))); });
  }

  [[nodiscard]] std::set<std::size_t> with_dependants(const std::set<std::size_t>& victims) const {
    std::set<std::size_t> all = victims;
    for (const std::size_t victim : victims) {
      const int gang = pods_[victim].gang;
      if (gang < 0) continue;
      const auto lacks = [&](const auto& each) { return count(gang, each.first, victims) < each.second; };
      if (count(gang, {}, victims) >= gangs_[gang].total && std::ranges::none_of(gangs_[gang].by_task, lacks)) continue;
      for (std::size_t i = 0; i < pods_.size(); ++i) {
        if (pods_[i].gang == gang) all.insert(i);
      }
    }
    return all;
  }

  [[nodiscard]] std::optional<Price> price_of(const std::set<std::size_t>& victims) const {
    Price price{0, 0, 0, victims.size()};
    for (const std::size_t i : victims) {
      if (pods_[i].priority >= kUrgent) return std::nullopt;
      std::get<0>(price) += pods_[i].is_guarded ? 1 : 0;
      std::get<1>(price) = std::max(std::get<1>(price), pods_[i].priority);
      std::get<2>(price) += pods_[i].priority + (std::int64_t{1} << 31U);
    }
    return price;
  }

  Generator random_;
  Rig rig_;
  std::vector<Resident> pods_;
  std::vector<Minimums> gangs_;
  int needed_ = 0;
};

TEST(GangVictims, BruteForceFindsNoneCheaper) {
  std::uint64_t with_dependants = 0;
  const std::uint64_t seeds = seeds_to_run(1500);
  for (std::uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SmallCluster cluster(seed);
    const std::optional<SmallCluster::Price> least = cluster.least_price();
    EXPECT_EQ(cluster.price_of_berths_victims(), least) << "seed " << seed;
    with_dependants += least && std::get<3>(*least) > SmallCluster::kSlots ? 1 : 0;
  }
  EXPECT_GT(with_dependants, seeds / 50);
}

}  // namespace
}  // namespace berth::gangs
