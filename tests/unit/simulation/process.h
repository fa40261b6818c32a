#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "framework/ledger/elector.h"
#include "framework/ledger/grantor.h"
#include "framework/ledger/ledger_feed.h"
#include "framework/ledger/watchdog.h"
#include "framework/parallel/picker.h"
#include "framework/plugin/registry.h"
#include "tests/support/rig.h"
#include "tests/unit/simulation/pod_watch.h"

namespace berth {

inline constexpr const char* kSecondProfile = "packing";
// Pods that name this resource are judged by the extender.
inline constexpr const char* kExtendedResource = "example.com/judged";

// A part of the protocol to leave out, to show that the checks notice.
enum class Omission : std::uint8_t {
  kNone,
  kFencing,         // A new leader takes it that no grant is open.
  kLeaseCommit,     // Bindings do not wait for the Lease.
  kFenceFailures,   // The scheduler never hears that a fence has failed.
  kWatchdog,        // A leader that is stuck keeps its Lease.
  kGangs,           // Jobs do not say that they need a minimum of pods.
  kLimitOfMoves,    // The policy lets all pods move at once.
  kLimitsOfQueues,  // The teams' queues have no limits.
  kReclaim,         // No queue gives anything back.
};

// A replica's disk, which outlives its processes.
struct Disk {
  LedgerState ledger;
  bool hangs = false;
};

// One run of a replica: the real scheduler, grantor, elector, feed, dealer and reflector, wired to a World. Like the
// real one it has a thread for the Lease and a coordinator, and they hear from each other only through messages.
class Process final : private Outbox, private LeaseApi, private Timers, private SchedulerObserver {
 public:
  struct Options {
    Omission omission = Omission::kNone;
    std::size_t shards = 0;
    bool parallel = false;
    bool has_second_profile = false;
    bool uses_nonce = false;
    std::function<std::shared_ptr<Process>(const std::string& address)> find_leader = [](auto&) { return nullptr; };
  };

  Process(World& world, const Registry& registry, const std::string& identity, Disk& disk, Options options);
  ~Process() override { crash(); }

  void start();
  void crash() { *lives_ = false; }
  // Gives up the Lease at once, whatever Bindings are still on their way.
  void resign();
  void freeze(Duration duration) { frozen_until_ = world_.now + duration; }
  // Freezes only the coordinator.
  void stall(Duration duration) { stalled_until_ = world_.now + duration; }
  // From now on only the requests for the Lease and the watch reach the API server.
  void cut_off() { is_cut_off_ = true; }
  void lose_shard() { shards_.replace(1 + world_.random.below(2)); }

  [[nodiscard]] bool is_alive() const { return *lives_; }
  [[nodiscard]] bool is_paused() const { return *lives_ && world_.now < std::max(frozen_until_, stalled_until_); }
  [[nodiscard]] bool grants() const { return *lives_ && grantor_.is_granting(); }
  [[nodiscard]] bool keeps_room() { return !scheduler_.handle().cluster().nominees().empty(); }
  [[nodiscard]] const std::string& identity() const { return identity_; }

  bool listed_once = false;

 private:
  void on_decision(const Decision& decision, Duration took) override;
  // Each runs `task` on one of the threads, once that is not frozen, and never if the process has ended.
  std::function<void()> on_coordinator(std::function<void()> task);
  std::function<void()> on_lease_thread(std::function<void()> task);
  template <class Result>
  std::function<void(Result)> with_result(std::function<void()> (Process::*thread)(std::function<void()>),
                                          std::function<void(Result)> task);
  void tell_coordinator(std::function<void()> task) { world_.after({}, on_coordinator(std::move(task))); }
  void tell_lease_thread(std::function<void()> task) { world_.after({}, on_lease_thread(std::move(task))); }

  SchedulerOptions scheduler_options();
  LedgerPorts ledger_ports();
  Elector::Hooks elector_hooks();
  void take_turn();
  void list();
  void catch_up(const std::function<void()>& done);
  void see_other_changes(std::size_t end);
  void keep_watching_others();
  void take_over(const Lease& lease, bool idle_since_look);
  void write_next_batch();
  template <class Answer>
  void call_leader(std::function<void(Process&, std::function<void(Answer)>)> serve,
                   std::function<void(std::optional<Answer>)> reply);
  void keep_pulling();
  void keep_picking(const Deal& deal);

  void send(Write write, WriteDone done) override;
  [[nodiscard]] Time now() const override { return world_.now; }
  void at(Time when, std::function<void()> task) override;
  void get(Reply reply) override;
  void create_marker(std::function<void(absl::Status)> reply) override;
  void put(const Lease& lease, Reply reply) override;

  World& world_;
  std::string identity_;
  Disk& disk_;
  Options options_;
  std::shared_ptr<bool> lives_ = std::make_shared<bool>(true);  // Shared with tasks, which may outlast the process.
  bool leads_ = false;
  bool is_cut_off_ = false;
  Time frozen_until_{};
  Time stalled_until_{};
  Time alarm_ = kNever;
  std::size_t other_changes_seen_ = 0;
  std::deque<std::pair<BatchPtr, std::function<void(absl::Status)>>> unwritten_;
  std::string leader_address_;
  InlineShards shards_;
  Scheduler scheduler_;
  Grantor grantor_;
  LedgerFeed feed_;
  Dealer dealer_;
  Picker picker_;
  PodWatch watch_;
  Watchdog watchdog_;
  Elector elector_;
};

}  // namespace berth
