#include "plugins/queues/backlog.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "plugins/queues/claim.h"

namespace berth::queues {
namespace {

// Perhaps no new node can take the pod, so others get their turn. Cluster Autoscaler waits as long for a node.
constexpr Duration kTurnLasts = std::chrono::minutes(15);

}  // namespace

std::string Backlog::describe_hiding(const Tree::Queue& queue) {
  return "No node is asked for, since the pods ahead would use up the limit of queue " + queue.name + '.';
}

bool Backlog::hides(const Books& books, const Pod& pod, QueueId leaf) {
  if (books.asks_beyond_limit(leaf)) return waiters_.try_emplace(pod.uid, Waiter{true}).first->second.is_hidden;
  if (!waiters_.empty()) waiters_.erase(pod.uid);
  return false;
}

std::vector<PodPtr> Backlog::review(Handle& handle, const Books& books, const HeldQuota& held) {
  due_ = kNever;
  if (waiters_.empty() && !books.some_ask_beyond_limit()) return {};
  struct Place {
    PodPtr pod;
    QueueId leaf = kOutside;
    Waiter waiter;
  };
  Cluster& cluster = handle.cluster();
  const auto known = std::exchange(waiters_, {});
  std::vector<PodPtr> changed;
  std::vector<Place> line;
  for (PodPtr& pod : handle.pending_pods()) {
    const auto found = known.find(pod->uid);
    Waiter waiter = found != known.end() ? found->second : Waiter();
    if (waiter.turn_ends <= handle.now()) waiter.last_turn = std::exchange(waiter.turn_ends, kNever);
    if (const QueueId leaf = books.leaf_of_waiting(pod->uid); books.asks_beyond_limit(leaf)) {
      line.push_back({std::move(pod), leaf, waiter});
    } else if (waiter.is_hidden) {
      changed.push_back(std::move(pod));
    }
  }
  std::ranges::stable_sort(line, {}, [](const Place& each) {
    return std::tuple(each.waiter.last_turn, -std::int64_t{each.pod->priority()}, each.pod->created);
  });

  Usage usage = books.usage().supposing();
  absl::flat_hash_map<const gangs::Gang*, bool> is_gang_hidden;
  for (const auto& [leaf, hold] : held.holds()) usage.add(leaf, hold.charge, {0, 1});
  const auto is_beyond_limit = [&](const Pod& pod, QueueId leaf, const gangs::Gang* gang) {
    const auto hold = held.holds().find(leaf);
    const bool is_counted = cluster.find_placed(pod.uid) != nullptr || cluster.find_nominee(pod.uid) != nullptr ||
                            (gang != nullptr && hold != held.holds().end() && hold->second.gang_key == gang->key);
    if (is_counted) return false;
    const Charge charge = need_of(cluster, books, pod).least;
    const std::optional<Wall> wall = usage.wall_before(leaf, charge, false);
    if (wall && wall->cause == Wall::Cause::kLimit) return true;
    usage.add(leaf, charge, {0, 1});
    return false;
  };
  auto& gangs = cluster.index<gangs::GangIndex>();
  waiters_.reserve(line.size());
  for (auto& [pod, leaf, waiter] : line) {
    const gangs::Gang* gang = gangs.find(*pod);
    bool is_hidden = false;
    if (gang != nullptr && gang->is_placed_together()) {
      const auto [answer, is_new] = is_gang_hidden.try_emplace(gang);
      if (is_new) answer->second = is_beyond_limit(*pod, leaf, gang);
      is_hidden = answer->second;
    } else {
      is_hidden = is_beyond_limit(*pod, leaf, nullptr);
    }
    waiter.turn_ends = is_hidden ? kNever : std::min(waiter.turn_ends, handle.now() + kTurnLasts);
    due_ = std::min(due_, waiter.turn_ends);
    if (std::exchange(waiter.is_hidden, is_hidden) != is_hidden) changed.push_back(pod);
    waiters_[pod->uid] = waiter;
  }
  return changed;
}

}  // namespace berth::queues
