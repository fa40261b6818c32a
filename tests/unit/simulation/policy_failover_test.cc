#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "plugins/builtin.h"
#include "tests/support/objects.h"
#include "tests/support/seeds.h"
#include "tests/unit/simulation/process.h"

namespace berth {
namespace {

// A ReplicaSet overflows while the spot node is full, and moves back once it is free. Meanwhile leaders crash, freeze
// and lose their disks, above all just as a pod is bound or evicted. The World checks the overflow's limit.
class PolicyFailoverRun {
 public:
  static constexpr int kReplicas = 6;

  PolicyFailoverRun(std::uint64_t seed, std::int32_t max_unavailable) : world_(seed) {
    options_.parallel = world_.random.chance(30);
    options_.find_leader = [this](const std::string& address) {
      const auto* found =
          std::ranges::find_if(processes_, [&](const auto& each) { return each && each->identity() == address; });
      return found != processes_.end() ? *found : nullptr;
    };
    for (const char* pool : {"od", "spot"}) world_.nodes[pool] = make_node(pool, 1000, {{"pool", pool}});
    PolicyUnit on_demand = make_unit("od", 2, 2);
    on_demand.overflow = {kOverflowAfter, 5};
    world_.policy = make_policy({on_demand, make_unit("spot", 1, kReplicas)}, [&](PolicySpec& spec) {
      spec.rebalance = {max_unavailable, {}};
    });
    world_.other_objects.emplace_back(
        std::make_shared<const ReplicaSet>(ReplicaSet{{"default", "web"}, LabelSelector::nothing(), kReplicas}));
  }

  // Says what went wrong, if anything.
  std::string run() {
    const PodPtr blocker = make_pod("blocker", make_shape(1000, "other"), "spot");
    world_.store(blocker);
    for (int i = 0; i < kReplicas; ++i) create_replica();
    follow_changes();
    advance_until([&] { return replicas_on("od") == 5; }, "the overflow is filled");
    world_.store(blocker, true);
    advance_until([&] { return replicas_on("od") == 2 && ready() == kReplicas; }, "the pods have moved back");
    world_.faults = false;
    world_.store(make_pod("filler", make_shape(600, "other")));
    advance_until([&] { return world_.pods.at("filler")->node_name == "od"; }, "an ordinary pod is bound");
    world_.store(make_pod("exact", make_shape(600, "other")));
    advance_until([&] { return world_.pods.at("exact")->node_name == "spot"; }, "no room is kept for a move");
    advance_until(
        [&] { return std::ranges::all_of(disks_, [](const Disk& disk) { return disk.ledger.records.empty(); }); },
        "no move is on record");
    return world_.violation;
  }

  int strikes = 0;

 private:
  static constexpr Duration kOverflowAfter = std::chrono::seconds(20);

  static bool is_replica(const Pod& pod) { return pod.shape->controller.name == "web"; }
  template <class Test>
  [[nodiscard]] int count(Test&& test) const {
    return static_cast<int>(std::ranges::count_if(
        world_.pods, [&](const auto& each) { return is_replica(*each.second) && test(*each.second); }));
  }
  [[nodiscard]] int replicas_on(const std::string& node) const {
    return count([&](const Pod& pod) { return pod.node_name == node; });
  }
  [[nodiscard]] int ready() const {
    return count([](const Pod& pod) { return pod.ready; });
  }

  void create_replica() {
    PodShape shape = make_shape();
    shape.controller = {"apps/v1", "ReplicaSet", "web", "set"};
    world_.store(
        edited(make_pod("web-" + std::to_string(++made_), shape), [&](Pod& pod) { pod.created = world_.now; }));
  }

  void follow_changes() {
    world_.on_next_change([this] {
      follow_changes();
      const World::Event event = world_.history.back();
      if (!is_replica(*event.pod)) return;
      if (replicas_on("od") > 2 && world_.now < began_ + kOverflowAfter) world_.violation = "a pod overflowed too soon";
      if (event.deleted && ready() < kReplicas - 1) world_.violation = "a move left two pods unavailable";
      const bool is_new_on_node = !event.deleted && !event.pod->node_name.empty() && !event.pod->ready;
      if (event.deleted) world_.after(std::chrono::milliseconds(50), [this] { create_replica(); });
      if (is_new_on_node) world_.after(std::chrono::seconds(2), [this, uid = event.pod->uid] { start_pod(uid); });
      if ((event.deleted || is_new_on_node) && world_.fault(25))
        world_.after(std::chrono::milliseconds(world_.random.below(100)), [this] { strike(); });
    });
  }

  void start_pod(const std::string& uid) {
    const auto found = world_.pods.find(uid);
    if (found != world_.pods.end() && !found->second->ready)
      world_.store(edited(found->second, [](Pod& pod) { pod.ready = true; }));
  }

  void strike() {
    for (std::size_t i = 0; i < processes_.size(); ++i) {
      if (!processes_[i] || !processes_[i]->grants()) continue;
      ++strikes;
      world_.random.chance(70) ? processes_[i]->crash() : processes_[i]->freeze(std::chrono::seconds(12));
      if (!processes_[i]->is_alive() && world_.random.chance(30)) disks_[i].ledger = {};
    }
  }

  // Faults end after a while, so that a wait of a new leader's can run out.
  template <class Condition>
  void advance_until(Condition&& condition, const std::string& what) {
    const bool had_faults = world_.faults;
    for (int second = 0; world_.violation.empty() && !condition(); ++second) {
      if (second == 1500) world_.violation = "it never happens that " + what;
      world_.faults = had_faults && second < 200;
      for (std::size_t i = 0; i < processes_.size(); ++i) {
        if (processes_[i] && processes_[i]->is_alive()) continue;
        processes_[i] =
            std::make_shared<Process>(world_, registry_, "replica-" + std::to_string(++made_), disks_[i], options_);
        processes_[i]->start();
      }
      world_.run_for(std::chrono::seconds(1));
    }
    world_.faults = had_faults;
  }

  Registry registry_ = builtin_registry();
  World world_;
  Time began_ = world_.now;
  Process::Options options_;
  std::array<Disk, 2> disks_;
  std::array<std::shared_ptr<Process>, 2> processes_;
  int made_ = 0;
};

TEST(PolicyFailover, OverflowAndMovesKeepTheirLimitsAndStrandNothing) {
  const std::uint64_t seeds = seeds_to_run(30);
  std::uint64_t strikes = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    PolicyFailoverRun run(seed, 1);
    EXPECT_EQ(run.run(), "") << "seed " << seed;
    strikes += run.strikes;
  }
  EXPECT_GT(strikes, seeds);
}

TEST(PolicyFailover, TheCheckOfAvailabilityFiresIfTwoPodsMayMove) {
  EXPECT_EQ(PolicyFailoverRun(0, 2).run(), "a move left two pods unavailable");
}

}  // namespace
}  // namespace berth
