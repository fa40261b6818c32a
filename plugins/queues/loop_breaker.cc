#include "plugins/queues/loop_breaker.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth::queues {
namespace {

constexpr std::size_t kMostLossesKept = 32;
constexpr Duration kLossesCountFor = std::chrono::hours(2);  // Beyond the minimum runtime.
constexpr Duration kFirstCeilingStandsFor = std::chrono::seconds(30);
constexpr int kMostCeilingDoublings = 7;

// What the victim's leaf has of each thing in which it is above its share or, with none, above its guarantee.
Charge excessive_usage(const Books& books, const Books::Placed& victim) {
  Charge above_share;
  Charge above_guarantee;
  for (const auto& [dimension, amount] : victim.charge) {
    const std::int64_t has = books.usage().at(victim.leaf, dimension).staying;
    const Share& share = books.shares().at(victim.leaf, dimension);
    if (!exceeds(has, share.guaranteed)) continue;
    if (exceeds(has, share.fair)) above_share.emplace_back(dimension, has);
    if (books.tree().dimensions()[dimension].is_guaranteed) above_guarantee.emplace_back(dimension, has);
  }
  return above_share.empty() ? above_guarantee : above_share;
}

}  // namespace

void LoopBreaker::drop_proposals() {
  if (!proposed_.empty()) proposed_.clear();
}

bool LoopBreaker::was_in_vain(const Loss& loss) const {
  const Cluster& cluster = handle_.cluster();
  if (const auto known = is_evicted_.find(loss.claimant_uid); known != is_evicted_.end() && known->second) return true;
  return cluster.find_placed(loss.victim_uid) == nullptr && handle_.find_pending(loss.claimant_uid) &&
         cluster.find_placed(loss.claimant_uid) == nullptr;
}

void LoopBreaker::forget_losses(History& history, std::size_t kept) {
  for (; history.losses.size() > kept; history.losses.pop_front())
    is_evicted_.erase(history.losses.front().claimant_uid);
}

void LoopBreaker::eviction_begins(Books& books, const Pod& victim) {
  if (const auto claimant = is_evicted_.find(victim.uid); claimant != is_evicted_.end()) claimant->second = true;
  auto proposal = proposed_.extract(victim.uid);
  const Books::Placed* placed = books.find_placed(victim.uid);
  if (!proposal || placed == nullptr || placed->is_leaving) return;
  const Time now = handle_.now();
  History& history = histories_[placed->leaf];
  if (now > history.time + kLossesCountFor + books.tree()[placed->leaf].min_runtime) {
    forget_losses(history, 0);
    history = {};
  }
  Charge excessive = excessive_usage(books, *placed);
  const bool has_returned = std::ranges::any_of(
      excessive, [&](const auto& each) { return each.second >= amount_in(history.excessive, each.first); });
  if (has_returned && std::ranges::any_of(history.losses, [&](const Loss& each) { return was_in_vain(each); })) {
    for (const auto& [dimension, amount] : excessive) books.lower_ceiling(placed->leaf, dimension, amount - 1);
    ceilings_[placed->leaf] = {now +
                               kFirstCeilingStandsFor * (1 << std::min(history.ceilings++, kMostCeilingDoublings))};
  }
  history.excessive = std::move(excessive);
  history.time = now;
  forget_losses(history, kMostLossesKept - 1);
  is_evicted_.try_emplace(proposal.mapped());
  history.losses.push_back({victim.uid, std::move(proposal.mapped())});
}

void LoopBreaker::note_outside_change() {
  for (auto& [leaf, ceiling] : ceilings_) {
    if (!std::exchange(ceiling.has_seen_change, true)) handle_.at(ceiling.stands_until, [] {});
  }
}

std::set<QueueId> LoopBreaker::lift_ceilings(Books& books) {
  std::set<QueueId> lifted;
  std::erase_if(ceilings_, [&](const auto& each) {
    if (!each.second.has_seen_change || handle_.now() < each.second.stands_until) return false;
    books.lift_ceilings(each.first);
    lifted.insert(each.first);
    return true;
  });
  return lifted;
}

}  // namespace berth::queues
