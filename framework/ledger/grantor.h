#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "framework/ledger/fencer.h"
#include "framework/ledger/ledger_state.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// Keeps the ledger, and lets a Binding go only once its grant is committed. docs/high-availability.md has the protocol.
// It and all callbacks run on the scheduler's thread.
class Grantor final : public Authority, public SchedulerObserver, private PolicyIndex::Listener {
 public:
  struct Ports {
    // Writes in order and syncs. After a failure the disk's contents are unknown.
    std::function<void(const BatchPtr&, std::function<void(absl::Status)>)> store;
    // Records the position in the Lease, and never calls back unless that succeeds. Null without leader election.
    std::function<void(LedgerPosition, std::function<void()>)> commit;
    // See ClusterBackend::catch_up.
    std::function<void(std::function<void()>)> catch_up;
    std::function<void(const BatchPtr&)> publish;
    std::function<void(const absl::Status&)> on_failure;
    std::function<void(const std::vector<std::string>& corrections)> on_taken_over;
  };
  struct Figures {
    std::uint64_t commits = 0;
    std::uint64_t fences = 0;
    std::uint64_t corrections = 0;
    std::size_t open_grants = 0;
    std::size_t unsettled_fences = 0;
  };

  // Joins the scheduler, which must not have seen a change yet.
  Grantor(Scheduler& scheduler, LedgerState stored, Ports ports);

  // As a standby. False if the batch does not follow on from the ledger.
  bool follow(const BatchPtr& batch);
  // `committed` is the Lease's position, if it has one. The view is fresh if nobody has granted since its first lists
  // began. Returns whether the ledger is whole up to `committed`.
  bool take_over(std::optional<LedgerPosition> committed, std::uint64_t epoch, bool view_is_fresh);
  // Nothing is granted after this.
  void stop() { stage_ = Stage::kStopped; }

  [[nodiscard]] const LedgerState& ledger() const { return ledger_; }
  [[nodiscard]] Figures figures() const {
    return {commits_, fencer_.sent(), corrections_, ledger_.grants.size() + waiting_.size(), fencer_.unsettled()};
  }
  [[nodiscard]] bool is_flushed() const { return !committing_ && !has_news(); }

  [[nodiscard]] bool may_schedule() const override { return stage_ == Stage::kGranting; }
  void grant(const PodPtr& pod, const std::string& node, std::function<void(absl::Status)> done) override;
  void binding_failed(const PodPtr& pod) override { fencer_.fence(pod); }
  void after_change(const Change& change) override;
  void on_pause() override;

 private:
  enum class Stage : std::uint8_t { kFollowing, kCatchingUp, kFencing, kGranting, kStopped };
  struct Request {
    PodPtr pod;
    std::string node;
    std::function<void(absl::Status)> done;
  };

  void member_changed(const PolicyBook& book, const Pod& pod) override;
  void books_changed(bool rebuilt) override { recount_ |= rebuilt && may_schedule(); }

  [[nodiscard]] bool has_news() const {
    return !waiting_.empty() || !settled_.empty() || !touched_.empty() || recount_;
  }
  void fence_predecessors(bool whole);
  void begin_term();
  void commit_news();
  void add_members(LedgerBatch& batch);
  void commit(LedgerBatch batch, std::vector<Request> requests);
  void fail(const absl::Status& status);

  Scheduler& scheduler_;
  Handle& handle_;
  PolicyIndex& index_;
  LedgerState ledger_;  // Includes the batch that is being committed.
  Ports ports_;
  Fencer fencer_;
  Stage stage_ = Stage::kFollowing;
  std::uint64_t epoch_ = 0;
  std::vector<Request> waiting_;
  std::set<std::string> settled_;
  std::set<std::pair<std::string, std::string>> touched_;  // Policy and pod UID.
  bool recount_ = false;
  bool committing_ = false;
  Time flush_at_ = kNever;
  std::uint64_t commits_ = 0;
  std::uint64_t corrections_ = 0;
};

}  // namespace berth
