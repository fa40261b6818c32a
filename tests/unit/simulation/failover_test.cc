#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>

#include "framework/ledger/holders.h"
#include "plugins/builtin.h"
#include "storage/format_1.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"
#include "tests/unit/simulation/process.h"

namespace berth {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

struct Report {
  std::string violation;
  std::size_t bindings = 0;
  std::size_t refused_bindings = 0;
  std::size_t warm_takeovers = 0;
  std::size_t cold_takeovers = 0;
  std::size_t takeovers_on_first_lists = 0;
  bool operator==(const Report&) const = default;
};

// Three replicas and a tight cluster, under faults and then in peace.
class Trial {
 public:
  Trial(std::uint64_t seed, Omission omission) : world_(seed), omission_(omission) {
    for (int i = 0; i < 4; ++i)
      world_.nodes["n" + std::to_string(i)] =
          make_node("n" + std::to_string(i), 2000, {{"pool", i < 2 ? "od" : "spot"}});
    world_.policy = make_policy({make_unit("od", 2, 3), make_unit("spot", 1, 4)});
  }

  Report run() {
    for (int step = 0; step < 240; ++step) {
      change_pods();
      if (world_.random.chance(8)) inject_fault();
      advance(milliseconds(250), 30);
    }
    world_.faults = false;
    for (int step = 0; step < 80; ++step) advance(seconds(1), 100);
    if (world_.violation.empty()) check_progress();
    for (Slot& slot : slots_) tally(slot);
    report_.violation = world_.violation;
    report_.bindings = world_.bindings;
    report_.refused_bindings = world_.refused_bindings;
    return report_;
  }

 private:
  struct Slot {
    LedgerState disk;
    LedgerState backup;
    std::shared_ptr<Process> process;
  };

  void tally(Slot& slot) {
    if (slot.process && slot.process->had_whole_ledger)
      ++(*slot.process->had_whole_ledger ? report_.warm_takeovers : report_.cold_takeovers);
    if (slot.process && slot.process->listed_once) ++report_.takeovers_on_first_lists;
  }

  void advance(Duration duration, int restart_percent) {
    const auto find = [this](const std::string& address) {
      const auto* found = std::ranges::find_if(
          slots_, [&](const Slot& each) { return each.process && each.process->identity() == address; });
      return found != slots_.end() ? found->process : nullptr;
    };
    for (Slot& slot : slots_) {
      if ((slot.process && slot.process->is_alive()) || !world_.random.chance(restart_percent)) continue;
      tally(slot);
      slot.process = std::make_shared<Process>(world_, registry_, "replica-" + std::to_string(++names_), slot.disk,
                                               omission_, find);
      slot.process->start();
    }
    world_.run_for(duration);
  }

  void change_pods() {
    Generator& random = world_.random;
    if (world_.pods.size() < 16 && random.chance(70)) {
      world_.store(make_pod(
          "p" + std::to_string(++names_),
          make_shape(random.pick({500, 1000}), random.pick({"web", "web", "batch"}), random.pick({0, 0, 0, 5}))));
    }
    if (!world_.pods.empty() && random.chance(50)) world_.store(random.pick_value(world_.pods), random.chance(85));
  }

  void inject_fault() {
    Generator& random = world_.random;
    auto* leader =
        std::ranges::find_if(slots_, [](const Slot& each) { return each.process && each.process->grants(); });
    Slot& slot = leader != slots_.end() && random.chance(70) ? *leader : slots_[random.below(slots_.size())];
    if (!slot.process) return;
    const int kind = random.below(14);
    if (kind < 4) slot.process->crash();
    if (kind == 0) slot.disk = {};
    if (kind == 1) slot.disk = slot.backup;
    if (kind == 4 || kind == 5) slot.backup = slot.disk;
    if (kind >= 6 && kind < 10) slot.process->freeze(milliseconds(random.below(15'000)));
    if (kind == 10) world_.lease.reset();
    if (kind >= 12) slot.process->resign();
    if (kind == 11 && world_.lease) {
      // Another scheduler keeps the annotations, and lets the Lease lapse.
      Lease taken = *world_.lease;
      taken.holder = "kube-scheduler";
      taken.peer_address.clear();
      BERTH_CHECK(world_.put_lease(taken).ok());
    }
  }

  void check_progress() {
    Rig truth({.shards = 0});
    truth.put(world_.policy);
    for (const auto& [name, node] : world_.nodes) truth.put(node);
    for (const auto& [uid, pod] : world_.pods) {
      truth.put(pod);
      for (const auto& [name, node] : world_.nodes) {
        if (pod->node_name.empty() && world_.has_room(*pod, *node))
          world_.violation = std::string(uid).append(" fits ").append(name).append(" and is still pending");
      }
    }
    const std::map<std::string, Holder> expected = count_holders(truth.scheduler);
    for (const Slot& slot : slots_) {
      for (const LedgerDifference& each : slot.disk.differences_from(expected)) world_.violation = describe(each);
      if (!slot.disk.grants.empty())
        world_.violation = "the grant for " + slot.disk.grants.begin()->first + " is still open";
    }
  }

  Registry registry_ = builtin_registry();
  World world_;
  Omission omission_;
  std::array<Slot, 3> slots_;
  int names_ = 0;
  Report report_;
};

// $BERTH_SEED replays one seed.
TEST(Failover, NoNodeIsOverfilledNoCapIsPassedAndAllEndsWell) {
  if (const char* seed = std::getenv("BERTH_SEED")) {
    EXPECT_EQ(Trial(std::stoull(seed), Omission::kNone).run().violation, "");
    return;
  }
  Report total;
  const std::uint64_t seeds = seeds_to_run(300);
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const Report report = Trial(seed, Omission::kNone).run();
    ASSERT_EQ(report.violation, "") << "BERTH_SEED=" << seed;
    for (const auto field : {&Report::bindings, &Report::refused_bindings, &Report::warm_takeovers,
                             &Report::cold_takeovers, &Report::takeovers_on_first_lists})
      total.*field += report.*field;
  }
  std::cout << total.bindings << " Bindings landed, " << total.refused_bindings << " refused; " << total.warm_takeovers
            << " warm and " << total.cold_takeovers << " cold takeovers, " << total.takeovers_on_first_lists
            << " on first lists\n";
  EXPECT_GT(total.takeovers_on_first_lists, seeds / 2);
  EXPECT_GT(total.bindings, 15 * seeds);
  EXPECT_GT(std::min({total.refused_bindings, total.warm_takeovers, total.cold_takeovers}), seeds);
}

TEST(Failover, ASeedReplays) { EXPECT_EQ(Trial(3, Omission::kNone).run(), Trial(3, Omission::kNone).run()); }

TEST(Failover, TheChecksFailWithoutFencingAndWithoutTheLeaseCommit) {
  for (const Omission omission : {Omission::kFencing, Omission::kLeaseCommit}) {
    std::uint64_t seed = 0;
    while (seed < 1000 && Trial(seed, omission).run().violation.find("overfills") == std::string::npos) ++seed;
    EXPECT_LT(seed, 1000) << "omission " << static_cast<int>(omission);
  }
}

}  // namespace

}  // namespace berth
