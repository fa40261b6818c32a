#include "framework/ledger/fencer.h"

#include <absl/status/status.h>

#include <chrono>

namespace berth {
namespace {

constexpr std::size_t kMaxUnderWay = 256;
constexpr Duration kResendFenceAfter = std::chrono::seconds(1);

}  // namespace

void Fencer::fence(const PodPtr& pod) {
  pods_[pod->uid] = pod;
  unsent_.push_back(pod->uid);
}

void Fencer::saw(const Pod& pod, bool deleted) {
  const auto found = pods_.find(pod.uid);
  if (found != pods_.end() && settles(pod, deleted, found->second->resource_version)) pods_.erase(found);
}

void Fencer::send_some() {
  for (; !unsent_.empty() && under_way_ < kMaxUnderWay; unsent_.pop_front()) {
    const auto found = pods_.find(unsent_.front());
    if (found == pods_.end()) continue;
    ++under_way_;
    handle_.outbox().send(FencePod{found->second, std::to_string(epoch_) + "-" + std::to_string(++sent_)},
                          [this, uid = found->first](const absl::Status& outcome) {
                            --under_way_;
                            // After any of these the pod has moved on, and the view will show it.
                            if (outcome.ok() || absl::IsAborted(outcome) || absl::IsNotFound(outcome)) return;
                            handle_.at(handle_.now() + kResendFenceAfter, [this, uid] { unsent_.push_back(uid); });
                          });
  }
}

}  // namespace berth
