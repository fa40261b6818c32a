#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "framework/ledger/ledger_state.h"
#include "framework/plugin/handle.h"

namespace berth {

// A standby asks for what follows its own position.
struct LedgerPull {
  std::string replica;
  LedgerPosition position;
};

using LedgerBatches = std::vector<BatchPtr>;

// Serves the leader's ledger to standbys: recent batches, or a snapshot to one that is further behind. The leader never
// waits for a standby. For the scheduler's thread.
class LedgerFeed {
 public:
  using Reply = std::function<void(LedgerBatches)>;
  // A standby that is up to date gets an empty answer after this long.
  static constexpr Duration kLongestWait = std::chrono::seconds(1);

  // `ledger` has each batch before it is published.
  LedgerFeed(Handle& handle, const LedgerState& ledger) : handle_(handle), ledger_(ledger) {}

  void publish(const BatchPtr& batch);
  void pull(const LedgerPull& request, Reply reply);

  [[nodiscard]] std::size_t standbys() const { return standbys_.size(); }
  // In batches, of the slowest standby.
  [[nodiscard]] std::uint64_t lag() const;

 private:
  struct Standby {
    LedgerPosition position;
    std::uint64_t pulls = 0;
    Reply waiting;
  };

  [[nodiscard]] LedgerBatches after(LedgerPosition position) const;

  Handle& handle_;
  const LedgerState& ledger_;
  std::deque<BatchPtr> recent_;
  std::size_t recent_records_ = 0;
  std::map<std::string, Standby> standbys_;
  std::uint64_t pulls_ = 0;
};

}  // namespace berth
