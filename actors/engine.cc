#include "actors/engine.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <semaphore>
#include <utility>

#include "actors/box.h"

namespace berth {
namespace {

// Batches of changes that may wait in the coordinator's mailbox.
constexpr std::ptrdiff_t kChangeCredits = 8;

using synced_atom = caf::atom_constant<caf::atom("synced")>;
using turn_atom = caf::atom_constant<caf::atom("turn")>;
using alarm_atom = caf::atom_constant<caf::atom("alarm")>;
using Changes = Box<std::vector<Change>>;
using Results = Box<std::vector<WriteResult>>;
using Writes = Box<std::vector<WriteRequest>>;

// No message has a reply. Each is followed by a turn, which goes to the back of the mailbox so that changes are
// batched.
using CoordinatorActor =
    caf::typed_actor<caf::reacts_to<Changes>, caf::reacts_to<synced_atom>, caf::reacts_to<Results>,
                     caf::reacts_to<Box<Engine::Task>>, caf::reacts_to<turn_atom>, caf::reacts_to<alarm_atom>>;
// Hands writes to the backend, so that building requests takes no time from cycles. The scheduler bounds their number.
using BinderActor = caf::typed_actor<caf::reacts_to<Writes>>;

BinderActor::behavior_type binder(BinderActor::pointer /*self*/, ClusterBackend* backend) {
  return {[backend](const Writes& writes) { backend->submit(std::move(*writes)); }};
}

}  // namespace

class Engine::Parts final : public BackendListener {
 public:
  Parts(Runtime& runtime, const Registry& registry, EngineOptions options, ClusterBackend& backend)
      : system(runtime.system()),
        backend(backend),
        shards(runtime, registry, options.shards, options.shard_peers, [post = poster()] { post([] {}); }),
        coordinator_(registry, std::move(options.scheduler), {nullptr, &shards, poster()}, options.start) {
    binder_ = system.spawn<caf::detached>(binder, &backend);
    *actor = system.spawn<caf::detached>(
        [](CoordinatorActor::pointer self, Parts* parts) { return parts->behavior(self); }, this);
  }

  void on_changes(std::vector<Change> changes) override {
    while (!credits_.try_acquire_for(std::chrono::milliseconds(100))) {
      if (stopped) return;
    }
    caf::anon_send(*actor, box(std::move(changes)));
  }
  void on_synced() override { caf::anon_send(*actor, synced_atom::value); }
  void on_results(std::vector<WriteResult> results) override { caf::anon_send(*actor, box(std::move(results))); }

  [[nodiscard]] std::function<void(std::function<void()>)> poster() const {
    return [weak = std::weak_ptr(actor)](std::function<void()> task) {
      if (const auto alive = weak.lock())
        caf::anon_send(*alive, box<Task>([task = std::move(task)](Scheduler&, Time) { task(); }));
    };
  }

  void stop() {
    if (stopped.exchange(true)) return;
    stop_actor(system, *actor);
    stop_actor(system, binder_);
    backend.stop();
  }

  caf::actor_system& system;
  ClusterBackend& backend;
  std::shared_ptr<CoordinatorActor> actor = std::make_shared<CoordinatorActor>();
  ShardSet shards;
  std::atomic<bool> stopped = false;

 private:
  using Clock = std::chrono::steady_clock;

  CoordinatorActor::behavior_type behavior(CoordinatorActor::pointer self) {
    return {[this, self](const Changes& changes) {
              coordinator_.apply(*changes);
              credits_.release();
              ask_for_turn(self);
            },
            [this, self](synced_atom) {
              coordinator_.mark_synced();
              ask_for_turn(self);
            },
            [this, self](const Results& results) {
              coordinator_.finish(*results);
              ask_for_turn(self);
            },
            [this, self](const Box<Task>& task) {
              coordinator_.run(*task);
              ask_for_turn(self);
            },
            [this, self](turn_atom) { take_turn(self); },
            [this, self](alarm_atom) {
              alarm_at_ = Clock::time_point::max();
              ask_for_turn(self);
            }};
  }

  void ask_for_turn(CoordinatorActor::pointer self) {
    if (!std::exchange(turn_is_due_, true)) self->send(self, turn_atom::value);
  }

  void take_turn(CoordinatorActor::pointer self) {
    turn_is_due_ = false;
    Coordinator::Turn turn = coordinator_.take_turn();
    if (!turn.writes.empty()) self->send(binder_, box(std::move(turn.writes)));
    if (turn.next_in == Duration()) return ask_for_turn(self);
    // A delayed message cannot be cancelled, so an earlier one is sent beside it.
    const Duration delay = turn.next_in;
    if (Clock::now() + delay + std::chrono::milliseconds(1) >= alarm_at_) return;
    alarm_at_ = Clock::now() + delay;
    self->delayed_send(self, delay, alarm_atom::value);
  }

  Coordinator coordinator_;
  BinderActor binder_;
  std::counting_semaphore<kChangeCredits> credits_{kChangeCredits};
  bool turn_is_due_ = false;
  Clock::time_point alarm_at_ = Clock::time_point::max();
};

Engine::Engine(Runtime& runtime, const Registry& registry, EngineOptions options, ClusterBackend& backend)
    : parts_(std::make_unique<Parts>(runtime, registry, std::move(options), backend)) {}

Engine::~Engine() { stop(); }
void Engine::start() { parts_->backend.start(*parts_); }
void Engine::stop() { parts_->stop(); }
void Engine::post(Task task) { caf::anon_send(*parts_->actor, box(std::move(task))); }
std::function<void(std::function<void()>)> Engine::poster() const { return parts_->poster(); }
ShardHealth Engine::shard_health() const { return parts_->shards.health(); }

bool Engine::call(Task task, Duration timeout) {
  auto ran = std::make_shared<std::promise<void>>();
  std::future<void> outcome = ran->get_future();
  post([task = std::move(task), ran = std::move(ran)](Scheduler& scheduler, Time now) {
    task(scheduler, now);
    ran->set_value();
  });
  // A task that is dropped breaks its promise, which also ends the wait.
  return outcome.wait_for(timeout) == std::future_status::ready && !parts_->stopped;
}

}  // namespace berth
