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

using ShardOutcome = Box<absl::StatusOr<ShardReply>>;

}  // namespace

// Replies come to an actor of their own, because the coordinator's actor is in the middle of a cycle
// when it waits.
struct ShardSet::Mailbox {
  // Shared with the replies' callbacks.
  struct Alarm {
    std::function<void()> wake;
    std::atomic<bool> is_set = false;  // While a shard is late.
  };

  explicit Mailbox(caf::actor_system& system) : actor(system, true) {}

  caf::scoped_actor actor;
  std::shared_ptr<Alarm> alarm = std::make_shared<Alarm>();
};

ShardSet::ShardSet(Runtime& runtime, const Registry& registry, std::size_t local_shards,
                   const std::vector<std::string>& peers, std::function<void()> wake)
    : runtime_(runtime),
      kernels_(registry.kernels()),
      local_shards_(local_shards),
      peers_(runtime, peers, hello_of(registry)),
      mailbox_(std::make_unique<Mailbox>(runtime.system())) {
  mailbox_->alarm->wake = std::move(wake);
}

ShardSet::~ShardSet() = default;

std::span<const ShardId> ShardSet::refresh() {
  const bool lacks_a_shard = members_.empty() || std::ranges::any_of(members_, &Member::has_failed);
  const std::uint64_t revision = peers_.revision();
  if (std::exchange(peers_revision_, revision) == revision && !lacks_a_shard) return ids_;
  if (std::vector<ShardPeers::Peer> answering = peers_.answering(); lacks_a_shard || answering != in_use_) {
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
      members_.push_back({id, peer, remote_shard(peer, kRemoteTimeout)});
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
  member.is_awaited = true;
  member.shard->submit(std::move(request),
                       [mailbox = caf::actor_cast<caf::actor>(mailbox_->actor), alarm = mailbox_->alarm,
                        incarnation = member.id.incarnation](absl::StatusOr<ShardReply> reply) {
                         caf::anon_send(mailbox, incarnation, box(std::move(reply)));
                         if (alarm->is_set) alarm->wake();
                       });
}

void ShardSet::accept(std::uint64_t incarnation, absl::StatusOr<ShardReply> outcome) {
  const auto member = std::ranges::find(members_, incarnation, [](const Member& each) { return each.id.incarnation; });
  if (member == members_.end()) return;
  member->is_awaited = false;
  if (outcome.ok()) {
    member->reply = std::move(*outcome);
    return;
  }
  BERTH_CHECK(member->peer.has_value());  // A shard in this process refuses only what makes no sense.
  member->has_failed = true;
  peers_.failed(member->peer->address, outcome.status());
}

bool ShardSet::receive(Duration timeout) {
  bool received = false;
  mailbox_->actor->receive(
      [&](std::uint64_t incarnation, const ShardOutcome& outcome) {
        received = true;
        accept(incarnation, std::move(*outcome));
      },
      caf::after(std::chrono::ceil<std::chrono::microseconds>(timeout)) >> [] {});
  return received;
}

// A shard in this process is only computing, so waiting for it is no different from computing here.
void ShardSet::wait_for(std::span<const std::size_t> shards) {
  using Clock = std::chrono::steady_clock;
  Mailbox::Alarm& alarm = *mailbox_->alarm;
  const Member& first = members_[shards.front()];
  const bool is_brief = alarm.wake && first.peer;
  const Clock::time_point deadline =
      Clock::now() + kBriefWait + kBriefWaitPerRow * static_cast<std::int64_t>(first.rows);
  const auto have_answered = [&] {
    return std::ranges::none_of(shards, [&](std::size_t shard) { return members_[shard].is_awaited; });
  };
  while (!have_answered()) {
    const Clock::time_point until = is_brief ? deadline : Clock::now() + kRemoteTimeout;
    if (!receive(std::max<Duration>(until - Clock::now(), {})) && is_brief) break;
  }
  // A reply that comes before the alarm is set is found by take_reply(), which the caller tries next.
  alarm.is_set = is_brief && std::ranges::any_of(members_, &Member::is_awaited);
}

std::optional<ShardReply> ShardSet::take_reply(std::size_t shard) {
  Member& member = members_[shard];
  while (member.is_awaited && receive({})) {
  }
  return std::exchange(member.reply, std::nullopt);
}

void ShardSet::report_moves(std::size_t moved, std::size_t nodes) {
  spdlog::info("{} of {} nodes moved to another shard", moved, nodes);
}

ShardHealth ShardSet::health() const {
  const std::size_t remote = peers_.answering().size();
  return {remote == 0 ? local_shards_ : 0, remote, peers_.lost()};
}

}  // namespace berth
