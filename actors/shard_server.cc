#include "actors/shard_server.h"

#include <absl/status/statusor.h>
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

namespace berth {
namespace {

// Old sessions go when a new one opens, as after a restart. A coordinator whose session has gone sends everything
// again.
constexpr std::size_t kMaxSessions = 16;
constexpr Duration kIdleLimit = std::chrono::minutes(10);
// Rows are nearly dense, so a request far past the known ones is nonsense that would only take memory.
constexpr std::size_t kMaxRowGap = 1U << 20U;

// Empty if both lists have the same names.
std::string first_difference(const std::string& kind, const std::vector<std::string>& shards,
                             const std::vector<std::string>& schedulers) {
  for (const std::string& name : schedulers) {
    if (std::ranges::count(shards, name) == 0)
      return fmt::format("the shard process lacks the scheduler's {} {}", kind, name);
  }
  for (const std::string& name : shards) {
    if (std::ranges::count(schedulers, name) == 0)
      return fmt::format("the scheduler lacks the shard process's {} {}", kind, name);
  }
  return {};
}

}  // namespace

ShardServer::ShardServer(Runtime& runtime, const PeerAddress& address, const Registry& registry)
    : runtime_(runtime),
      kernels_(registry.kernels()),
      own_(hello_of(registry)),
      server_(runtime, address,
              [this](PeerMessage message, const PeerServer::Reply& reply) { handle(std::move(message), reply); }) {}

void ShardServer::forget_idle_sessions() {
  std::erase_if(sessions_, [now = std::chrono::steady_clock::now()](const auto& entry) {
    return now - entry.second.used > kIdleLimit;
  });
  if (sessions_.size() > kMaxSessions)
    sessions_.erase(std::ranges::min_element(sessions_, {}, [](const auto& entry) { return entry.second.used; }));
}

void ShardServer::handle(PeerMessage message, const PeerServer::Reply& reply) {
  if (const auto* hello = std::get_if<ShardHello>(&message)) {
    std::string difference = first_difference("plugin", own_.plugins, hello->plugins);
    if (difference.empty()) difference = first_difference("kernel", own_.kernels, hello->kernels);
    return difference.empty() ? reply(Hello{}) : reply(Refusal{difference + "; run both from the same program"});
  }
  auto* call = std::get_if<ShardCall>(&message);
  if (call == nullptr) return reply(Refusal{"this is a shard process"});
  if (call->number == 0) {
    sessions_[call->session] = {.shard = spawn_shard(runtime_, kernels_), .used = std::chrono::steady_clock::now()};
    forget_idle_sessions();
  }
  const auto found = sessions_.find(call->session);
  if (found == sessions_.end()) return reply(Refusal{"the session has been forgotten"});
  Session& session = found->second;
  const std::size_t limit = session.rows + kMaxRowGap;
  for (const NodeEdit& edit : call->request.node_edits) session.rows = std::max<std::size_t>(session.rows, edit.row);
  if (call->number != session.next_number++ || session.rows > limit || session.busy->exchange(true)) {
    sessions_.erase(found);
    return reply(Refusal{"the request is out of order"});
  }
  session.used = std::chrono::steady_clock::now();
  session.shard->submit(std::move(call->request), [reply, busy = session.busy](absl::StatusOr<ShardReply> answer) {
    *busy = false;
    answer.ok() ? reply(std::move(*answer)) : reply(Refusal{std::string(answer.status().message())});
  });
}

}  // namespace berth
