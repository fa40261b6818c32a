#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <string>

#include "actors/runtime.h"
#include "framework/ledger/elector.h"
#include "kube/client/api_client.h"

namespace berth {

// Keeps the Lease on a thread of its own, so that a busy coordinator delays no renewal. It gives the Lease up when the
// coordinator is stuck, or reports that it cannot bind. Thread-safe.
//
// Hooks and callbacks run on the coordinator, except for on_lost and those of look() and release(): they run on this
// actor's thread, because they must not depend on the coordinator.
class LeaseActor {
 public:
  struct Options {
    LeaderElectionConfig election;
    std::string identity;
    std::string peer_address;
    Time now;  // The coordinator's time, to which this actor's clock is set.
    std::function<void(std::function<void()>)> post_to_coordinator;
    std::function<absl::Status()> check_health;
  };

  LeaseActor(Runtime& runtime, ApiClient& api, Options options, Elector::Hooks hooks);
  ~LeaseActor();

  // See Elector.
  void look(std::function<void()> done);
  void start();
  void commit(const Commitment& commitment, std::function<void()> done);
  void release(std::function<void()> done);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth
