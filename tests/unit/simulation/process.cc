#include "tests/unit/simulation/process.h"

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <variant>
#include <vector>

namespace berth {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Accepts every node, unless the World has it hang.
class SimulatedExtender final : public Extender {
 public:
  explicit SimulatedExtender(World& world) : world_(world) {}

  [[nodiscard]] const ExtenderConfig& config() const override { return config_; }
  void start_filter(const Pod& /*pod*/, std::span<const Candidate> nodes, Reply<Status> reply) override {
    if (!world_.extender_hangs)
      return world_.after(milliseconds(20), [reply, count = nodes.size()] { reply(std::vector<Status>(count)); });
    ++world_.seen["unanswered extender calls"];
    world_.after(config_.timeout, [reply] { reply(absl::DeadlineExceededError("no answer")); });
  }

  // A scheduler that serves others must never make a call that waits.
  absl::StatusOr<std::vector<Status>> filter(const Pod& /*pod*/, std::span<const Candidate> /*nodes*/) override {
    return blocked();
  }
  absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& /*pod*/,
                                                       std::span<const Candidate> /*nodes*/) override {
    return blocked();
  }
  absl::StatusOr<std::vector<Victims>> preempt(const Pod& /*pod*/, const std::vector<Victims>& /*choices*/) override {
    return blocked();
  }
  void bind(const Pod& /*pod*/, const std::string& /*node*/, std::function<void(absl::Status)> done) override {
    done(blocked());
  }

 private:
  absl::Status blocked() {
    return absl::InternalError(world_.violation = "progress: the coordinator waited for the extender");
  }

  World& world_;
  ExtenderConfig config_{.filter_verb = "filter", .managed_resources = {{kExtendedResource}}};
};

}  // namespace

Process::Process(World& world, const Registry& registry, const std::string& identity, Disk& disk, Options options)
    : world_(world),
      identity_(identity),
      disk_(disk),
      options_(std::move(options)),
      shards_(registry.kernels(), native_instruction_set(), options_.shards),
      scheduler_(registry, scheduler_options(),
                 {this, options_.shards != 0 ? &shards_ : nullptr,
                  [this, lives = lives_](std::function<void()> task) {
                    if (*lives) tell_coordinator(std::move(task));
                  }}),
      grantor_(scheduler_, disk.ledger, ledger_ports(),
               {[this](const std::function<void()>& done) { catch_up(done); }, [](auto&) {}}),
      feed_(scheduler_.handle(), grantor_.ledger()),
      dealer_(scheduler_),
      picker_(scheduler_, identity),
      watch_(world, std::bind_front(&Process::on_coordinator, this), options_.uses_nonce,
             [this](const Change& change) { scheduler_.apply(change, world_.now); }),
      watchdog_(
          *this,
          [this](const std::function<void(absl::Status)>& answer) {
            tell_coordinator(
                [this, answer] { tell_lease_thread([answer, health = grantor_.health()] { answer(health); }); });
          },
          [this](const absl::Status& why) {
            if (elector_.leads()) ++world_.seen["Leases given up"];
            elector_.give_up(why);
          }),
      elector_(*this, *this, {true, seconds(5), seconds(4), seconds(1)}, identity, identity, elector_hooks()) {}

SchedulerOptions Process::scheduler_options() {
  SchedulerOptions options{.extenders = {std::make_shared<SimulatedExtender>(world_)},
                           .seed = std::hash<std::string>()(identity_),
                           .sweep_after = {}};
  const SettingValue holds{
      SettingValue::Map{{"holdRoomAfter", {std::string("10s")}}, {"holdRoomFor", {std::string("30s")}}}};
  options.config.profiles.front().args.push_back({{"Gangs"}, {std::make_shared<const SettingValue>(holds), "test"}});
  if (world_.packs) {
    const auto eager = std::make_shared<const SettingValue>(SettingValue{SettingValue::Map{
        {"minAge", {std::string("0s")}}, {"interval", {std::string("2s")}}, {"movesPerMinute", {std::int64_t{120}}}}});
    ProfileConfig& profile = options.config.profiles.front();
    for (const char* plugin : {"Fragmentation", "Defragmentation", "Consolidation"})
      profile.multi_point.enabled.push_back({plugin});
    for (const char* plugin : {"Defragmentation", "Consolidation"}) profile.args.push_back({{plugin}, {eager, "test"}});
  }
  if (options_.has_second_profile) options.config.profiles.emplace_back().scheduler_name = kSecondProfile;
  return options;
}

std::function<void()> Process::on_lease_thread(std::function<void()> task) {
  return [this, lives = lives_, task = std::move(task)] {
    if (!*lives) return;
    world_.now < frozen_until_ ? world_.after(frozen_until_ - world_.now, on_lease_thread(task)) : task();
  };
}

std::function<void()> Process::on_coordinator(std::function<void()> task) {
  return [this, lives = lives_, task = std::move(task)] {
    if (!*lives) return;
    if (is_paused()) return world_.after(std::max(frozen_until_, stalled_until_) - world_.now, on_coordinator(task));
    scheduler_.set_time(world_.now);
    task();
    if (*lives) take_turn();
  };
}

template <class Result>
std::function<void(Result)> Process::with_result(std::function<void()> (Process::*thread)(std::function<void()>),
                                                 std::function<void(Result)> task) {
  return [this, thread, lives = lives_, task = std::move(task)](Result result) {
    if (*lives) (this->*thread)([task, result = std::move(result)] { task(result); })();
  };
}

void Process::at(Time when, std::function<void()> task) {
  world_.after(when - world_.now, on_lease_thread(std::move(task)));
}

void Process::take_turn() {
  const std::uint64_t accepted = dealer_.figures().accepted;
  const Time due = scheduler_.run(world_.now, 4);
  if (dealer_.figures().accepted != accepted) world_.seen["accepted picks"] += dealer_.figures().accepted - accepted;
  if (due >= alarm_) return;
  alarm_ = due;
  world_.after(std::max<Duration>(due - world_.now, milliseconds(1)), on_coordinator([this] { alarm_ = kNever; }));
}

void Process::on_decision(const Decision& decision, Duration /*took*/) {
  for (const PodPtr& victim : decision.victims) world_.claimed.insert(victim->uid);
}

void Process::start() {
  scheduler_.add_observer(this);
  scheduler_.handle().cluster().index<Mover>().on_ended = world_.on_plan_ended;
  elector_.look([this] { tell_coordinator([this] { list(); }); });
}

void Process::resign() {
  tell_coordinator([this] {
    grantor_.stop();
    tell_lease_thread([this] { elector_.release([this] { crash(); }); });
  });
}

void Process::list() {
  for (const auto& [name, node] : world_.nodes) scheduler_.apply({node}, world_.now);
  scheduler_.apply({world_.policy}, world_.now);
  keep_watching_others();
  catch_up([this] {
    scheduler_.mark_synced(world_.now);
    tell_lease_thread([this] {
      if (options_.omission != Omission::kWatchdog) watchdog_.start();
      elector_.start();
    });
    keep_pulling();
    if (options_.parallel) keep_picking({});
  });
}

void Process::catch_up(const std::function<void()>& done) {
  watch_.catch_up([this, done, end = world_.other_changes.size()] {
    see_other_changes(end);
    done();
  });
}

void Process::see_other_changes(std::size_t end) {
  while (other_changes_seen_ < end) scheduler_.apply(world_.other_changes[other_changes_seen_++], world_.now);
}

void Process::keep_watching_others() {
  if (other_changes_seen_ == world_.other_changes.size()) {
    return world_.on_next_other_change([this, lives = lives_] {
      if (*lives) keep_watching_others();
    });
  }
  world_.after(world_.latency(), on_coordinator([this, end = world_.other_changes.size()] {
                 see_other_changes(end);
                 keep_watching_others();
               }));
}

Elector::Hooks Process::elector_hooks() {
  const auto on_observed = [this](const Lease& lease) {
    tell_coordinator([this, lease] {
      leader_address_ = lease.peer_address;
      if (lease.committed) grantor_.observe(*lease.committed);
    });
  };
  return {on_observed,
          [this](const Lease& lease, bool idle) { tell_coordinator([this, lease, idle] { take_over(lease, idle); }); },
          [this](Time deadline) { tell_coordinator([this, deadline] { grantor_.set_renew_deadline(deadline); }); },
          [this](const absl::Status& /*why*/) { crash(); }, [this] { return !watchdog_.is_stuck(); }};
}

void Process::take_over(const Lease& lease, bool idle_since_look) {
  leads_ = true;
  picker_.withdraw_all();
  listed_once = idle_since_look;
  if (listed_once) ++world_.seen["takeovers on first lists"];
  const std::optional<Commitment> committed =
      options_.omission == Omission::kFencing ? Commitment{{1, 1}, true} : lease.committed;
  switch (grantor_.take_over(committed, 2 + world_.random.below(1U << 30U), listed_once, lease.made_marker)) {
    case Grantor::Knowledge::kFirstTerm:
      return void(++world_.seen["first terms"]);
    case Grantor::Knowledge::kGrantedPods:
      ++world_.ledger_losses;
      return void(++world_.seen["takeovers that fence the pods in the Lease"]);
    case Grantor::Knowledge::kWholeLedger:
      for (const auto& [key, value] : grantor_.ledger().records)
        world_.seen["inherited evictions"] += key.starts_with("Evictions/") ? 1 : 0;
      return void(++world_.seen["takeovers with the whole ledger"]);
    case Grantor::Knowledge::kNoOpenGrants:
      ++world_.ledger_losses;
      return void(++world_.seen["takeovers with no open grant"]);
    case Grantor::Knowledge::kNothing:
      ++world_.ledger_losses;
      return void(++world_.seen["takeovers that fence every pod"]);
  }
}

LedgerPorts Process::ledger_ports() {
  LedgerPorts ports;
  ports.publish = [this](const BatchPtr& batch) {
    for (const Grant& grant : batch->position.sequence == 1 ? batch->grants : std::vector<Grant>())
      ++world_.seen[grant.node.empty() ? "inherited grants without a node" : "inherited grants"];
    feed_.publish(batch);
  };
  ports.warn = [this](const std::string& text) {
    if (text.find("disk does not answer") != std::string::npos) ++world_.seen["hung disks"];
  };
  ports.store = [this](const BatchPtr& batch, std::function<void(absl::Status)> done) {
    unwritten_.emplace_back(batch, std::move(done));
    if (unwritten_.size() == 1) write_next_batch();
  };
  if (options_.omission == Omission::kLeaseCommit) return ports;
  ports.commit = [this](const Commitment& commitment, std::function<void()> done) {
    if (done) done = [this, task = done] { tell_coordinator(task); };
    tell_lease_thread([this, commitment, done] { elector_.commit(commitment, done); });
  };
  return ports;
}

// A crash before the write loses it; one between the write and its answer does not.
void Process::write_next_batch() {
  const int longest = disk_.hangs || world_.fault(5) ? 3000 : 10;
  world_.after(milliseconds(1 + world_.random.below(longest)), [this, lives = lives_] {
    if (!*lives) return;
    if (disk_.hangs) return write_next_batch();
    disk_.ledger.apply(*unwritten_.front().first);
    world_.after(milliseconds(5), on_coordinator([done = unwritten_.front().second] { done(absl::OkStatus()); }));
    unwritten_.pop_front();
    if (!unwritten_.empty()) write_next_batch();
  });
}

// `reply` runs once, with nothing after a time-out. It does not run once this replica leads.
template <class Answer>
void Process::call_leader(std::function<void(Process&, std::function<void(Answer)>)> serve,
                          std::function<void(std::optional<Answer>)> reply) {
  const auto answer = with_result<std::optional<Answer>>(
      &Process::on_coordinator,
      [this, waits = std::make_shared<bool>(true), reply = std::move(reply)](std::optional<Answer> got) {
        if (std::exchange(*waits, false) && !leads_) reply(std::move(got));
      });
  const std::shared_ptr<Process> leader = options_.find_leader(leader_address_);
  const bool is_reached = leader && leader->is_alive() && leader->leads_ && !world_.fault(10);
  world_.after(is_reached ? milliseconds(3000) : milliseconds(250), [answer] { answer(std::nullopt); });
  if (!is_reached) return;
  const auto send_back = [&world = world_, answer](const Answer& made) {
    world.after(world.latency(), [answer, made] { answer(made); });
  };
  world_.after(world_.latency(),
               leader->on_coordinator([serve, &leader = *leader, send_back] { serve(leader, send_back); }));
}

void Process::keep_pulling() {
  call_leader<LedgerBatches>([pull = LedgerPull{identity_, grantor_.ledger().position}](
                                 Process& leader, auto reply) { leader.feed_.pull(pull, std::move(reply)); },
                             [this](const std::optional<LedgerBatches>& batches) {
                               for (const BatchPtr& batch : batches.value_or(LedgerBatches())) grantor_.follow(batch);
                               keep_pulling();
                             });
}

void Process::keep_picking(const Deal& deal) {
  call_leader<Deal>(
      [picks = picker_.answer(deal)](Process& leader, auto reply) { leader.dealer_.receive(picks, std::move(reply)); },
      [this](const std::optional<Deal>& next) {
        if (!next) picker_.withdraw_all();
        keep_picking(next.value_or(Deal()));
      });
}

void Process::send(Write write, WriteDone done) {
  if (!done) return;  // Events change nothing.
  if (options_.omission == Omission::kFenceFailures && std::holds_alternative<FencePod>(write)) {
    done = [tell = done](const absl::Status& outcome) {
      if (outcome.ok() || absl::IsDeadlineExceeded(outcome)) tell(outcome);
    };
  }
  const auto reply = with_result<absl::Status>(&Process::on_coordinator, std::move(done));
  if (is_cut_off_) return world_.after(seconds(2), [reply] { reply(absl::DeadlineExceededError("no answer")); });
  world_.request<absl::Status>(
      [&world = world_, write = std::move(write)](bool was_resent) { return world.apply(write, was_resent); }, reply);
}

void Process::get(Reply reply) {
  using Result = absl::StatusOr<Lease>;
  world_.request<Result>(
      [&world = world_](bool /*was_resent*/) { return world.lease ? Result(*world.lease) : absl::NotFoundError(""); },
      with_result(&Process::on_lease_thread, std::move(reply)));
}

void Process::create_marker(std::function<void(absl::Status)> reply) {
  world_.request<absl::Status>(
      [&world = world_](bool /*was_resent*/) {
        return std::exchange(world.has_marker, true) ? absl::AbortedError("") : absl::OkStatus();
      },
      with_result(&Process::on_lease_thread, std::move(reply)));
}

void Process::put(const Lease& lease, Reply reply) {
  world_.request<absl::StatusOr<Lease>>(
      [&world = world_, lease](bool /*was_resent*/) { return world.put_lease(lease); },
      with_result(&Process::on_lease_thread, std::move(reply)));
}

}  // namespace berth
