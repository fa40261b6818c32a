#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "actors/engine.h"
#include "framework/ledger/grantor.h"
#include "framework/parallel/dealer.h"
#include "kube/client/api_client.h"

namespace berth {

struct ReplicaOptions {
  std::string data_dir = "berth-data";
  std::string cluster_id;
  LeaderElectionConfig election;
  std::string identity;      // The Lease's holderIdentity: new for each process.
  std::string peer_listen;   // Where this replica, while it leads, serves the others. Empty: it serves none.
  std::string peer_address;  // What the Lease tells the others to dial.
  bool parallel = false;
  // Called on any thread when the Lease is lost or given up, or the disk has failed. Nothing is granted afterwards.
  std::function<void(const absl::Status&)> on_fatal;
  bool ignores_unfenceable_pods = false;
};

struct ReplicaStatus {
  bool leads = false;   // Holds the Lease, or needs none.
  bool grants = false;  // Leads, and has finished taking over.
  Grantor::Figures ledger;
  Dealer::Figures picks;
  std::size_t standbys = 0;
  // In batches. On the leader, how far its slowest standby is behind; on a standby, how far it is behind the Lease.
  std::uint64_t ledger_lag = 0;
  bool serves_standbys = false;
  std::string lease_holder;  // As last seen. Empty if the Lease is vacant or has not been read.
};

// Puts the ledger, leader election and replication around an engine. It owns the threads for the disk and the Lease;
// everything else runs on the coordinator.
class Replica {
 public:
  // Opens the ledger and joins the engine, which must not have started; it contends for the Lease once the view is
  // complete. Throws InputError for bad peer options and std::runtime_error for a ledger that is refused.
  Replica(Runtime& runtime, Engine& engine, ClusterBackend& backend, ApiClient& api, ReplicaOptions options);
  // Stops the engine too.
  ~Replica();

  // Starts no more cycles, waits up to `timeout` for open grants to settle, then gives up the Lease.
  void drain_and_release(Duration timeout);
  // On the coordinator only.
  [[nodiscard]] ReplicaStatus status() const;

 private:
  class Parts;
  Engine& engine_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth
