#include "actors/lease_actor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "actors/task_actor.h"
#include "framework/ledger/watchdog.h"
#include "kube/client/lease_client.h"

namespace berth {

class LeaseActor::Parts final : public Timers {
 public:
  Parts(Runtime& runtime, ApiClient& api, Options options, Elector::Hooks hooks)
      : to_coordinator(std::move(options.post_to_coordinator)),
        actor_(runtime),
        wall_minus_steady_(options.now.time_since_epoch() - std::chrono::steady_clock::now().time_since_epoch()),
        client_(api, options.election, actor_.poster()),
        watchdog_(*this, asker(std::move(options.check_health)),
                  [this](const absl::Status& why) { elector_.give_up(why); }),
        elector_(*this, client_, options.election, options.identity, options.peer_address,
                 forwarded(std::move(hooks))) {}
  ~Parts() override { actor_.stop(); }

  [[nodiscard]] Time now() const override {
    return Time(std::chrono::steady_clock::now().time_since_epoch() + wall_minus_steady_);
  }
  void at(Time when, std::function<void()> task) override {
    actor_.post_after(std::max(when - now(), Duration()), std::move(task));
  }

  // Runs `task` on the actor's thread.
  void tell(std::function<void(Elector&, Watchdog&)> task) {
    actor_.post([this, task = std::move(task)] { task(elector_, watchdog_); });
  }

  const std::function<void(std::function<void()>)> to_coordinator;

 private:
  std::function<void(std::function<void(absl::Status)>)> asker(std::function<absl::Status()> check) {
    return [this, check = std::move(check)](const std::function<void(absl::Status)>& answer) {
      to_coordinator([check, answer, post = actor_.poster()] { post([answer, health = check()] { answer(health); }); });
    };
  }

  template <class... Args>
  std::function<void(Args...)> on_coordinator(std::function<void(Args...)> hook) {
    return [this, hook = std::move(hook)](Args... args) { to_coordinator([=] { hook(args...); }); };
  }

  Elector::Hooks forwarded(Elector::Hooks hooks) {
    // News for a coordinator that is stuck would only pile up.
    const auto on_observed = [this, hook = on_coordinator(std::move(hooks.on_observed))](const Lease& lease) {
      if (!watchdog_.is_stuck()) hook(lease);
    };
    return {on_observed, on_coordinator(std::move(hooks.on_acquired)), on_coordinator(std::move(hooks.on_renewed)),
            std::move(hooks.on_lost), [this] { return !watchdog_.is_stuck(); }};
  }

  TaskActor actor_;  // Runs the calls, the API server's answers and the timers.
  Duration wall_minus_steady_;
  LeaseClient client_;
  Watchdog watchdog_;
  Elector elector_;
};

LeaseActor::LeaseActor(Runtime& runtime, ApiClient& api, Options options, Elector::Hooks hooks)
    : parts_(std::make_unique<Parts>(runtime, api, std::move(options), std::move(hooks))) {}

LeaseActor::~LeaseActor() = default;

void LeaseActor::look(std::function<void()> done) {
  parts_->tell([done = std::move(done)](Elector& elector, Watchdog& /*watchdog*/) { elector.look(done); });
}

void LeaseActor::start() {
  parts_->tell([](Elector& elector, Watchdog& watchdog) {
    watchdog.start();
    elector.start();
  });
}

void LeaseActor::commit(const Commitment& commitment, std::function<void()> done) {
  if (done) done = [post = parts_->to_coordinator, task = done] { post(task); };
  parts_->tell([commitment, done](Elector& elector, Watchdog& /*watchdog*/) { elector.commit(commitment, done); });
}

void LeaseActor::release(std::function<void()> done) {
  parts_->tell([done = std::move(done)](Elector& elector, Watchdog& /*watchdog*/) { elector.release(done); });
}

}  // namespace berth
