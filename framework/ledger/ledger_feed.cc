#include "framework/ledger/ledger_feed.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kMaxRecentRecords = 1U << 14U;
constexpr std::size_t kMaxStandbys = 32;
constexpr Duration kForgetAfter = std::chrono::seconds(5);

// A plugin's record may be a thousand times as large as a grant, and counts for as many.
std::size_t weight_of(const LedgerBatch& batch) {
  constexpr std::size_t kBytesOfGrant = 256;
  std::size_t weight = batch.size() + 1;
  for (const auto& [key, value] : batch.records) weight += value.size() / kBytesOfGrant;
  return weight;
}

}  // namespace

void LedgerFeed::publish(const BatchPtr& batch) {
  recent_.push_back(batch);
  recent_records_ += weight_of(*batch);
  for (auto& [name, standby] : standbys_) {
    if (standby.waiting) std::exchange(standby.waiting, nullptr)(after(standby.position));
  }
  for (; recent_records_ > kMaxRecentRecords && recent_.size() > 2; recent_.pop_front())
    recent_records_ -= weight_of(*recent_.front());
}

LedgerBatches LedgerFeed::after(LedgerPosition position) const {
  if (recent_.empty() || position == ledger_.position) return {};
  const auto next =
      std::ranges::find(recent_, LedgerPosition{position.epoch, position.sequence + 1}, &LedgerBatch::position);
  if (next == recent_.end()) return {std::make_shared<const LedgerBatch>(ledger_.snapshot())};
  return {next, recent_.end()};
}

void LedgerFeed::pull(const LedgerPull& request, Reply reply) {
  if (standbys_.size() >= kMaxStandbys && !standbys_.contains(request.replica)) return reply({});
  Standby& standby = standbys_[request.replica];
  if (standby.waiting) standby.waiting({});
  standby = {request.position, ++pulls_};
  if (LedgerBatches batches = after(request.position); !batches.empty()) {
    reply(std::move(batches));
  } else {
    standby.waiting = std::move(reply);
  }
  for (const Duration delay : {kLongestWait, kForgetAfter}) {
    handle_.at(handle_.now() + delay, [this, delay, name = request.replica, pulls = pulls_] {
      const auto found = standbys_.find(name);
      if (found == standbys_.end() || found->second.pulls != pulls) return;
      if (found->second.waiting) std::exchange(found->second.waiting, nullptr)({});
      if (delay == kForgetAfter) standbys_.erase(found);
    });
  }
}

std::uint64_t LedgerFeed::lag() const {
  std::uint64_t most = 0;
  for (const auto& [name, standby] : standbys_) {
    const std::uint64_t reached = standby.position.epoch == ledger_.position.epoch
                                      ? std::min(standby.position.sequence, ledger_.position.sequence)
                                      : 0;
    most = std::max(most, ledger_.position.sequence - reached);
  }
  return most;
}

}  // namespace berth
