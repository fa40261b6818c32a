#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "framework/profile/diagnosis.h"
#include "tests/support/generator.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

// Gives a scheduler with shards and one that judges every node singly the same history, in which the nodes stay so full
// that most pods preempt or fail.
class FullTwins {
 public:
  explicit FullTwins(std::uint64_t seed)
      : random_(seed), fast_({.shards = 1 + seed % 3}), plain_({.shards = 0}), nodes_(random_.pick({6, 30, 90})) {
    for (int i = 0; i < nodes_; ++i) {
      put(random_.node("n" + std::to_string(i)));
      for (int count = 2 + random_.below(5); count > 0; --count) add_running_pod(i);
    }
  }

  void step() {
    churn();
    PodShape shape = random_.chance(50) ? random_.shape() : make_shape();
    shape.priority = random_.pick({-5, 5, 50, 500, 500});
    shape.demand.requests.cpu_millis = random_.pick({1500, 2000, 3000, 3900, 7000});
    const PodPtr pod = make_pod("p" + std::to_string(++pods_made_), shape);
    put(pod);
    for (int round = 0; round < 2; ++round) decide();
    const bool is_pending = pods_.contains(pod->uid) && pods_.at(pod->uid)->node_name.empty();
    if (is_pending && random_.chance(90)) put(pod, true);
  }

  std::size_t preemptions = 0;
  std::size_t failures = 0;
  [[nodiscard]] const InlineShards& shards() const { return fast_.shards; }

 private:
  void put(const Object& object, bool deleted = false) {
    for (Rig* rig : {&fast_, &plain_}) rig->scheduler.apply({object, deleted}, rig->now);
    const PodPtr pod = object_ptr<Pod>(object);
    if (pod) pods_[pod->uid] = pod;
    if (pod && deleted) pods_.erase(pod->uid);
  }

  PodPtr started(const PodPtr& pod) {
    return edited(pod, [&](Pod& each) { each.started = Time(std::chrono::seconds(random_.below(20))); });
  }

  void add_running_pod(int node) {
    PodShape shape = random_.shape();
    shape.priority = random_.pick({-2'000'000'000, 0, 0, 10, 100});
    shape.demand.requests.cpu_millis = random_.pick({300, 700, 1000, 1500});
    const PodPtr pod = make_pod("p" + std::to_string(++pods_made_), shape, "n" + std::to_string(node));
    put(random_.chance(80) ? started(pod) : pod);
  }

  void change_a_budget() {
    DisruptionBudget budget;
    budget.ns = "default";
    budget.name = random_.pick({"a", "b", "c"});
    budget.selector = random_.chance(80) ? LabelSelector::equal_to({{"app", budget.name == "a" ? "web" : "db"}})
                                         : LabelSelector::equal_to({{"revision", "1"}});
    budget.disruptions_allowed = random_.pick({0, 0, 0, 1, 2});
    if (random_.chance(15)) budget.disrupted_pods = {random_.pick_value(pods_)->name};
    put(std::make_shared<const DisruptionBudget>(std::move(budget)), random_.chance(15));
  }

  void churn() {
    if (pods_.empty()) add_running_pod(0);
    const int node = random_.below(nodes_);
    switch (random_.below(12)) {
      case 0:
        return put(random_.node("n" + std::to_string(node)), random_.chance(30));
      case 1:
        return fast_.shards.replace(1 + random_.below(3), random_.below(3));
      case 2:
        return put(random_.policy(), random_.chance(50));
      case 3:
        return put(started(random_.pick_value(pods_)));
      case 4:
      case 5:
        return change_a_budget();
      case 6:
      case 7:
        return;
      default:
        return add_running_pod(node);
    }
  }

  static std::vector<std::string> decisions_of(const Rig& rig) {
    std::vector<std::string> lines;
    for (const Decision& decision : rig.decisions) {
      lines.push_back(decision.pod->name + " " + decision.node + " " + decision.message);
      for (const PodPtr& victim : decision.victims) lines.back() += " " + victim->name;
    }
    return lines;
  }

  void decide() {
    for (Rig* rig : {&fast_, &plain_}) rig->scheduler.run(rig->now += std::chrono::milliseconds(100), 3);
    ASSERT_EQ(decisions_of(fast_), decisions_of(plain_));
    for (const Decision& decision : fast_.decisions) {
      preemptions += decision.victims.empty() ? 0 : 1;
      failures += decision.node.empty() ? 1 : 0;
    }
    for (const BindPod& binding : fast_.writes<BindPod>()) put(bound_by(binding));
    for (const EvictPod& eviction : fast_.writes<EvictPod>()) put(eviction.victim, true);
    for (Rig* rig : {&fast_, &plain_}) {
      rig->sent.clear();
      rig->decisions.clear();
    }
  }

  Generator random_;
  Rig fast_;
  Rig plain_;
  int nodes_;
  int pods_made_ = 0;
  std::map<std::string, PodPtr> pods_;
};

TEST(FullCluster, ShardsGiveTheSameMessagesAndVictimsAsJudgingEveryNode) {
  std::size_t preemptions = 0;
  std::size_t failures = 0;
  std::size_t censuses = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(18) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    FullTwins twins(seed);
    for (int step = 0; step < 100 && !HasFailure(); ++step) twins.step();
    EXPECT_EQ(twins.shards().refusals, 0);
    preemptions += twins.preemptions;
    failures += twins.failures;
    censuses += twins.shards().censuses;
  }
  EXPECT_GT(preemptions, 200);
  EXPECT_GT(failures, 200);
  EXPECT_GT(censuses, 400);
}

// Notes each class that it is shown, without the sample, which may be any of its nodes.
class ClassNoter final : public PostFilterPlugin {
 public:
  explicit ClassNoter(std::multiset<std::string>& lines) : lines_(lines) {}

  PostFilterResult post_filter(const CycleState& /*state*/, const Pod& pod, const Diagnosis& diagnosis) override {
    for (const NodeClass& each : diagnosis.classes()) {
      std::string line = absl::StrCat(pod.name, ": ", each.count, " with outlook ", static_cast<int>(each.outlook));
      for (const auto& [node, least] : each.offers) absl::StrAppend(&line, ", ", least.victims, " victims on ", node);
      lines_.insert(line);
    }
    return {.status = Status::unschedulable("noted")};
  }

 private:
  std::multiset<std::string>& lines_;
};

std::multiset<std::string> classes_found(std::uint64_t seed, std::size_t shards) {
  std::multiset<std::string> lines;
  Rig rig({.profile = "{plugins: {postFilter: {disabled: [{name: '*'}], enabled: [{name: ClassNoter}]}}}",
           .shards = shards,
           .extend = [&](Registry& registry) {
             registry.add({"ClassNoter", [&](const PluginContext&) { return std::make_unique<ClassNoter>(lines); }});
           }});
  Generator random(seed);
  for (int i = 0; i < 200; ++i) {
    const std::string node = "n" + std::to_string(i);
    rig.put(random.node(node));
    for (int count = 4 + random.below(3); count > 0; --count)
      rig.put(make_pod(absl::StrCat(node, "-", count), make_shape(1000, "web", random.pick({0, 10, 100})), node));
  }
  for (int i = 0; i < 20; ++i) {
    PodShape shape = random.shape();
    shape.priority = random.pick({0, 5, 50, 500});
    shape.demand.requests.cpu_millis = random.pick({3950, 7000});
    rig.put(make_pod("p" + std::to_string(i), shape));
  }
  rig.run();
  return lines;
}

TEST(FullCluster, TheClassesAndTheirOffersDoNotDependOnTheNumberOfShards) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(6); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const std::multiset<std::string> of_one_shard = classes_found(seed, 1);
    EXPECT_GT(
        std::ranges::count_if(of_one_shard, [](const std::string& line) { return absl::StrContains(line, "victims"); }),
        0);
    for (const std::size_t shards : {2, 5}) EXPECT_EQ(classes_found(seed, shards), of_one_shard);
  }
}

// Every node looks as if its least important pod would do, but only on one does that pod hold the port.
TEST(FullCluster, TheSearchGoesPastTheFirstOffers) {
  Rig rig;
  const auto with_port = [](PodShape shape) {
    shape.host_ports = {{.port = 80}};
    return shape;
  };
  for (int i = 0; i < 300; ++i) {
    const std::string node = "n" + std::to_string(i);
    rig.put(make_node(node));
    rig.put(make_pod("idle-" + node, make_shape(100, "web", 0), node));
    rig.put(make_pod("port-" + node, with_port(make_shape(100, "web", i == 7 ? 1 : 2)), node));
  }
  rig.put(make_pod("new", with_port(make_shape(100, "web", 9))));
  rig.settle();
  EXPECT_EQ(rig.node_of("new"), "n7");
  EXPECT_EQ(rig.shards.censuses, 3);
}

TEST(FullCluster, APodThatIsLargerThanAnyFreeRoomCostsNoScanUntilRoomIsFreed) {
  Rig rig;
  for (const std::string node : {"a", "b"}) {
    rig.put(make_node(node, 4000));
    rig.put(make_pod("small-" + node, make_shape(100), node));
  }
  const PodPtr occupant = make_pod("occupant", make_shape(3000), "a");
  rig.put(occupant);
  rig.put(make_pod("resident", make_shape(3000), "b"));
  rig.put(make_pod("huge", make_shape(3950)));
  rig.settle();
  const std::size_t scans = rig.shards.scans;
  rig.put(make_pod("large", make_shape(901, "other")));
  rig.settle();
  EXPECT_EQ(rig.decisions.back().message.substr(0, 44), "0/2 nodes are available: 2 Insufficient cpu.");
  EXPECT_EQ(rig.shards.scans, scans);

  rig.erase(occupant);
  rig.pass(std::chrono::minutes(1));
  rig.settle();
  EXPECT_EQ(rig.node_of("large"), "a");
  EXPECT_GT(rig.shards.scans, scans);
}

}  // namespace
}  // namespace berth
