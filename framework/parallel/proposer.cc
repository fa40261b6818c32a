#include "framework/parallel/proposer.h"

#include <chrono>

#include "framework/scheduler/lending.h"

namespace berth {
namespace {

// An accepted proposal can still fail to bind, and nobody tells the proposer.
constexpr Duration kHoldFor = std::chrono::seconds(30);

}  // namespace

Proposals Proposer::answer(const Deal& deal) {
  const Time now = scheduler_.handle().now();
  withdraw_until(now - kHoldFor);
  for (const std::string& uid : deal.declined) scheduler_.lending().withdraw(uid);
  Proposals proposals{replica_};
  for (const std::string& uid : deal.pods) {
    proposals.node_by_pod.emplace_back(uid, scheduler_.lending().propose(uid).value_or(""));
    held_.emplace_back(now, uid);
  }
  return proposals;
}

void Proposer::withdraw_until(Time made) {
  for (; !held_.empty() && held_.front().first <= made; held_.pop_front())
    scheduler_.lending().withdraw(held_.front().second);
}

}  // namespace berth
