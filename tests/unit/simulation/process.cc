#include "tests/unit/simulation/process.h"

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

}  // namespace

Process::Process(World& world, const Registry& registry, const std::string& identity, LedgerState& disk,
                 Omission omission, FindLeader find_leader)
    : world_(world),
      identity_(identity),
      disk_(disk),
      omission_(omission),
      find_leader_(std::move(find_leader)),
      scheduler_(registry, {.seed = std::hash<std::string>()(identity), .sweep_after = {}}, {this}),
      grantor_(scheduler_, disk, ports(), {[this](const auto& done) { catch_up(done); }, [](auto&) {}}),
      feed_(scheduler_.handle(), grantor_.ledger()),
      elector_(*this, *this, {true, seconds(5), seconds(4), seconds(1)}, identity, identity,
               {[this](const Lease& lease) { leader_address_ = lease.peer_address; },
                [this](const Lease& lease, bool idle) { take_over(lease, idle); },
                [this](Time deadline) { grantor_.set_renew_deadline(deadline); },
                [this](const absl::Status&) { crash(); }}) {}

std::function<void()> Process::inside(std::function<void()> task) {
  return [this, weak = weak_from_this(), task = std::move(task)] {
    if (weak.expired() || !alive_) return;
    if (world_.now < frozen_until_) return world_.after(frozen_until_ - world_.now, inside(task));
    scheduler_.set_time(world_.now);
    task();
    if (alive_) take_turn();
  };
}

template <class Result>
std::function<void(Result)> Process::inside_with(std::function<void(Result)> task) {
  return [weak = weak_from_this(), task = std::move(task)](Result result) {
    if (const auto self = weak.lock()) self->inside([task, result = std::move(result)] { task(result); })();
  };
}

void Process::take_turn() {
  const Time due = scheduler_.run(world_.now, 4);
  if (due >= alarm_) return;
  alarm_ = due;
  world_.after(std::max<Duration>(due - world_.now, milliseconds(1)), inside([this] { alarm_ = kNever; }));
}

void Process::start() {
  elector_.look([this] { list(); });
}

void Process::resign() {
  inside([this] {
    grantor_.stop();
    elector_.release([this] { crash(); });
  })();
}

void Process::list() {
  for (const auto& [name, node] : world_.nodes) scheduler_.apply({node}, world_.now);
  for (const auto& [uid, pod] : world_.pods) scheduler_.apply({pod}, world_.now);
  scheduler_.apply({world_.policy}, world_.now);
  watched_ = world_.history.size();
  scheduler_.mark_synced(world_.now);
  elector_.start();
  keep_watching();
  keep_pulling();
}

void Process::watch_up_to(std::size_t end) {
  for (; watched_ < end; ++watched_) scheduler_.apply(world_.history[watched_], world_.now);
}

void Process::keep_watching() {
  world_.after(world_.latency() + milliseconds(50), inside([this, end = world_.history.size()] {
                 watch_up_to(end);
                 keep_watching();
               }));
}

void Process::keep_pulling() {
  if (had_whole_ledger) return;
  world_.after(world_.latency() + milliseconds(100), inside([this] { keep_pulling(); }));
  const std::shared_ptr<Process> leader = find_leader_(leader_address_);
  if (!leader || world_.fault(10)) return;
  const auto follow = inside_with<LedgerBatches>([this](const LedgerBatches& batches) {
    for (const BatchPtr& batch : batches) grantor_.follow(batch);
  });
  const auto reply = [&world = world_, follow](const LedgerBatches& batches) {
    world.after(world.latency(), [follow, batches] { follow(batches); });
  };
  world_.after(world_.latency(),
               leader->inside([feed = &leader->feed_, pull = LedgerPull{identity_, grantor_.ledger().position}, reply] {
                 feed->pull(pull, reply);
               }));
}

void Process::catch_up(const std::function<void()>& done) {
  world_.after(world_.latency(), inside([this, done, end = world_.history.size()] {
                 watch_up_to(end);
                 done();
               }));
}

LedgerPorts Process::ports() {
  LedgerPorts ports{.publish = [this](const BatchPtr& batch) { feed_.publish(batch); }};
  // A crash before the write loses it; one between the write and its answer does not.
  ports.store = [this](const BatchPtr& batch, const std::function<void(absl::Status)>& done) {
    disk_busy_until_ =
        std::max(disk_busy_until_, world_.now) + milliseconds(1 + world_.random.below(world_.fault(5) ? 1000 : 10));
    world_.after(disk_busy_until_ - world_.now, [this, weak = weak_from_this(), batch, done] {
      if (weak.expired() || !alive_) return;
      disk_.apply(*batch);
      world_.after(milliseconds(5), inside([done] { done(absl::OkStatus()); }));
    });
  };
  if (omission_ != Omission::kLeaseCommit)
    ports.commit = [this](const Commitment& commitment, std::function<void()> done) {
      elector_.commit(commitment, std::move(done));
    };
  return ports;
}

void Process::take_over(const Lease& lease, bool idle_since_look) {
  listed_once = idle_since_look;
  std::optional<Commitment> committed = lease.committed;
  // A ledger that seems whole and has no open grants makes the grantor fence nothing.
  if (omission_ == Omission::kFencing)
    grantor_.follow(
        std::make_shared<const LedgerBatch>(LedgerBatch{committed.emplace(Commitment{{1, 1}}).position, true}));
  had_whole_ledger = grantor_.take_over(committed, 2 + world_.random.below(1U << 30U), listed_once) ==
                     Grantor::Knowledge::kWholeLedger;
}

void Process::send(Write write, WriteDone done) {
  if (done)
    world_.request<absl::Status>([&world = world_, write = std::move(write)] { return world.apply(write); },
                                 inside_with<absl::Status>(std::move(done)));
}

void Process::get(Reply reply) {
  using Result = absl::StatusOr<Lease>;
  world_.request<Result>([&world = world_] { return world.lease ? Result(*world.lease) : absl::NotFoundError(""); },
                         inside_with(std::move(reply)));
}

void Process::put(const Lease& lease, Reply reply) {
  world_.request<absl::StatusOr<Lease>>([&world = world_, lease] { return world.put_lease(lease); },
                                        inside_with(std::move(reply)));
}

}  // namespace berth
