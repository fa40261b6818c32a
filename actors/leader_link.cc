#include "actors/leader_link.h"

#include <absl/status/statusor.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>

#include "framework/support/input_error.h"

namespace berth {
namespace {

constexpr Duration kTimeout = std::chrono::seconds(5);
constexpr Duration kRetryAfter = std::chrono::milliseconds(250);

}  // namespace

void LeaderLink::follow(const std::string& address) {
  if (std::exchange(address_, address) == address) return;
  ++generation_;
  client_.reset();
  has_warned_ = false;
  if (picker_ != nullptr) picker_->withdraw_all();
  if (address.empty()) return;
  try {
    client_ = std::make_unique<PeerClient>(runtime_, PeerAddress::parse(address));
  } catch (const InputError& error) {
    return spdlog::warn("cannot follow the leader: {}", error.what());
  }
  spdlog::info("following the leader at {}", address);
  pull();
  if (picker_ != nullptr) pick({});
}

void LeaderLink::later(Duration delay, std::function<void()> step) {
  handle_.at(handle_.now() + delay, [this, generation = generation_, step = std::move(step)] {
    if (generation == generation_) step();
  });
}

template <class T>
void LeaderLink::call(const PeerMessage& request, std::function<void(T)> on_reply, std::function<void()> retry) {
  const auto handle = [this, generation = generation_, on_reply = std::move(on_reply),
                       retry = std::move(retry)](const absl::StatusOr<T>& reply) {
    if (generation != generation_) return;
    if (reply.ok()) return on_reply(*reply);
    if (!std::exchange(has_warned_, true))
      spdlog::warn("the leader at {}: {}", address_, std::string(reply.status().message()));
    later(kRetryAfter, retry);
  };
  client_->call(request, kTimeout, [post = post_, handle](absl::StatusOr<PeerMessage> reply) {
    post([handle, typed = reply_as<T>(std::move(reply))] { handle(typed); });
  });
}

void LeaderLink::pull() {
  const auto on_reply = [this](const LedgerBatches& batches) {
    const bool followed = std::ranges::all_of(batches, [&](const BatchPtr& batch) { return grantor_.follow(batch); });
    later(followed && !batches.empty() ? Duration() : std::chrono::milliseconds(5), [this] { pull(); });
  };
  call<LedgerBatches>(LedgerPull{identity_, grantor_.ledger().position}, on_reply, [this] { pull(); });
}

void LeaderLink::pick(const Deal& deal) {
  const auto retry = [this] {
    picker_->withdraw_all();
    pick({});
  };
  call<Deal>(
      picker_->answer(deal), [this](const Deal& next) { pick(next); }, retry);
}

}  // namespace berth
