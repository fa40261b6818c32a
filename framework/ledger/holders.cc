#include "framework/ledger/holders.h"

#include <tuple>
#include <utility>

#include "framework/scheduler/tallies.h"

namespace berth {

std::optional<Holder> find_holder(Scheduler& scheduler, const std::string& uid) {
  const Cluster::Placement* placed = scheduler.handle().cluster().find_placed(uid);
  if (placed == nullptr || placed->pod->node_name.empty()) return std::nullopt;
  Holds holds = scheduler.tallies().holds_of(uid);
  if (holds.empty()) return std::nullopt;
  return Holder{uid, placed->pod->key(), std::move(holds)};
}

std::map<std::string, Holder> count_holders(Scheduler& scheduler) {
  Tallies& tallies = scheduler.tallies();
  tallies.keep_all();
  std::ignore = tallies.take_changes();
  std::map<std::string, Holder> holders;
  for (const std::string& uid : tallies.holders()) {
    if (std::optional<Holder> holder = find_holder(scheduler, uid)) holders.emplace(uid, std::move(*holder));
  }
  return holders;
}

void add_changed_holders(Scheduler& scheduler, const LedgerState& ledger, LedgerBatch& batch) {
  Tallies::Changes changes = scheduler.tallies().take_changes();
  if (changes.all) {
    for (const auto& [uid, holder] : ledger.holders) changes.uids.insert(uid);
    for (std::string& uid : scheduler.tallies().holders()) changes.uids.insert(std::move(uid));
  }
  for (const std::string& uid : changes.uids) {
    std::optional<Holder> now = find_holder(scheduler, uid);
    const auto before = ledger.holders.find(uid);
    if (now && (before == ledger.holders.end() || before->second != *now)) batch.holders.push_back(std::move(*now));
    if (!now && before != ledger.holders.end()) batch.departed.push_back(uid);
  }
}

}  // namespace berth
