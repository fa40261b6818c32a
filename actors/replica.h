#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "actors/engine.h"

namespace berth {

class ApiClient;

struct ReplicaOptions {
  std::string data_dir = "berth-data";
  LeaderElectionConfig election;
  std::string identity;  // The Lease's holderIdentity, `hostname_uuid`: new for each process.
  // HOST:PORT at which this replica, while it leads, streams its ledger to standbys. Empty: it serves none.
  std::string peer_listen;
  std::string peer_address;  // What the Lease tells the others to dial. Empty: `peer_listen`.
  PeerTls tls;
  // Called once, on any thread, when the Lease is lost or the ledger cannot go on. Nothing is granted afterwards;
  // log the error and exit with status 1. It must not call the replica or the engine.
  std::function<void(const absl::Status&)> on_fatal;
};

// Counters are totals since the start.
struct ReplicaStatus {
  bool leads = false;          // Holds the Lease, or needs none.
  bool grants = false;         // Leads, and has finished taking over.
  std::string leader_address;  // From the Lease; empty if there is no leader or it serves no peers.
  std::uint64_t open_grants = 0;
  std::uint64_t commits = 0;  // Batches.
  std::uint64_t fences = 0;
  std::uint64_t corrections = 0;
  std::uint64_t standbys = 0;  // That follow this leader.
  // In batches. On the leader, how far its slowest standby is behind; on a standby, how far it is behind the Lease.
  std::uint64_t ledger_lag = 0;
};

// Puts the ledger, leader election and replication around an engine: it is the scheduler's Authority. Thread-safe.
//
//   Replica replica(engine, backend, api, options);
//   engine.start(); replica.start();   ...   replica.drain_and_release(timeout); engine.stop();
class Replica {
 public:
  // Opens the ledger and joins the engine, which must not have started. Throws InputError for bad peer options, and
  // std::runtime_error for a ledger that is refused. `lease_api` should carry nothing but the Lease, so that it never
  // waits behind Bindings. All three must outlive the replica.
  Replica(Engine& engine, ClusterBackend& backend, ApiClient& lease_api, ReplicaOptions options);
  // Stops the engine too.
  ~Replica();

  // Contends for the Lease once the engine's view is complete, and follows the leader meanwhile.
  void start();
  // Starts no more cycles, waits up to `timeout` for open grants to settle, then gives up the Lease.
  void drain_and_release(Duration timeout);

  // Cheap, and callable from the coordinator.
  [[nodiscard]] ReplicaStatus status() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth
