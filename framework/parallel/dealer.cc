#include "framework/parallel/dealer.h"

#include <algorithm>
#include <chrono>

#include "framework/model/cache_key.h"
#include "framework/scheduler/lending.h"
#include "framework/scheduler/tallies.h"

namespace berth {
namespace {

constexpr std::size_t kHandSize = 128;
constexpr std::size_t kRunLength = 16;
constexpr std::size_t kMaxReplicas = 32;
constexpr Duration kLongestWait = std::chrono::milliseconds(500);
constexpr Duration kSilence = std::chrono::seconds(1);

}  // namespace

Dealer::Dealer(Scheduler& scheduler) : scheduler_(scheduler), handle_(scheduler.handle()) {
  scheduler.add_observer(this);
}

void Dealer::receive(const Proposals& proposals, Reply reply) {
  if (hands_.size() >= kMaxReplicas && !hands_.contains(proposals.replica)) return reply({});
  Hand& hand = hands_[proposals.replica];
  if (hand.waiting) hand.waiting({});
  hand.waiting = std::move(reply);
  hand.heard = handle_.now();
  for (const auto& [uid, node] : proposals.node_by_pod) {
    const bool expected = hand.out.contains(uid) && !node.empty();
    const bool accepted = expected && scheduler_.lending().adopt(uid, node);
    if (expected) hand.out.erase(uid);
    if (accepted) adopted_[uid] = proposals.replica;
    if (expected && !accepted) ++figures_.conflicts;
    if (!accepted) hand.declined.push_back(uid);
  }
  figures_.returned += hand.out.size();
  for (const std::string& uid : std::exchange(hand.out, {})) scheduler_.lending().take_back(uid);
}

// Pods that constrain each other go to one replica, which sees its own proposals. The others go round in runs.
std::size_t Dealer::seat_of(const Pod& pod) {
  const PodShape& shape = *pod.shape;
  if (const std::string limit = scheduler_.tallies().contends_for(pod); !limit.empty())
    return std::hash<std::string>()(limit);
  const bool entangled =
      !shape.spread.empty() || !shape.affinity.empty() || !shape.anti_affinity.empty() || !shape.host_ports.empty();
  if (!entangled) return dealt_++ / kRunLength;
  return std::hash<std::string>()(shape.controller.uid.empty() ? CacheKey::of(shape.ns, shape.labels)
                                                               : shape.controller.uid);
}

void Dealer::drop_silent() {
  for (auto each = hands_.begin(); each != hands_.end();) {
    Hand& hand = each->second;
    if (hand.waiting || handle_.now() < hand.heard + kSilence) {
      ++each;
      continue;
    }
    hand.out.insert(hand.queued.begin(), hand.queued.end());
    figures_.returned += hand.out.size();
    for (const std::string& uid : hand.out) scheduler_.lending().take_back(uid);
    each = hands_.erase(each);
  }
}

void Dealer::deal() {
  std::vector<Hand*> seats = {nullptr};  // The leader's own comes first.
  std::size_t queued = 0;
  for (auto& [name, hand] : hands_) queued += seats.emplace_back(&hand)->queued.size();
  const std::size_t most = 2 * kHandSize * seats.size();
  const std::vector<PodPtr> pods = scheduler_.lending().lend(most - std::min(queued, most));
  for (const PodPtr& pod : pods) {
    // Volumes and nominations need what only the leader has reserved.
    Hand* hand =
        pod->shape->volumes.empty() && pod->nominated_node.empty() ? seats[seat_of(*pod) % seats.size()] : nullptr;
    hand != nullptr ? hand->queued.push_back(pod->uid) : scheduler_.lending().take_back(pod->uid);
  }
  if (!pods.empty()) handle_.at(handle_.now(), [] {});
}

void Dealer::on_refused_by_node(const Pod& pod) {
  const auto adopted = adopted_.extract(pod.uid);
  if (!adopted) return;
  ++figures_.conflicts;
  if (const auto hand = hands_.find(adopted.mapped()); hand != hands_.end()) hand->second.declined.push_back(pod.uid);
}

void Dealer::on_pause() {
  figures_.accepted += std::exchange(adopted_, {}).size();
  drop_silent();
  scheduler_.lending().set_enabled(!hands_.empty());
  if (hands_.empty()) return;
  deal();
  for (auto& [name, hand] : hands_) {
    if (!hand.waiting || (hand.queued.empty() && hand.declined.empty() && handle_.now() < hand.heard + kLongestWait))
      continue;
    Deal next{{}, std::exchange(hand.declined, {})};
    for (; !hand.queued.empty() && next.pods.size() < kHandSize; hand.queued.pop_front())
      next.pods.push_back(hand.queued.front());
    hand.out.insert(next.pods.begin(), next.pods.end());
    hand.heard = handle_.now();
    std::exchange(hand.waiting, nullptr)(std::move(next));
  }
  if (!std::exchange(check_is_due_, true))
    handle_.at(handle_.now() + kLongestWait / 2, [this] { check_is_due_ = false; });
}

}  // namespace berth
