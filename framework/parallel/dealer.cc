#include "framework/parallel/dealer.h"

#include <algorithm>
#include <chrono>

#include "framework/model/cache_key.h"
#include "framework/scheduler/lending.h"
#include "framework/scheduler/tallies.h"

namespace berth {
namespace {

constexpr std::size_t kPodsPerDeal = 128;
constexpr std::size_t kRunLength = 16;
constexpr std::size_t kMaxReplicas = 32;
constexpr std::size_t kMaxNumberedLimits = 4096;
constexpr Duration kLongestWait = std::chrono::milliseconds(500);
constexpr Duration kSilence = std::chrono::seconds(1);

}  // namespace

Dealer::Dealer(Scheduler& scheduler) : scheduler_(scheduler), handle_(scheduler.handle()) {
  scheduler.add_observer(this);
}

void Dealer::receive(const Picks& picks, Reply reply) {
  if (workers_.size() >= kMaxReplicas && !workers_.contains(picks.replica)) return reply({});
  Worker& worker = workers_[picks.replica];
  if (worker.waiting) worker.waiting({});
  worker.waiting = std::move(reply);
  worker.heard = handle_.now();
  for (const auto& [uid, node] : picks.node_by_pod) {
    const bool expected = worker.out.contains(uid) && !node.empty();
    const bool accepted = expected && scheduler_.lending().adopt(uid, node);
    if (expected) worker.out.erase(uid);
    if (accepted) adopted_[uid] = picks.replica;
    if (expected && !accepted) ++figures_.conflicts;
    if (!accepted) worker.declined.push_back(uid);
  }
  figures_.returned += worker.out.size();
  for (const std::string& uid : std::exchange(worker.out, {})) scheduler_.lending().take_back(uid);
}

// Pods that constrain each other go to one replica, which sees its own picks. The others are divided in runs.
std::size_t Dealer::partition_of(const Pod& pod) {
  const PodShape& shape = *pod.shape;
  if (std::string limit = scheduler_.tallies().contends_for(pod); !limit.empty()) {
    // Limits go to the replicas in turn. There are usually few of them, and a hash could give them all to one.
    if (limit_numbers_.size() >= kMaxNumberedLimits) limit_numbers_.clear();
    return limit_numbers_.try_emplace(std::move(limit), limit_numbers_.size() + 1).first->second;
  }
  const bool entangled =
      !shape.spread.empty() || !shape.affinity.empty() || !shape.anti_affinity.empty() || !shape.host_ports.empty();
  if (!entangled) return dealt_++ / kRunLength;
  return std::hash<std::string>()(shape.controller.uid.empty() ? CacheKey::of(shape.ns, shape.labels)
                                                               : shape.controller.uid);
}

void Dealer::drop_silent() {
  for (auto each = workers_.begin(); each != workers_.end();) {
    Worker& worker = each->second;
    if (worker.waiting || handle_.now() < worker.heard + kSilence) {
      ++each;
      continue;
    }
    worker.out.insert(worker.queued.begin(), worker.queued.end());
    figures_.returned += worker.out.size();
    for (const std::string& uid : worker.out) scheduler_.lending().take_back(uid);
    each = workers_.erase(each);
  }
}

void Dealer::deal() {
  std::vector<Worker*> partitions = {nullptr};  // The leader's own comes first.
  std::size_t queued = 0;
  for (auto& [name, worker] : workers_) queued += partitions.emplace_back(&worker)->queued.size();
  const std::size_t most = 2 * kPodsPerDeal * partitions.size();
  const std::vector<PodPtr> pods = scheduler_.lending().lend(most - std::min(queued, most));
  for (const PodPtr& pod : pods) {
    // Volumes and nominations need what only the leader has reserved.
    Worker* worker = pod->shape->volumes.empty() && pod->nominated_node.empty()
                         ? partitions[partition_of(*pod) % partitions.size()]
                         : nullptr;
    worker != nullptr ? worker->queued.push_back(pod->uid) : scheduler_.lending().take_back(pod->uid);
  }
  if (!pods.empty()) handle_.at(handle_.now(), [] {});
}

void Dealer::on_refused_by_node(const Pod& pod) {
  const auto adopted = adopted_.extract(pod.uid);
  if (!adopted) return;
  ++figures_.conflicts;
  if (const auto worker = workers_.find(adopted.mapped()); worker != workers_.end())
    worker->second.declined.push_back(pod.uid);
}

void Dealer::on_pause() {
  figures_.accepted += std::exchange(adopted_, {}).size();
  drop_silent();
  scheduler_.lending().set_enabled(!workers_.empty());
  if (workers_.empty()) return;
  deal();
  for (auto& [name, worker] : workers_) {
    if (!worker.waiting ||
        (worker.queued.empty() && worker.declined.empty() && handle_.now() < worker.heard + kLongestWait))
      continue;
    Deal next{{}, std::exchange(worker.declined, {})};
    for (; !worker.queued.empty() && next.pods.size() < kPodsPerDeal; worker.queued.pop_front())
      next.pods.push_back(worker.queued.front());
    worker.out.insert(next.pods.begin(), next.pods.end());
    worker.heard = handle_.now();
    std::exchange(worker.waiting, nullptr)(std::move(next));
  }
  if (!std::exchange(check_is_due_, true))
    handle_.at(handle_.now() + kLongestWait / 2, [this] { check_is_due_ = false; });
}

}  // namespace berth
