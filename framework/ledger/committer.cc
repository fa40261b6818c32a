#include "framework/ledger/committer.h"

#include <chrono>
#include <memory>

namespace berth {
namespace {

constexpr Duration kDiskHungAfter = std::chrono::seconds(2);
constexpr std::uint64_t kMaxQueuedDiskWrites = 256;

}  // namespace

bool Committer::follow(const BatchPtr& batch) {
  const LedgerPosition next{ledger_.position.epoch, ledger_.position.sequence + 1};
  if (is_stopped_ || (!batch->replaces_all && batch->position != next)) return false;
  ledger_.apply(*batch);
  store(batch);
  return true;
}

void Committer::commit(LedgerBatch batch, std::optional<Commitment> commitment, std::function<void()> done) {
  BERTH_CHECK(busy_since_ == kNever);
  const bool begins_term = batch.position.sequence == 1;
  BERTH_CHECK(begins_term || (batch.position == LedgerPosition{ledger_.position.epoch, ledger_.position.sequence + 1}));
  BERTH_CHECK(commitment || batch.grants.empty());
  const auto shared = std::make_shared<const LedgerBatch>(std::move(batch));
  ledger_.apply(*shared);
  if (commitment && has_lease()) commitment->granted_pods = ledger_.granted_pods();
  busy_since_ = handle_.now();
  ports_.publish(shared);
  const auto finish = [this, done = std::move(done)] {
    if (is_stopped_) return;
    busy_since_ = kNever;
    ++commits_;
    done();
  };
  after_disk_ = [this, commitment = std::move(commitment), finish] {
    if (is_stopped_ || !commitment || !has_lease()) return finish();
    committed_ = commitment;
    ports_.commit(*commitment, finish);
  };
  store(shared);
  if (is_disk_hung_ && has_lease() && after_disk_) std::exchange(after_disk_, nullptr)();
}

void Committer::report_if_settled() {
  if (is_stopped_ || busy_since_ != kNever || !ledger_.grants.empty() || !committed_) return;
  if (std::exchange(committed_->no_open_grants, true)) return;
  committed_->granted_pods.emplace();
  ports_.commit(*committed_, nullptr);
}

void Committer::store(const BatchPtr& batch) {
  // The disk must never have a batch without all those before it.
  disk_needs_snapshot_ |= is_disk_hung_ || writes_begun_ - writes_ended_ >= kMaxQueuedDiskWrites;
  if (disk_needs_snapshot_) return;
  handle_.at(handle_.now() + kDiskHungAfter, [this, write = ++writes_begun_] { check_disk(write); });
  ports_.store(batch, [this](const absl::Status& outcome) { stored(outcome); });
}

void Committer::stored(const absl::Status& outcome) {
  BERTH_CHECK(writes_ended_ < writes_begun_);
  if (!outcome.ok() && !std::exchange(is_stopped_, true)) ports_.on_failure(outcome);
  if (++writes_ended_ != writes_begun_ || is_stopped_) return;
  if (std::exchange(is_disk_hung_, false)) ports_.warn("the ledger's disk answers again");
  if (std::exchange(disk_needs_snapshot_, false)) return store(std::make_shared<const LedgerBatch>(ledger_.snapshot()));
  if (after_disk_) std::exchange(after_disk_, nullptr)();
}

void Committer::check_disk(std::uint64_t write) {
  if (write <= writes_ended_ || std::exchange(is_disk_hung_, true)) return;
  ports_.warn(has_lease()
                  ? "the ledger's disk does not answer: going on without it until it does"
                  : "the ledger's disk does not answer: without leader election nothing is bound until it does");
  if (has_lease() && after_disk_) std::exchange(after_disk_, nullptr)();
}

}  // namespace berth
