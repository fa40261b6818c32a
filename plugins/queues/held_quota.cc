#include "plugins/queues/held_quota.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "plugins/gangs/pod_ends.h"
#include "plugins/queues/claim.h"

namespace berth::queues {
namespace {

constexpr int kMostPatienceDoublings = 2;
constexpr int kMostPauseDoublings = 6;

// Only the leaf's own limit counts. What it left idle of a parent's, its siblings would take.
bool passes_limit(const Books& books, const Usage& usage, QueueId leaf, const Charge& charge) {
  return std::ranges::any_of(charge, [&](const auto& each) {
    return usage.at(leaf, each.first).staying + each.second > books.tree()[leaf].limit[each.first];
  });
}

Usage usage_that_lasts(const Books& books, QueueId leaf) {
  Usage usage = books.usage().supposing();
  for (const Pod* pod : books.staying_in(leaf)) {
    if (gangs::will_end(*pod)) usage.add(leaf, books.find_placed(pod->uid)->charge, {0, -1});
  }
  return usage;
}

}  // namespace

const HeldQuota::Hold* HeldQuota::in_the_way_of(const Books& books, const Pod& pod, QueueId leaf,
                                                const Charge& charge) const {
  const auto found = holds_.find(leaf);
  if (found == holds_.end() || pod.priority() > found->second.priority || belongs_to_its_node(pod)) return nullptr;
  // Evictions must not have been in vain, and a gang that is half bound goes before everything.
  const gangs::Gang* gang = gangs_.find(pod);
  if (cluster_.find_nominee(pod.uid) != nullptr ||
      (gang != nullptr && (gang->key == found->second.gang_key || gang->wait.has_preempted || gang->is_half_bound())))
    return nullptr;
  Usage usage = books.usage().supposing();
  usage.add(leaf, found->second.charge, {0, 1});
  return passes_limit(books, usage, leaf, charge) ? &found->second : nullptr;
}

// The hold lasts while the gang goes on to wait for nodes, or the small pods would take the limit again meanwhile.
std::optional<HeldQuota::Hold> HeldQuota::hold_for(const Books& books, const gangs::Gang& gang, QueueId leaf,
                                                   Wait& wait, std::optional<Usage>& lasting, Time now) {
  const Time progress_before = std::exchange(wait.progress_at, kNever);
  const bool had_hold = progress_before != kNever;
  if (now < wait.may_hold_at) {
    due_ = std::min(due_, wait.may_hold_at);
    return std::nullopt;
  }
  const Pod& pod = *std::ranges::min(gang.pending | std::views::values, {}, &Pod::name);
  if (books.leaf_of_waiting(pod.uid) != leaf || cluster_.find_placed(pod.uid) != nullptr || gang.wait.has_preempted)
    return std::nullopt;
  const Charge charge = need_of(cluster_, books, pod).least;
  if (!had_hold && !passes_limit(books, books.usage(), leaf, charge)) return std::nullopt;
  if (!lasting) lasting = usage_that_lasts(books, leaf);
  if (passes_limit(books, *lasting, leaf, charge)) return std::nullopt;

  // Time counts against the gang only while some of the limit stands idle, and no room on nodes is held for it.
  Charge least = charge;
  for (auto& [dimension, amount] : least) amount = 1;
  const std::size_t pods = books.staying_in(leaf).size();
  const bool gains = !had_hold || pods < wait.fewest_pods || passes_limit(books, books.usage(), leaf, least) ||
                     (gang.keeping && gang.keeping->is_held);
  wait.fewest_pods = had_hold ? std::min(wait.fewest_pods, pods) : pods;
  const Time progress_at = gains ? now : progress_before;
  const Time ends =
      progress_at + gang.settings->hold_room_for * (1 << std::min(wait.holds_given_up, kMostPatienceDoublings));
  if (now >= ends) {
    wait.may_hold_at =
        now + gang.settings->hold_room_after * (1 << std::min(wait.holds_given_up++, kMostPauseDoublings));
    due_ = std::min(due_, wait.may_hold_at);
    return std::nullopt;
  }
  wait.progress_at = progress_at;
  due_ = std::min(due_, ends);
  return Hold{gang.key, gang.title, gang.priority, charge};
}

std::set<QueueId> HeldQuota::review(const Books& books, Time now) {
  due_ = kNever;
  std::map<QueueId, Hold> before = std::exchange(holds_, {});
  std::map<std::string, Wait> waits = std::exchange(waits_, {});
  std::map<QueueId, std::optional<Usage>> lasting;
  for (const auto& [place, gang] : gangs_.line.gangs()) {
    if (gang->pending.empty() || gang->settings->hold_room_for == Duration()) continue;
    const QueueId leaf = books.leaf_of_waiting(gang->pending.begin()->first);
    if (!books.asks_beyond_limit(leaf) || !books.tree()[leaf].obstacle.empty()) continue;
    const auto known = waits.find(gang->key);
    Wait& wait = waits_[gang->key] = known != waits.end() ? known->second : Wait();
    if (known == waits.end()) {
      const Time complete_since = std::ranges::max(gang->pending | std::views::values, {}, &Pod::created)->created;
      wait.may_hold_at = std::min(now, complete_since) + gang->settings->hold_room_after;
    }
    if (holds_.contains(leaf)) {
      wait.progress_at = kNever;
    } else if (std::optional<Hold> hold = hold_for(books, *gang, leaf, wait, lasting[leaf], now)) {
      holds_[leaf] = std::move(*hold);
    }
  }
  std::set<QueueId> freed;
  for (const auto& [leaf, hold] : before) {
    if (const auto after = holds_.find(leaf); after == holds_.end() || after->second != hold) freed.insert(leaf);
  }
  return freed;
}

}  // namespace berth::queues
