#include "framework/ledger/fencer.h"

#include <algorithm>
#include <chrono>
#include <memory>

namespace berth {
namespace {

constexpr std::size_t kMaxFencesUnderWay = 256;
constexpr int kWaysToFence = 2;
constexpr Duration kFirstFenceBackoff = std::chrono::seconds(1);
constexpr int kMaxBackoffDoublings = 5;
constexpr Duration kProbeAfter = std::chrono::seconds(20);

bool is_unanswered(const absl::Status& outcome) {
  return absl::IsDeadlineExceeded(outcome) || absl::IsUnavailable(outcome);
}

}  // namespace

void Fencer::fence(const PodPtr& pod) {
  if (fences_.empty()) unanswered_since_ = kNever;
  give_up(pod->uid);
  fences_.emplace(pod->uid, Fence{pod});
  unsent_.push_back(pod);
}

void Fencer::give_up(const std::string& uid) {
  const auto fence = fences_.extract(uid);
  if (fence && fence.mapped().failures >= kWaysToFence) --stuck_;
}

void Fencer::saw(const Pod& pod, bool deleted) {
  const auto found = fences_.find(pod.uid);
  if (found != fences_.end() && settles(pod, deleted, found->second.pod->resource_version)) give_up(pod.uid);
}

Fencer::Fence* Fencer::find(const Pod& pod) {
  const auto found = fences_.find(pod.uid);
  return found != fences_.end() && found->second.pod.get() == &pod ? &found->second : nullptr;
}

std::vector<PodPtr> Fencer::unsettled_pods() const {
  std::vector<PodPtr> pods;
  pods.reserve(fences_.size());
  for (const auto& [uid, fence] : fences_) pods.push_back(fence.pod);
  return pods;
}

void Fencer::send_some() {
  for (; !unsent_.empty() && under_way_ < kMaxFencesUnderWay; unsent_.pop_front()) {
    const Fence* fence = find(*unsent_.front());
    if (fence == nullptr) continue;
    ++under_way_;
    const std::string nonce = std::to_string(epoch_) + "-" + std::to_string(++sent_);
    handle_.outbox().send(FencePod{fence->pod, nonce, fence->failures % kWaysToFence == 1},
                          [this, pod = fence->pod](const absl::Status& outcome) { answered(pod, outcome); });
  }
}

// A webhook may hang on one pod alone. A fence for a pod that does not exist reaches no webhook and changes nothing.
void Fencer::probe(const Pod& like) {
  if (std::exchange(is_probing_, true)) return;
  const auto absent = std::make_shared<Pod>(like);
  absent->name = absent->uid = "berth-connection-check";
  handle_.outbox().send(FencePod{absent, "probe"}, [this](const absl::Status& outcome) {
    is_probing_ = false;
    if (!is_unanswered(outcome)) note_answer();
  });
}

void Fencer::answered(const PodPtr& pod, const absl::Status& outcome) {
  BERTH_CHECK(under_way_ > 0);
  --under_way_;
  unanswered_since_ = is_unanswered(outcome) ? std::min(unanswered_since_, handle_.now()) : kNever;
  if (unanswered_since_ <= handle_.now() - kProbeAfter) probe(*pod);
  Fence* fence = find(*pod);
  if (fence == nullptr) return;
  // Only the view proves that the pod has moved on. An admission webhook can answer 409 or undo a change that
  // succeeded, and a 404 may be the namespace's. So whatever the answer, the fence has failed if the pod stays as it
  // is.
  const int doublings = std::min(fence->failures / kWaysToFence, kMaxBackoffDoublings);
  const bool tries_other_way = !outcome.ok() && !is_worth_repeating(outcome) && fence->failures % kWaysToFence == 0;
  const Duration delay = tries_other_way ? Duration() : kFirstFenceBackoff * (outcome.ok() ? 30 : 1 << doublings);
  handle_.at(handle_.now() + delay, [this, pod, outcome] {
    Fence* failed = find(*pod);
    if (failed == nullptr) return;
    unsent_.push_back(pod);
    if (++failed->failures != kWaysToFence) return;
    ++stuck_;
    BERTH_CHECK(stuck_ <= fences_.size());
    warn_("cannot fence pod " + pod->key() + ", so the room that it may have been granted stays reserved: " +
          (outcome.ok() ? "the write changed nothing" : std::string(outcome.message())));
  });
}

}  // namespace berth
