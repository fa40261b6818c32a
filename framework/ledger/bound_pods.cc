#include "framework/ledger/bound_pods.h"

#include <tuple>
#include <utility>

#include "framework/scheduler/tallies.h"

namespace berth {

std::optional<BoundPod> find_bound_pod(Scheduler& scheduler, const std::string& uid) {
  const Cluster::Placement* placed = scheduler.handle().cluster().find_placed(uid);
  if (placed == nullptr || placed->pod->node_name.empty()) return std::nullopt;
  Holds holds = scheduler.tallies().holds_of(uid);
  if (holds.empty()) return std::nullopt;
  return BoundPod{uid, placed->pod->key(), std::move(holds)};
}

void strand_pods_without_node(Scheduler& scheduler, const LedgerState& ledger) {
  const Cluster& cluster = scheduler.handle().cluster();
  for (const NodeInfo& slot : cluster.slots()) {
    if (slot.node) continue;
    for (const Pod* pod : slot.pods) {
      if (pod->node_name.empty()) continue;
      std::optional<Holds> recorded;
      if (const auto bound = ledger.bound_pods.find(pod->uid); bound != ledger.bound_pods.end()) {
        recorded = bound->second.holds;
      } else if (const auto grant = ledger.grants.find(pod->uid);
                 grant != ledger.grants.end() && grant->second.node == pod->node_name) {
        recorded = grant->second.holds;
      }
      scheduler.tallies().strand(cluster.find_placed(pod->uid)->pod, std::move(recorded));
    }
  }
}

std::map<std::string, BoundPod> count_bound_pods(Scheduler& scheduler) {
  Tallies& tallies = scheduler.tallies();
  tallies.keep_all();
  std::ignore = tallies.take_changes();
  std::map<std::string, BoundPod> bound_pods;
  for (const std::string& uid : tallies.pods_with_holds()) {
    if (std::optional<BoundPod> bound_pod = find_bound_pod(scheduler, uid))
      bound_pods.emplace(uid, std::move(*bound_pod));
  }
  return bound_pods;
}

void add_changed_bound_pods(Scheduler& scheduler, const LedgerState& ledger, LedgerBatch& batch) {
  Tallies::Changes changes = scheduler.tallies().take_changes();
  // The tallies do not hear of a Binding that lands on a deleted node.
  changes.uids.insert(batch.settled.begin(), batch.settled.end());
  if (changes.all) {
    for (const auto& [uid, bound_pod] : ledger.bound_pods) changes.uids.insert(uid);
    for (std::string& uid : scheduler.tallies().pods_with_holds()) changes.uids.insert(std::move(uid));
  }
  for (const std::string& uid : changes.uids) {
    std::optional<BoundPod> now = find_bound_pod(scheduler, uid);
    const auto before = ledger.bound_pods.find(uid);
    if (now && (before == ledger.bound_pods.end() || before->second != *now))
      batch.bound_pods.push_back(std::move(*now));
    if (!now && before != ledger.bound_pods.end()) batch.departed.push_back(uid);
  }
}

}  // namespace berth
