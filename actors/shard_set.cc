#include "actors/shard_set.h"

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "actors/box.h"

namespace berth {
namespace {

// After this long without an answer, a shard process is lost and its nodes move.
constexpr Duration kRemoteTimeout = std::chrono::seconds(2);
// The coordinator waits this long for a shard process, plus a few times what a batch of scans takes.
constexpr Duration kBriefWait = std::chrono::milliseconds(25);
constexpr Duration kBriefWaitPerRow = std::chrono::microseconds(2);

}  // namespace

// Filled in on the thread that gets the reply.
struct ShardSet::Outcome {
  absl::StatusOr<ShardReply> reply;
  std::atomic<bool> has_come = false;
};

bool ShardSet::Member::is_awaited() const { return outcome && !outcome->has_come; }

// The last reply to a round of requests wakes the coordinator, through an actor of its own, because the coordinator's
// actor is in the middle of a cycle when it waits.
struct ShardSet::Mailbox {
  // Shared with the replies' callbacks.
  struct Alarm {
    std::function<void()> wake;
    std::atomic<bool> is_set = false;  // While a shard is late.
  };

  explicit Mailbox(caf::actor_system& system) : actor(system, true) {}

  // The round's unanswered requests, and one more until the coordinator starts to wait.
  static std::shared_ptr<std::atomic<std::size_t>> new_round() { return std::make_shared<std::atomic<std::size_t>>(1); }

  // False if no round has ended within `timeout`.
  bool receive(Duration timeout) {
    bool has_ended = false;
    actor->receive([&](caf::ok_atom) { has_ended = true; },
                   caf::after(std::chrono::ceil<std::chrono::microseconds>(timeout)) >> [] {});
    return has_ended;
  }

  caf::scoped_actor actor;
  std::shared_ptr<Alarm> alarm = std::make_shared<Alarm>();
  std::shared_ptr<std::atomic<std::size_t>> round = new_round();
};

ShardSet::ShardSet(Runtime& runtime, const Registry& registry, std::size_t local_shards,
                   const std::vector<std::string>& peers, std::function<void()> wake)
    : runtime_(runtime),
      kernels_(registry.kernels()),
      local_shards_(local_shards),
      peers_(runtime, peers, hello_of(registry)),
      calls_(runtime),
      mailbox_(std::make_unique<Mailbox>(runtime.system())) {
  mailbox_->alarm->wake = std::move(wake);
}

ShardSet::~ShardSet() = default;

std::span<const ShardId> ShardSet::refresh() {
  std::vector<ShardPeers::Peer> answering = peers_.answering();
  if (members_.empty() || answering != in_use_ || std::ranges::any_of(members_, &Member::has_failed)) {
    replace_members(answering);
    in_use_ = std::move(answering);
  }
  return ids_;
}

void ShardSet::replace_members(const std::vector<ShardPeers::Peer>& answering) {
  std::vector<Member> former = std::exchange(members_, {});
  for (const ShardPeers::Peer& peer : answering) {
    const auto kept = std::ranges::find_if(
        former, [&](const Member& each) { return each.shard && each.peer == peer && !each.has_failed; });
    if (kept != former.end()) {
      members_.push_back(std::move(*kept));
    } else {
      const ShardId id{std::hash<std::string>()(peer.address.text()), ++incarnations_};
      members_.push_back({id, peer, remote_shard(peer, calls_, kRemoteTimeout)});
    }
  }
  if (answering.empty() && local_shards_ > 1) runtime_.keep_workers_apart();
  while (answering.empty() && members_.size() < local_shards_)
    members_.push_back({{members_.size(), ++incarnations_}, std::nullopt, spawn_shard(runtime_, kernels_)});
  ids_.clear();
  for (const Member& member : members_) ids_.push_back(member.id);
}

void ShardSet::send(std::size_t shard, ShardRequest request) {
  Member& member = members_[shard];
  if (member.peer) {
    for (const NodeEdit& edit : request.node_edits) member.rows = std::max<std::size_t>(member.rows, edit.row);
  }
  member.outcome = std::make_shared<Outcome>();
  ++*mailbox_->round;
  member.shard->submit(std::move(request),
                       [mailbox = caf::actor_cast<caf::actor>(mailbox_->actor), alarm = mailbox_->alarm,
                        round = mailbox_->round, outcome = member.outcome](absl::StatusOr<ShardReply> reply) {
                         outcome->reply = std::move(reply);
                         outcome->has_come = true;
                         if (--*round == 0) caf::anon_send(mailbox, caf::ok_atom::value);
                         if (alarm->is_set) alarm->wake();
                       });
}

// A shard in this process is only computing, so waiting for it is no different from computing here.
void ShardSet::wait_for(std::span<const std::size_t> shards) {
  using Clock = std::chrono::steady_clock;
  // Rounds that ended after the coordinator had stopped waiting must not pile up.
  while (mailbox_->receive({})) {
  }
  --*std::exchange(mailbox_->round, Mailbox::new_round());
  calls_.send();
  Mailbox::Alarm& alarm = *mailbox_->alarm;
  const Member& first = members_[shards.front()];
  const bool is_brief = alarm.wake && first.peer;
  const Clock::time_point deadline =
      Clock::now() + kBriefWait + kBriefWaitPerRow * static_cast<std::int64_t>(first.rows);
  while (std::ranges::any_of(shards, [&](std::size_t shard) { return members_[shard].is_awaited(); })) {
    const Duration left = is_brief ? Duration(deadline - Clock::now()) : kRemoteTimeout;
    if (!mailbox_->receive(std::max(left, Duration())) && is_brief) break;
  }
  // A reply that comes before the alarm is set is found by take_reply(), which the caller tries next.
  alarm.is_set = is_brief && std::ranges::any_of(members_, &Member::is_awaited);
}

std::optional<ShardReply> ShardSet::take_reply(std::size_t shard) {
  Member& member = members_[shard];
  if (!member.outcome || member.is_awaited()) return std::nullopt;
  absl::StatusOr<ShardReply> reply = std::move(std::exchange(member.outcome, nullptr)->reply);
  if (reply.ok()) return std::move(*reply);
  BERTH_CHECK(member.peer.has_value());  // A shard in this process refuses only what makes no sense.
  member.has_failed = true;
  peers_.failed(member.peer->address, reply.status());
  return std::nullopt;
}

void ShardSet::report_moves(std::size_t moved, std::size_t nodes) {
  spdlog::info("{} of {} nodes moved to another shard", moved, nodes);
}

ShardHealth ShardSet::health() const {
  const std::size_t remote = peers_.answering().size();
  return {remote == 0 ? local_shards_ : 0, remote, peers_.lost()};
}

}  // namespace berth
