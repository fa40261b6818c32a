#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "framework/config/config.h"
#include "framework/ledger/lease.h"
#include "framework/ledger/timers.h"

namespace berth {

// Leader election on a Lease, for one term. The clock only decides when to try: preconditions decide who wins.
// It and its hooks run on the thread that keeps the Lease.
class Elector {
 public:
  struct Hooks {
    std::function<void(const Lease&)> on_observed;  // While someone else leads.
    // The flag says that the Lease has stood vacant and unchanged since look(), so nobody has granted since then.
    std::function<void(const Lease&, bool)> on_acquired;
    // With the time until which no other replica will take the Lease. The first call comes before on_acquired.
    std::function<void(Time)> on_renewed;
    std::function<void(const absl::Status&)> on_lost;
    std::function<bool()> may_acquire = [] { return true; };
  };

  // `identity` must be new for each process.
  Elector(Timers& timers, LeaseApi& api, LeaderElectionConfig config, std::string identity, std::string peer_address,
          Hooks hooks);

  // Before the first lists begin: notes whether the Lease is vacant, and creates it so if there is none. A takeover
  // from that very state needs no second lists. `done` runs whatever the outcome.
  void look(std::function<void()> done);
  void start() { poll(); }
  // One at a time. `done` runs once the Lease has the commitment, and never if this replica has been deposed. If
  // `done` is null, the commitment waits for the next renewal.
  void commit(const Commitment& commitment, std::function<void()> done);
  // Gives up the Lease if it is held, and contends no more.
  void release(std::function<void()> done);
  // A leader releases the Lease, and then reports it as lost for this reason. A standby does nothing.
  void give_up(const absl::Status& why);
  [[nodiscard]] bool leads() const { return stage_ == Stage::kLeading; }

 private:
  enum class Stage : std::uint8_t { kFollowing, kLeading, kEnded };

  // Replaces the step that was set before.
  void later(Duration delay, void (Elector::*step)());
  void poll();
  void observe(const Lease& lease, bool idle_since_look);
  void acquire(Lease lease, bool idle_since_look);
  void lead(const Lease& lease, bool idle_since_look);
  void create_marker(Lease lease, bool idle_since_look);
  void keep_creating_marker();
  void renew();
  void reread();
  void watch_deadline();
  void end(const absl::Status& why);

  Timers& timers_;
  LeaseApi& api_;
  LeaderElectionConfig config_;
  std::string identity_;
  std::string peer_address_;
  Hooks hooks_;
  Stage stage_ = Stage::kFollowing;
  Lease lease_;
  std::optional<Lease> vacant_at_look_;
  Time changed_at_{};  // When this replica saw the record change; as leader, when its last renewal began.
  std::uint64_t timer_ = 0;
  bool busy_ = false;
  std::optional<Commitment> commitment_;
  std::function<void()> on_committed_;
  std::function<void()> on_released_;
};

}  // namespace berth
