#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "plugins/builtin.h"
#include "tests/support/seeds.h"
#include "tests/unit/gangs/gang_rig.h"
#include "tests/unit/simulation/process.h"

namespace berth {
namespace {

// Two gangs and some single pods compete for nodes that hold one gang. The leader crashes, freezes or loses its disk
// when a chosen number of a gang's Bindings have landed.
class GangFailoverRun {
 public:
  static constexpr int kSize = 5;

  GangFailoverRun(std::uint64_t seed, bool are_gangs) : world_(seed) {
    options_.shards = world_.random.below(2);
    options_.parallel = world_.random.chance(30);
    options_.find_leader = [this](const std::string& address) {
      const auto* found =
          std::ranges::find_if(processes_, [&](const auto& each) { return each && each->identity() == address; });
      return found != processes_.end() ? *found : nullptr;
    };
    for (int i = 0; i < kSize + 1; ++i) {
      const std::string name = "n" + std::to_string(i);
      world_.nodes[name] = make_node(name, gangs::kWholeNode, {{"pool", "od"}});
    }
    world_.policy = make_policy({make_unit("od", 1, 1)});
    for (const char* gang : kGangs) world_.other_objects.emplace_back(gangs::make_group(gang, are_gangs ? kSize : 1));
  }

  // Says what is wrong in the end, if anything.
  std::string run() {
    for (int i = 0; i < kSize; ++i) {
      for (const char* gang : kGangs) world_.store(make_pod(gang + std::to_string(i), gangs::member_shape(gang)));
    }
    strike_at(1 + world_.random.below(kSize - 1));
    advance(40);
    world_.faults = false;
    advance(60);
    if (!world_.violation.empty()) return world_.violation;
    const std::array counts{bound(kGangs[0]), bound(kGangs[1])};
    if (counts == std::array{kSize, 0} || counts == std::array{0, kSize}) return "";
    return "the gangs have " + std::to_string(counts[0]) + " and " + std::to_string(counts[1]) + " pods bound";
  }

  bool struck = false;

 private:
  static constexpr std::array<const char*, 2> kGangs = {"first", "second"};

  [[nodiscard]] int bound(const std::string& gang) const {
    return static_cast<int>(std::ranges::count_if(world_.pods, [&](const auto& each) {
      return each.first.starts_with(gang) && !each.second->node_name.empty();
    }));
  }

  void strike_at(int landed) {
    world_.on_next_change([this, landed] {
      if (std::max(bound(kGangs[0]), bound(kGangs[1])) < landed) return strike_at(landed);
      world_.after({}, [this] { strike(); });
    });
  }

  void strike() {
    for (std::size_t i = 0; i < processes_.size(); ++i) {
      if (!processes_[i] || !processes_[i]->grants()) continue;
      struck = true;
      world_.random.chance(70) ? processes_[i]->crash() : processes_[i]->freeze(std::chrono::seconds(25));
      if (processes_[i]->is_alive() || !world_.random.chance(50)) continue;
      for (std::size_t other = 0; other < processes_.size(); ++other) {
        if (processes_[other]) processes_[other]->crash();
        disks_[other].ledger = {};
      }
    }
    for (int i = 0; i < 3; ++i)
      world_.store(make_pod("rival" + std::to_string(i), make_shape(gangs::kWholeNode, "rival")));
  }

  void advance(int seconds) {
    for (; seconds > 0; --seconds) {
      for (std::size_t i = 0; i < processes_.size(); ++i) {
        if (processes_[i] && processes_[i]->is_alive()) continue;
        processes_[i] =
            std::make_shared<Process>(world_, registry_, "replica-" + std::to_string(++started_), disks_[i], options_);
        processes_[i]->start();
      }
      world_.run_for(std::chrono::seconds(1));
    }
  }

  Registry registry_ = builtin_registry();
  World world_;
  Process::Options options_;
  std::array<Disk, 2> disks_;
  std::array<std::shared_ptr<Process>, 2> processes_;
  int started_ = 0;
};

TEST(GangFailover, EveryGangEndsWholeOrUntouched) {
  const std::uint64_t seeds = seeds_to_run(100);
  std::uint64_t struck = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    GangFailoverRun run(seed, true);
    EXPECT_EQ(run.run(), "") << "seed " << seed;
    struck += run.struck ? 1 : 0;
  }
  EXPECT_GT(struck, seeds / 2);
}

TEST(GangFailover, TheCheckFiresIfMembersAreScheduledSingly) { EXPECT_NE(GangFailoverRun(0, false).run(), ""); }

}  // namespace
}  // namespace berth
