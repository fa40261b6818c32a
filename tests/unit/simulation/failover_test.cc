#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>
#include <string>

#include "framework/ledger/bound_pods.h"
#include "plugins/builtin.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"
#include "tests/unit/simulation/process.h"

namespace berth {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

struct Report {
  std::string violation;  // Starts with the check that failed: "room", "cap", "progress" or "ledger".
  std::map<std::string, std::size_t> seen;
  bool operator==(const Report&) const = default;
};

// Three replicas and a tight cluster, in three phases: with every kind of fault, then with only those that do not pass
// by themselves, and then with none. Room and caps are checked throughout, and progress after each of the last two.
class FailoverRun {
 public:
  FailoverRun(std::uint64_t seed, Omission omission) : world_(seed) {
    Generator& random = world_.random;
    options_ = {omission,          random.pick<std::size_t>({0, 0, 1, 2}),
                random.chance(30), false,
                random.chance(50), [this](const std::string& address) { return find(address); }};
    profiles_differ_ = random.chance(25);
    restores_etcd_ = random.chance(25);
    poisons_pods_ = random.chance(50);
    for (int i = 0; i < 4; ++i)
      add_node("n" + std::to_string(i), 2000, {{"pool", i < 2 ? "od" : "spot"}, {"use", "work"}});
    add_node("spare", 64'000, {{"pool", "spare"}, {"use", "probe"}});
    world_.policy = make_policy({make_unit("od", 2, 3), make_unit("spot", 1, 4)});
  }

  Report run() {
    for (int step = 0; step < 240; ++step) {
      if (!world_.is_down()) change_pods();
      if (world_.random.chance(8)) inject_passing_fault();
      if (world_.random.chance(4)) inject_lasting_fault();
      advance(milliseconds(250), 30);
    }
    world_.faults = false;
    check_progress_during_faults();
    world_.poisoned.clear();
    world_.extender_hangs = false;
    for (Slot& slot : slots_) slot.disk.hangs = false;
    for (int second = 0; second < 60; ++second) advance(seconds(1), 100);
    check_pending_pods("after all faults");
    check_ledgers();
    return {world_.violation, world_.seen};
  }

 private:
  struct Slot {
    Disk disk;
    LedgerState backup;
    std::shared_ptr<Process> process;
  };

  void add_node(const std::string& name, std::int64_t cpu_millis, Labels labels) {
    world_.nodes[name] = make_node(name, cpu_millis, std::move(labels));
  }

  std::shared_ptr<Process> find(const std::string& address) {
    const auto* found = std::ranges::find_if(
        slots_, [&](const Slot& each) { return each.process && each.process->identity() == address; });
    return found != slots_.end() ? found->process : nullptr;
  }

  Slot* leader() {
    auto* found = std::ranges::find_if(slots_, [](const Slot& each) { return each.process && each.process->grants(); });
    return found != slots_.end() ? found : nullptr;
  }

  void advance(Duration duration, int restart_percent) {
    for (Slot& slot : slots_) {
      if ((slot.process && slot.process->is_alive()) || !world_.random.chance(restart_percent)) continue;
      options_.has_second_profile = profiles_differ_ && world_.random.chance(50);
      slot.process =
          std::make_shared<Process>(world_, registry_, "replica-" + std::to_string(++names_), slot.disk, options_);
      slot.process->start();
    }
    world_.run_for(duration);
  }

  void change_pods() {
    Generator& random = world_.random;
    if (world_.pods.size() < 16 && random.chance(70)) {
      const std::int64_t cpu_millis = random.pick({500, 1000});
      const char* app = random.pick({"web", "web", "batch"});
      PodShape shape = make_shape(cpu_millis, app, random.pick({0, 0, 0, 5}));
      shape.node_selector = {{"use", "work"}};
      if (profiles_differ_ && random.chance(30)) shape.scheduler_name = kSecondProfile;
      if (random.chance(15)) shape.extended_resources = {kExtendedResource};
      world_.store(make_pod("p" + std::to_string(++names_), std::move(shape)));
    }
    if (world_.pods.empty() || !random.chance(50)) return;
    const PodPtr pod = random.pick_value(world_.pods);
    // A poisoned pod stays as it is, or it would need no fence.
    if (!world_.poisoned.contains(pod->uid)) world_.store(pod, random.chance(85));
  }

  void inject_passing_fault() {
    Generator& random = world_.random;
    Slot& slot = leader() != nullptr && random.chance(70) ? *leader() : slots_[random.below(slots_.size())];
    if (!slot.process) return;
    // A process that sleeps through a restore of etcd cannot know of it, so the manual has Berth stopped for one.
    const bool may_pause = world_.now > world_.down_until + seconds(25);
    const int kind = random.below(20);
    if (kind < 4) slot.process->crash();
    if (kind == 0) slot.disk.ledger = {};
    if (kind == 1) slot.disk.ledger = slot.backup;
    if (kind == 4 || kind == 5) slot.backup = slot.disk.ledger;
    if (kind >= 6 && kind < 10 && may_pause) slot.process->freeze(milliseconds(random.below(15'000)));
    // Only the Lease tells a new process the names of its predecessor's profiles.
    if (kind == 10 && !profiles_differ_) world_.lease.reset();
    if (kind == 11 && world_.lease) lend_lease_to_kube_scheduler();
    if (kind == 12 || kind == 13) slot.process->resign();
    if (kind == 14 && may_pause) slot.process->stall(milliseconds(random.below(15'000)));
    if (kind == 15 && options_.shards != 0) slot.process->lose_shard();
    if (kind >= 16) world_.compact();
    if (kind >= 17 && restores_etcd_) back_up_or_restore_etcd();
  }

  // It keeps the annotations, and lets the Lease lapse.
  void lend_lease_to_kube_scheduler() {
    Lease taken = *world_.lease;
    taken.holder = "kube-scheduler";
    taken.peer_address.clear();
    BERTH_CHECK(world_.put_lease(taken).ok());
  }

  void back_up_or_restore_etcd() {
    if (!etcd_backup_) return void(etcd_backup_ = world_.back_up());
    if (std::ranges::any_of(slots_, [](const Slot& each) { return each.process && each.process->is_paused(); })) return;
    world_.restore(*std::exchange(etcd_backup_, std::nullopt));
  }

  void inject_lasting_fault() {
    Generator& random = world_.random;
    const int kind = random.below(12);
    if (kind == 0) (leader() != nullptr ? *leader() : slots_[0]).disk.hangs = true;
    if (kind == 1) world_.extender_hangs = true;
    if (kind < 2 || !poisons_pods_ || world_.pods.empty()) return;
    // Lifting the poison lets through a Binding that is still on its way.
    if (world_.poisoned.size() >= 3) return void(world_.poisoned.erase(world_.poisoned.begin()));
    const auto pending = std::ranges::find_if(world_.pods, [&](const auto& each) {
      return each.second->node_name.empty() && !world_.poisoned.contains(each.first);
    });
    if (pending == world_.pods.end()) return;
    world_.poisoned[pending->first] =
        random.pick({Poison::kFullAnnotations, Poison::kRefusedWrites, Poison::kFailingWrites});
  }

  void check_progress_during_faults() {
    for (int second = 0; second < 25; ++second) advance(seconds(1), 100);
    int patience = 30;
    if (const int kind = world_.random.below(16); kind < 2 && leader() != nullptr) {
      kind == 0 ? leader()->process->stall(std::chrono::hours(1)) : leader()->process->cut_off();
      patience += kind == 0 ? Watchdog::kPatience : 125;
    }
    PodShape shape = make_shape(100, "probe");
    shape.node_selector = {{"use", "probe"}};
    world_.store(make_pod("probe", std::move(shape)));
    for (; patience > 0 && world_.pods.at("probe")->node_name.empty(); --patience) advance(seconds(1), 100);
    if (world_.pods.at("probe")->node_name.empty()) fail("progress: a pod that no fault concerns is still pending");
    // A poisoned pod may rightly keep room from the others.
    if (!world_.poisoned.empty()) return;
    for (int second = 0; second < 15; ++second) advance(seconds(1), 100);
    check_pending_pods("while faults last");
  }

  // Room may have become free a moment ago, so a pod gets one more second for its Binding.
  void check_pending_pods(const std::string& when) {
    const std::map<std::string, std::string> before = pending_pods_that_fit();
    if (before.empty()) return;
    advance(seconds(1), 100);
    for (const auto& [uid, node] : pending_pods_that_fit()) {
      if (before.contains(uid)) fail(fmt::format("progress: {} fits {} and is pending {}", uid, node, when));
    }
  }

  // Each with a node that it fits.
  [[nodiscard]] std::map<std::string, std::string> pending_pods_that_fit() const {
    std::map<std::string, std::string> found;
    // Room that has been made for a pod that waits for the extender is rightly kept for it.
    if (world_.extender_hangs && has_nominee()) return found;
    for (const auto& [uid, pod] : world_.pods) {
      const bool waits_for_extender = world_.extender_hangs && !pod->shape->extended_resources.empty();
      if (!pod->node_name.empty() || pod->shape->scheduler_name == kSecondProfile || waits_for_extender) continue;
      for (const auto& [name, node] : world_.nodes) {
        if (name != "spare" && world_.has_room(*pod, *node) && world_.is_under_cap(*pod, *node)) found[uid] = name;
      }
    }
    return found;
  }

  [[nodiscard]] bool has_nominee() const {
    return std::ranges::any_of(world_.pods, [](const auto& each) {
      return each.second->node_name.empty() && !each.second->nominated_node.empty();
    });
  }

  void check_ledgers() {
    Rig truth({.shards = 0});
    truth.put(world_.policy);
    for (const auto& [name, node] : world_.nodes) truth.put(node);
    for (const auto& [uid, pod] : world_.pods) truth.put(pod);
    const std::map<std::string, BoundPod> expected = count_bound_pods(truth.scheduler);
    for (const Slot& slot : slots_) {
      for (const LedgerDifference& each : slot.disk.ledger.differences_from(expected))
        fail("ledger: " + describe(each));
      for (const auto& [uid, grant] : slot.disk.ledger.grants) fail("ledger: the grant for " + uid + " is still open");
    }
  }

  void fail(const std::string& violation) {
    if (world_.violation.empty()) world_.violation = violation;
  }

  Registry registry_ = builtin_registry();
  World world_;
  Process::Options options_;
  bool profiles_differ_ = false;
  bool restores_etcd_ = false;
  bool poisons_pods_ = false;
  std::optional<World::Backup> etcd_backup_;
  std::array<Slot, 3> slots_;
  int names_ = 0;
};

// $BERTH_SEED is the first seed, and then the only one unless $BERTH_SEEDS asks for more.
TEST(Failover, NoNodeIsOverfilledNoCapIsPassedAndPodsAreBoundWhileFaultsLast) {
  const char* chosen = std::getenv("BERTH_SEED");
  const std::uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  const std::uint64_t seeds = seeds_to_run(chosen != nullptr ? 1 : 200);
  std::map<std::string, std::size_t> seen;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    const Report report = FailoverRun(seed, Omission::kNone).run();
    EXPECT_EQ(report.violation, "") << "BERTH_SEED=" << seed;
    for (const auto& [what, count] : report.seen) seen[what] += count;
  }
  for (const auto& [what, count] : seen) std::cout << count << ' ' << what << '\n';
  if (seeds < 200) return;
  EXPECT_GT(seen["Bindings"], 10 * seeds);
  for (const char* what : {"failed Bindings", "refused Bindings", "fences by annotation", "fences by condition",
                           "inherited grants", "inherited grants without a node", "takeovers with the whole ledger",
                           "takeovers with no open grant", "takeovers that fence every pod", "takeovers on first lists",
                           "hung disks", "unanswered extender calls", "Leases given up", "accepted proposals", "nonces",
                           "expired watches", "expired continue tokens", "versions that went back"})
    EXPECT_GT(seen[what], 0) << what;
}

TEST(Failover, ASeedReplays) {
  for (std::uint64_t seed = 0; seed < 4; ++seed)
    EXPECT_EQ(FailoverRun(seed, Omission::kNone).run(), FailoverRun(seed, Omission::kNone).run());
}

bool check_fires(const std::string& check, Omission omission) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    if (FailoverRun(seed, omission).run().violation.starts_with(check)) return true;
  }
  return false;
}

TEST(Failover, TheCheckOfProgressFiresIfATakeoverWaitsForEveryFence) {
  EXPECT_TRUE(check_fires("progress: a pod that no fault concerns", Omission::kFenceFailures));
}

TEST(Failover, TheCheckOfProgressFiresIfAStuckLeaderKeepsItsLease) {
  EXPECT_TRUE(check_fires("progress: a pod that no fault concerns", Omission::kWatchdog));
}

}  // namespace

}  // namespace berth
