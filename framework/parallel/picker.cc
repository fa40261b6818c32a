#include "framework/parallel/picker.h"

#include <chrono>

#include "framework/scheduler/lending.h"

namespace berth {
namespace {

// An accepted pick can still fail to bind, and nobody tells the picker.
constexpr Duration kHoldFor = std::chrono::seconds(30);

}  // namespace

Picks Picker::answer(const Deal& deal) {
  const Time now = scheduler_.handle().now();
  withdraw_until(now - kHoldFor);
  for (const std::string& uid : deal.declined) scheduler_.lending().withdraw(uid);
  Picks picks{replica_};
  for (const std::string& uid : deal.pods) {
    picks.node_by_pod.emplace_back(uid, scheduler_.lending().pick(uid).value_or(""));
    picked_.emplace_back(now, uid);
  }
  return picks;
}

void Picker::withdraw_until(Time made) {
  for (; !picked_.empty() && picked_.front().first <= made; picked_.pop_front())
    scheduler_.lending().withdraw(picked_.front().second);
}

}  // namespace berth
