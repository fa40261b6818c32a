#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "framework/ledger/bound_pods.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"
#include "tests/unit/simulation/replicas.h"
#include "tests/unit/simulation/tenant.h"

namespace berth {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

struct Report {
  std::string violation;  // Starts with the check that failed, such as "room" or "progress".
  std::map<std::string, std::size_t> seen;
  std::string state;
  bool operator==(const Report&) const = default;
};

// Three replicas and a tight cluster that several tenants share: first with every kind of fault, then with only those
// that do not pass by themselves, and then with none. The World and the tenants check limits at every write.
class FailoverRun {
 public:
  FailoverRun(std::uint64_t seed, Omission omission) : world_(seed), replicas_(world_, omission) {
    Generator& random = world_.random;
    for (int i = 0; i < 4; ++i) {
      const std::string name = "n" + std::to_string(i);
      world_.nodes[name] = make_node(name, kNodeCpuMillis, {{"pool", i < 2 ? "od" : "spot"}, {"use", "work"}});
    }
    world_.nodes["spare"] = make_node("spare", 64'000, {{"pool", "spare"}, {"use", "probe"}});
    PolicyUnit on_demand = make_unit("od", 2, 3);
    if (random.chance(25)) on_demand.overflow = {seconds(20), 4};
    world_.policy = make_policy({on_demand, make_unit("spot", 1, 4)}, [&](PolicySpec& spec) {
      spec.rebalance = {omission == Omission::kLimitOfMoves ? 4 : 1, {}};
    });

    // Only pods and the Lease go back in a restore of etcd, which claims would not survive.
    if (!replicas_.restores_etcd && random.chance(60)) {
      std::unique_ptr<Claims> claims = make_claims(world_);
      claims_ = claims.get();
      tenants_.push_back(std::move(claims));
    }
    if (random.chance(70)) tenants_.push_back(make_jobs(world_, claims_, omission != Omission::kGangs));
    if (random.chance(60)) tenants_.push_back(make_replica_set(world_));
    if (random.chance(40)) tenants_.push_back(make_teams(world_, omission));
    if (random.chance(35)) tenants_.push_back(make_services(world_));
    has_only_lone_pods_ = tenants_.empty();
    if (random.chance(60)) tenants_.push_back(make_budget(world_));
    tenants_.push_back(make_lone_pods(world_, claims_, replicas_.profiles_differ));
  }

  Report run() {
    for (int step = 0; step < 240; ++step) {
      for (const auto& tenant : tenants_) {
        if (!world_.is_down()) tenant->change();
      }
      if (world_.random.chance(8)) replicas_.inject_passing_fault();
      if (world_.random.chance(4)) replicas_.inject_lasting_fault();
      advance(milliseconds(250), 30);
    }
    world_.faults = false;
    check_progress_during_faults();
    replicas_.end_lasting_faults();
    world_.calm_from = world_.now + seconds(60);
    wait(60);
    check_pending_pods("after all faults");
    check_that_evictions_gain();
    check_that_all_comes_to_rest();
    check_messages();
    check_ledgers();
    check_that_nothing_is_kept();
    return {world_.violation, world_.seen, world_.state_at_violation};
  }

 private:
  static constexpr std::int64_t kNodeCpuMillis = 2000;

  void advance(Duration duration, int restart_percent) {
    replicas_.restart(restart_percent);
    world_.run_for(duration);
    if (world_.is_down()) return;
    world_.end_terminating_pods();
    for (const auto& tenant : tenants_) tenant->control();
  }

  void wait(int time_in_seconds) {
    for (; time_in_seconds > 0; --time_in_seconds) advance(seconds(1), 100);
  }

  // `what_is_left` must come to say nothing.
  template <class Describe>
  void expect_within(int patience_in_seconds, Describe&& what_is_left) {
    for (; patience_in_seconds > 0 && world_.violation.empty() && !what_is_left().empty(); --patience_in_seconds)
      wait(1);
    if (const std::string left = what_is_left(); !left.empty()) world_.fail(left);
  }

  void expect_bound(const std::vector<PodPtr>& pods, int patience_in_seconds, const std::string& otherwise) {
    for (const PodPtr& pod : pods) world_.create(pod);
    const auto is_pending = [&](const PodPtr& pod) { return world_.pods.at(pod->uid)->node_name.empty(); };
    expect_within(patience_in_seconds, [&] { return std::ranges::any_of(pods, is_pending) ? otherwise : ""; });
  }

  void check_progress_during_faults() {
    wait(25);
    int patience = 30;
    if (const int kind = world_.random.below(16); kind < 2 && replicas_.leader() != nullptr) {
      Process& leader = *replicas_.leader()->process;
      kind == 0 ? leader.stall(std::chrono::hours(1)) : leader.cut_off();
      patience += kind == 0 ? Watchdog::kPatience : 125;
    }
    PodShape shape = make_shape(100, "probe");
    shape.node_selector = {{"use", "probe"}};
    expect_bound({make_pod("probe", shape)}, patience, "progress: a pod that no fault concerns is still pending");
    // A poisoned pod may rightly keep room from the others.
    if (!world_.poisoned.empty()) return;
    wait(15);
    check_pending_pods("while faults last");
  }

  // Room may have become free a moment ago, so a pod gets one more second for its Binding.
  void check_pending_pods(const std::string& when) {
    const std::map<std::string, std::string> before = plain_pods_that_fit();
    if (before.empty()) return;
    wait(1);
    for (const auto& [uid, node] : plain_pods_that_fit()) {
      if (before.contains(uid)) world_.fail(fmt::format("progress: {} fits {} and is pending {}", uid, node, when));
    }
  }

  // Each with a node that it fits.
  [[nodiscard]] std::map<std::string, std::string> plain_pods_that_fit() {
    std::map<std::string, std::string> found;
    // Room is rightly kept for a while for a gang, a move or a pod that waits for the extender.
    const Replicas::Slot* leader = replicas_.leader();
    if ((world_.extender_hangs || !has_only_lone_pods_) && leader != nullptr && leader->process->keeps_room())
      return found;
    for (const PodPtr& pod : world_.pods_named("lone-")) {
      const bool waits_for_extender = world_.extender_hangs && !pod->shape->extended_resources.empty();
      if (pod->pending && pod->pending->message.find("room held for PodGroup") != std::string::npos) continue;
      if (!is_ours_and_pending(*pod) || pod->shape->has_resource_claims || waits_for_extender) continue;
      for (const NodePtr& node : world_.work_nodes()) {
        if (world_.free_cpu(*node) >= pod->requests().cpu_millis && world_.is_under_cap(*pod, *node))
          found[pod->uid] = node->name;
      }
    }
    return found;
  }

  static bool is_ours_and_pending(const Pod& pod) {
    return pod.node_name.empty() && pod.shape->scheduler_name != kSecondProfile;
  }

  // A pod of the highest priority needs a whole node. Its victims are on that node, or are their dependants.
  void check_that_evictions_gain() {
    const auto emptied = std::make_shared<std::set<std::string>>();
    world_.on_eviction.emplace_back([emptied](const Pod& victim, const Pod* preemptor) {
      if (preemptor != nullptr && preemptor->name == "urgent" && !victim.name.starts_with("job-"))
        emptied->insert(victim.node_name);
    });
    expect_bound({make_pod("urgent", work_shape(kNodeCpuMillis, "urgent", 9))}, 60, "gain: a preemptor is not bound");
    if (!world_.violation.empty()) return;
    emptied->erase(world_.pods.at("urgent")->node_name);
    // Room may have come free elsewhere while the victims were leaving.
    if (emptied->size() > 1) world_.fail("gain: a preemptor has evicted pods on several nodes");
  }

  [[nodiscard]] std::string unsettled() const {
    for (const auto& tenant : tenants_) {
      if (std::string left = tenant->unsettled(); !left.empty()) return "progress: " + left;
    }
    return world_.now < world_.last_eviction + seconds(40) ? "gain: evictions do not end" : "";
  }

  // A move that has failed makes its policy pause for minutes.
  void check_that_all_comes_to_rest() {
    expect_within(1500, [&] { return unsettled(); });
    if (!world_.packs && world_.queues.empty()) return;
    // The last thing to settle may have freed room, and a waiting pod's searches are up to eight intervals apart.
    wait(20);
    expect_within(1500, [&] { return unsettled(); });
    const Time last_eviction = world_.last_eviction;
    wait(30);
    if (world_.last_eviction != last_eviction) world_.fail("gain: a pod of a settled cluster is moved");
  }

  void check_messages() {
    expect_within(30, [&] {
      for (const PodPtr& pod : world_.pods_named("")) {
        // A message that was refused is written with the pod's next attempt, and nothing here makes one.
        if (world_.ever_poisoned.contains(pod->uid)) continue;
        if (is_ours_and_pending(*pod) && (!pod->pending || pod->pending->message.empty()))
          return "hidden: " + pod->name + " waits without a message";
      }
      return std::string();
    });
  }

  void check_ledgers() {
    expect_within(10, [&] {
      Rig truth({.shards = 0});
      truth.put(world_.policy);
      for (const Object& queue : world_.queues) truth.put(queue);
      for (const auto& [name, node] : world_.nodes) truth.put(node);
      for (const auto& [uid, pod] : world_.pods) truth.put(pod);
      const auto expected = count_bound_pods(truth.scheduler);
      for (const Replicas::Slot& slot : replicas_.slots()) {
        const LedgerState& ledger = slot.disk.ledger;
        if (const auto wrong = ledger.differences_from(expected); !wrong.empty())
          return "ledger: " + describe(wrong[0]);
        if (!ledger.grants.empty()) return "ledger: the grant for " + ledger.grants.begin()->first + " is still open";
      }
      return std::string();
    });
  }

  // With all other pods gone, new ones get every core and every device, and the ledger forgets the rest.
  void check_that_nothing_is_kept() {
    for (const auto& tenant : tenants_) tenant->leave();
    for (const PodPtr& pod : world_.pods_named("")) world_.store(pod, true);
    world_.put(world_.policy, true);
    std::vector<PodPtr> pods = claims_ != nullptr ? claims_->pods_for_all_devices() : std::vector<PodPtr>();
    for (std::size_t i = 0; i < world_.work_nodes().size(); ++i)
      pods.push_back(make_pod(world_.new_name("last-"), work_shape(kNodeCpuMillis, "batch", 0)));
    expect_bound(pods, 60, "leak: room is kept for pods that have gone");
    expect_within(10, [&] {
      const RecordMap& records = replicas_.slots().front().disk.ledger.records;
      return records.empty() ? "" : "leak: the ledger keeps record " + records.begin()->first;
    });
  }

  World world_;
  Replicas replicas_;
  std::vector<std::unique_ptr<Tenant>> tenants_;
  Claims* claims_ = nullptr;
  bool has_only_lone_pods_ = false;
};

// $BERTH_SEED is the first seed, and then the only one unless $BERTH_SEEDS asks for more.
TEST(Failover, EveryPromiseIsKept) {
  const char* chosen = std::getenv("BERTH_SEED");
  const std::uint64_t first = chosen != nullptr ? std::stoull(chosen) : 0;
  const std::uint64_t seeds = seeds_to_run(chosen != nullptr ? 1 : 200);
  std::map<std::string, std::size_t> seen;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    const Report report = FailoverRun(seed, Omission::kNone).run();
    EXPECT_EQ(report.violation, "") << "BERTH_SEED=" << seed << '\n' << report.state;
    for (const auto& [what, count] : report.seen) seen[what] += count;
  }
  for (const auto& [what, count] : seen) std::cout << count << ' ' << what << '\n';
  if (seeds < 200) return;
  EXPECT_GT(seen["Bindings"], 10 * seeds);
  for (const char* what : {"failed Bindings",
                           "refused Bindings",
                           "fences by annotation",
                           "fences by condition",
                           "inherited grants",
                           "inherited grants without a node",
                           "takeovers with the whole ledger",
                           "takeovers with no open grant",
                           "takeovers that fence every pod",
                           "takeovers on first lists",
                           "first terms",
                           "takeovers that fence the pods in the Lease",
                           "hung disks",
                           "unanswered extender calls",
                           "Leases given up",
                           "accepted picks",
                           "nonces",
                           "expired watches",
                           "expired continue tokens",
                           "versions that went back",
                           "preemptions",
                           "dependants",
                           "failed evictions",
                           "evictions that a budget refused",
                           "inherited evictions",
                           "moves",
                           "evictions for queues",
                           "Bindings up to a parent's limit",
                           "packing moves during faults",
                           "Defragmentation plans: gained",
                           "Consolidation plans: gained",
                           "seconds with held room",
                           "allocations",
                           "late allocations",
                           "deallocations",
                           "shares",
                           "counters",
                           "gangs that outlast a lost ledger"})
    EXPECT_GT(seen[what], 0) << what;
}

TEST(Failover, ASeedReplays) {
  for (std::uint64_t seed = 0; seed < 4; ++seed)
    EXPECT_EQ(FailoverRun(seed, Omission::kNone).run(), FailoverRun(seed, Omission::kNone).run());
}

bool check_fires(const std::string& check, Omission omission) {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    if (FailoverRun(seed, omission).run().violation.starts_with(check)) return true;
  }
  return false;
}

TEST(FailoverCheck, OfProgressFiresIfATakeoverWaitsForEveryFence) {
  EXPECT_TRUE(check_fires("progress: a pod that no fault concerns", Omission::kFenceFailures));
}

TEST(FailoverCheck, OfProgressFiresIfAStuckLeaderKeepsItsLease) {
  EXPECT_TRUE(check_fires("progress: a pod that no fault concerns", Omission::kWatchdog));
}

TEST(FailoverCheck, OfGangsFiresIfMembersAreScheduledSingly) {
  EXPECT_TRUE(check_fires("progress: gang", Omission::kGangs));
}

TEST(FailoverCheck, OfLimitsFiresIfQueuesHaveNone) { EXPECT_TRUE(check_fires("limit", Omission::kLimitsOfQueues)); }

TEST(FailoverCheck, OfSharesFiresIfNoQueueGivesAnythingBack) {
  EXPECT_TRUE(check_fires("progress: team-", Omission::kReclaim));
}

TEST(FailoverCheck, OfMovesFiresIfSeveralPodsMayMove) { EXPECT_TRUE(check_fires("moves", Omission::kLimitOfMoves)); }

}  // namespace
}  // namespace berth
