#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "framework/ledger/fencer.h"
#include "framework/ledger/ledger_state.h"
#include "framework/plugin/handle.h"

namespace berth {

// Where batches go. Every callback must come on the scheduler's thread.
struct LedgerPorts {
  // Writes in order and syncs. After a failure the disk's contents are unknown.
  std::function<void(const BatchPtr&, std::function<void(absl::Status)>)> store;
  // Puts the commitment in the Lease, and never calls back unless that succeeds. Without a callback it can wait for the
  // next renewal. Null without leader election.
  std::function<void(const Commitment&, std::function<void()>)> commit;
  // Offers a batch to the standbys.
  std::function<void(const BatchPtr&)> publish;
  // The disk has failed. Called once; nothing is committed afterwards.
  std::function<void(const absl::Status&)> on_failure;
  Warn warn = [](const std::string& /*text*/) {};
};

// Owns a replica's copy of the ledger, and takes each batch to the standbys, the disk and the Lease, in that order.
//
// Under leader election safety rests on the Lease alone, since it tells a successor whether its copy is whole. A disk
// that hangs is therefore left behind, and gets a snapshot when it answers again. Without a Lease, commits wait for it.
class Committer {
 public:
  Committer(Handle& handle, LedgerState stored, LedgerPorts ports)
      : handle_(handle), ledger_(std::move(stored)), ports_(std::move(ports)) {}

  // As a standby. False if the batch does not follow on from the ledger.
  bool follow(const BatchPtr& batch);
  // As the leader, one batch at a time. The Lease is written only if there is a `commitment`, whose granted
  // pods are filled in here.
  void commit(LedgerBatch batch, std::optional<Commitment> commitment, std::function<void()> done);
  // Has the Lease say that no grant is open, with its next renewal, if that is so.
  void report_if_settled();
  // No callback runs after this, not even that of the commit under way.
  void stop() { is_stopped_ = true; }

  // Includes the batch that is being committed.
  [[nodiscard]] const LedgerState& ledger() const { return ledger_; }
  [[nodiscard]] bool has_lease() const { return ports_.commit != nullptr; }
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }
  // When the commit under way began, or kNever.
  [[nodiscard]] Time busy_since() const { return busy_since_; }
  [[nodiscard]] bool is_disk_hung() const { return is_disk_hung_; }
  [[nodiscard]] std::uint64_t commits() const { return commits_; }

 private:
  void store(const BatchPtr& batch);
  void stored(const absl::Status& outcome);
  void check_disk(std::uint64_t write);

  Handle& handle_;
  LedgerState ledger_;
  LedgerPorts ports_;
  std::optional<Commitment> committed_;
  std::function<void()> after_disk_;  // The rest of the commit under way.
  std::uint64_t writes_begun_ = 0;
  std::uint64_t writes_ended_ = 0;
  bool is_disk_hung_ = false;
  bool disk_needs_snapshot_ = false;
  bool is_stopped_ = false;
  Time busy_since_ = kNever;
  std::uint64_t commits_ = 0;
};

}  // namespace berth
