#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "framework/config/config.h"
#include "framework/ledger/lease.h"
#include "framework/plugin/handle.h"

namespace berth {

// Leader election on a Lease, for one term. The clock only decides when to try: preconditions decide who wins.
class Elector {
 public:
  struct Hooks {
    std::function<void(const Lease&)> on_observed;  // While someone else leads.
    // The flag says that the Lease has stood vacant and unchanged since look(), so nobody has granted since then.
    std::function<void(const Lease&, bool)> on_acquired;
    std::function<void(const absl::Status&)> on_lost;
  };

  // `identity` must be new for each process.
  Elector(Handle& handle, LeaseApi& api, LeaderElectionConfig config, std::string identity, std::string peer_address,
          Hooks hooks);

  // Before the first lists begin: notes whether the Lease is vacant, and creates it so if there is none. A takeover
  // from that very state needs no second lists. `done` runs whatever the outcome.
  void look(std::function<void()> done);
  void start() { poll(); }
  // One at a time. `done` runs once the Lease holds the position, and never if this replica has been deposed.
  void commit(LedgerPosition position, std::function<void()> done);
  // Gives up the Lease if it is held, and contends no more.
  void release(std::function<void()> done);
  [[nodiscard]] bool leads() const { return stage_ == Stage::kLeading; }

 private:
  enum class Stage : std::uint8_t { kFollowing, kLeading, kEnded };

  // Replaces the step that was set before.
  void later(Duration delay, void (Elector::*step)());
  void poll();
  void observe(const Lease& lease);
  void acquire(Lease lease);
  void lead(const Lease& lease, bool idle_since_look);
  void renew();
  void reread();
  void end(const absl::Status& why);

  Handle& handle_;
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
  std::optional<LedgerPosition> position_;
  std::function<void()> on_committed_;
  std::function<void()> on_released_;
};

}  // namespace berth
