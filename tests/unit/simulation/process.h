#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "framework/ledger/elector.h"
#include "framework/ledger/grantor.h"
#include "framework/ledger/ledger_feed.h"
#include "framework/plugin/registry.h"
#include "tests/unit/simulation/world.h"

namespace berth {

// A part of the protocol to leave out, to show that the checks notice.
enum class Omission : std::uint8_t { kNone, kFencing, kLeaseCommit };

// One run of a replica: the real scheduler, grantor, elector and feed, wired to a World.
class Process final : public std::enable_shared_from_this<Process>, private Outbox, private LeaseApi, private Timers {
 public:
  using FindLeader = std::function<std::shared_ptr<Process>(const std::string& address)>;

  Process(World& world, const Registry& registry, const std::string& identity, LedgerState& disk, Omission omission,
          FindLeader find_leader);

  void start();
  void crash() { alive_ = false; }
  // Gives up the Lease at once, whatever Bindings are still on their way.
  void resign();
  void freeze(Duration duration) { frozen_until_ = world_.now + duration; }

  [[nodiscard]] bool is_alive() const { return alive_; }
  [[nodiscard]] bool grants() const { return alive_ && grantor_.may_schedule(); }
  [[nodiscard]] const std::string& identity() const { return identity_; }

  std::optional<bool> had_whole_ledger;
  bool listed_once = false;

 private:
  // Runs `task` in this process, once it is not frozen, and never if it has ended.
  std::function<void()> inside(std::function<void()> task);
  template <class Result>
  std::function<void(Result)> inside_with(std::function<void(Result)> task);
  void take_turn();
  void list();
  void watch_up_to(std::size_t end);
  void keep_watching();
  void keep_pulling();
  LedgerPorts ports();
  void catch_up(const std::function<void()>& done);
  void take_over(const Lease& lease, bool idle_since_look);

  void send(Write write, WriteDone done) override;
  [[nodiscard]] Time now() const override { return world_.now; }
  void at(Time when, std::function<void()> task) override { world_.after(when - world_.now, inside(std::move(task))); }
  void get(Reply reply) override;
  void put(const Lease& lease, Reply reply) override;

  World& world_;
  std::string identity_;
  LedgerState& disk_;
  Omission omission_;
  FindLeader find_leader_;
  bool alive_ = true;
  Time frozen_until_{};
  Time alarm_ = kNever;
  Time disk_busy_until_{};
  std::size_t watched_ = 0;
  std::string leader_address_;
  Scheduler scheduler_;
  Grantor grantor_;
  LedgerFeed feed_;
  Elector elector_;
};

}  // namespace berth
