#include "framework/ledger/elector.h"

#include <absl/status/statusor.h>

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

namespace berth {
namespace {

// Expiry counts from when a renewal is seen, so seeing it late delays a takeover by as much.
constexpr Duration kLongestPoll = std::chrono::milliseconds(500);
constexpr Duration kRetryAfter = std::chrono::milliseconds(100);
constexpr Duration kTryMarkerEvery = std::chrono::seconds(30);
constexpr Duration kVacantDuration = std::chrono::seconds(1);  // The least that the API server accepts.

}  // namespace

Elector::Elector(Timers& timers, LeaseApi& api, LeaderElectionConfig config, std::string identity,
                 std::string peer_address, Hooks hooks)
    : timers_(timers),
      api_(api),
      config_(std::move(config)),
      identity_(std::move(identity)),
      peer_address_(std::move(peer_address)),
      hooks_(std::move(hooks)) {}

void Elector::later(Duration delay, void (Elector::*step)()) {
  timers_.at(timers_.now() + delay, [this, step, timer = ++timer_] {
    if (timer == timer_ && stage_ != Stage::kEnded) (this->*step)();
  });
}

void Elector::look(std::function<void()> done) {
  const auto note = [this, done = std::move(done)](const absl::StatusOr<Lease>& lease) {
    if (lease.ok() && lease->holder.empty()) vacant_at_look_ = *lease;
    done();
  };
  api_.get([this, note](const absl::StatusOr<Lease>& lease) {
    // A missing Lease is created vacant. If it were still missing later, a leader could have come and gone unseen.
    absl::IsNotFound(lease.status()) ? api_.put({.duration = kVacantDuration}, note) : note(lease);
  });
}

void Elector::poll() {
  api_.get([this](const absl::StatusOr<Lease>& lease) {
    if (stage_ != Stage::kFollowing) return;
    // Only the first poll compares the Lease with what look() saw. Whatever foils that poll may be a restore of etcd,
    // which can bring the Lease back to the very same version.
    const std::optional<Lease> looked = std::exchange(vacant_at_look_, std::nullopt);
    if (lease.ok())
      return observe(*lease,
                     looked && looked->uid == lease->uid && looked->resource_version == lease->resource_version);
    if (absl::IsNotFound(lease.status())) return acquire({}, false);
    later(config_.retry_period, &Elector::poll);
  });
}

void Elector::observe(const Lease& lease, bool idle_since_look) {
  if (lease.uid != lease_.uid || lease.holder != lease_.holder || lease.renewed != lease_.renewed)
    changed_at_ = timers_.now();
  lease_ = lease;
  const Duration left = changed_at_ + lease.duration - timers_.now();
  // The Lease names this replica already if an earlier write took it and the answer was lost.
  if (lease.holder.empty() || lease.holder == identity_ || left <= Duration()) return acquire(lease, idle_since_look);
  hooks_.on_observed(lease);
  later(std::min({config_.retry_period, kLongestPoll, left}), &Elector::poll);
}

void Elector::acquire(Lease lease, bool idle_since_look) {
  if (!hooks_.may_acquire()) return later(config_.retry_period, &Elector::poll);
  const bool was_ever_held = !lease.holder.empty() || lease.acquired != Time();
  lease.transitions += was_ever_held && lease.holder != identity_ ? 1 : 0;
  lease.holder = identity_;
  lease.peer_address = peer_address_;
  lease.duration = config_.lease_duration;
  lease.acquired = lease.renewed = timers_.now();
  api_.put(lease, [this, idle_since_look, began = timers_.now()](const absl::StatusOr<Lease>& stored) {
    if (stage_ != Stage::kFollowing) return;
    if (!stored.ok()) return later(std::min(config_.retry_period, kLongestPoll), &Elector::poll);
    changed_at_ = began;
    lead(*stored, idle_since_look);
  });
}

void Elector::lead(const Lease& lease, bool idle_since_look) {
  stage_ = Stage::kLeading;
  lease_ = lease;
  later(config_.retry_period, &Elector::renew);
  watch_deadline();
  hooks_.on_renewed(changed_at_ + config_.renew_deadline);
  // A leader that lists its granted pods has seen to the marker. It is made again only in case it was deleted.
  if (!lease.committed || !lease.committed->granted_pods) return create_marker(lease, idle_since_look);
  keep_creating_marker();
  hooks_.on_acquired(lease, idle_since_look);
}

// Nothing is granted until the marker exists or is refused, so whoever makes it knows that nothing has been.
void Elector::create_marker(Lease lease, bool idle_since_look) {
  api_.create_marker([this, lease = std::move(lease), idle_since_look](const absl::Status& outcome) mutable {
    if (!leads()) return;
    lease.made_marker = outcome.ok();
    const bool is_refused = absl::IsPermissionDenied(outcome) || absl::IsInvalidArgument(outcome);
    if (is_refused) keep_creating_marker();
    if (outcome.ok() || absl::IsAborted(outcome) || is_refused) return hooks_.on_acquired(lease, idle_since_look);
    timers_.at(timers_.now() + kLongestPoll, [this, lease, idle_since_look] {
      if (leads()) create_marker(lease, idle_since_look);
    });
  });
}

// A refusal may pass, as when a token had expired, and a later replica must not then think that it is the first.
void Elector::keep_creating_marker() {
  if (!leads()) return;
  api_.create_marker([this](const absl::Status& outcome) {
    if (!outcome.ok() && !absl::IsAborted(outcome))
      timers_.at(timers_.now() + kTryMarkerEvery, [this] { keep_creating_marker(); });
  });
}

void Elector::watch_deadline() {
  timers_.at(changed_at_ + config_.renew_deadline, [this] {
    if (!leads()) return;
    if (timers_.now() < changed_at_ + config_.renew_deadline) return watch_deadline();
    end(absl::DeadlineExceededError("the Lease was not renewed within the renew deadline"));
  });
}

void Elector::commit(const Commitment& commitment, std::function<void()> done) {
  commitment_ = commitment;
  on_committed_ = std::move(done);
  if (leads() && !busy_ && on_committed_) renew();
}

void Elector::give_up(const absl::Status& why) {
  if (leads() && !on_released_) release([this, why] { hooks_.on_lost(why); });
}

void Elector::release(std::function<void()> done) {
  on_released_ = std::move(done);
  if (!leads()) return end(absl::OkStatus());
  if (!busy_) renew();
}

void Elector::renew() {
  ++timer_;
  busy_ = true;
  Lease next = lease_;
  next.renewed = timers_.now();
  if (commitment_) next.committed = commitment_;
  if (on_released_) std::tie(next.holder, next.peer_address, next.duration) = std::tuple("", "", kVacantDuration);
  api_.put(next, [this, began = timers_.now()](const absl::StatusOr<Lease>& stored) {
    if (!leads()) return;
    if (!stored.ok()) return later(kRetryAfter, &Elector::reread);
    if (stored->holder.empty()) return end(absl::OkStatus());
    lease_ = *stored;
    changed_at_ = began;
    busy_ = false;
    later(config_.retry_period, &Elector::renew);
    hooks_.on_renewed(changed_at_ + config_.renew_deadline);
    if (on_committed_ && lease_.committed && lease_.committed->position == commitment_->position)
      std::exchange(on_committed_, nullptr)();
    if (!busy_ && (on_committed_ || on_released_)) renew();
  });
}

void Elector::reread() {
  api_.get([this](const absl::StatusOr<Lease>& lease) {
    if (!leads()) return;
    if (absl::IsNotFound(lease.status()) || (lease.ok() && lease->uid != lease_.uid))
      return end(absl::AbortedError("the Lease was deleted"));
    if (lease.ok() && lease->holder != identity_)
      return end(absl::AbortedError("the Lease is now held by \"" + lease->holder + "\""));
    if (lease.ok() && lease->renewed < lease_.renewed)
      return end(absl::AbortedError("the Lease has gone back to an earlier state, as after a restore of etcd"));
    if (lease.ok()) lease_ = *lease;
    renew();
  });
}

void Elector::end(const absl::Status& why) {
  stage_ = Stage::kEnded;
  on_released_ ? on_released_() : hooks_.on_lost(why);
}

}  // namespace berth
