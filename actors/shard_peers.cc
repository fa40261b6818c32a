#include "actors/shard_peers.h"

#include <absl/status/statusor.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <set>
#include <stop_token>
#include <utility>

#include "actors/random_id.h"

namespace berth {
namespace {

constexpr Duration kLookEvery = std::chrono::seconds(1);
constexpr Duration kHelloTimeout = std::chrono::seconds(2);
constexpr Duration kShunFor = std::chrono::seconds(3);

class RemoteShard final : public Shard {
 public:
  RemoteShard(ShardPeers::Peer peer, Duration timeout) : peer_(std::move(peer)), timeout_(timeout) {}

  void submit(ShardRequest request, Reply reply) override {
    for (const NodeEdit& edit : request.node_edits) {
      if (edit.row >= rows_->size()) rows_->resize(edit.row + 1);
      (*rows_)[edit.row] = edit.type != NodeEdit::Type::kRemoveNode;
    }
    Expected expected{.census = request.census};
    for (const ShardRequest::Scan& scan : request.scans) expected.key_sizes.push_back(scan.query->group_by.size());
    peer_.client->call(
        ShardCall{peer_.session, number_++, std::move(request)}, timeout_,
        [rows = rows_, expected = std::move(expected), reply = std::move(reply)](absl::StatusOr<PeerMessage> message) {
          absl::StatusOr<ShardReply> answer = reply_as<ShardReply>(std::move(message));
          reply(!answer.ok() || makes_sense(*answer, expected, *rows)
                    ? std::move(answer)
                    : absl::DataLossError("the reply does not fit the request"));
        });
  }

 private:
  struct Expected {
    std::vector<std::size_t> key_sizes;  // For each scan.
    std::shared_ptr<const CensusQuery> census;
  };

  static bool makes_sense(const ShardReply& reply, const Expected& expected, const std::vector<bool>& rows) {
    const auto exists = [&](RowId row) { return row < rows.size() && rows[row]; };
    const auto is_ranked = [&](const RankedRow& each) { return exists(each.row) && each.rank != 0; };
    const auto is_answer = [&](const ScanAnswer& answer, std::size_t key_size) {
      return answer.keys.size() == answer.groups.size() * key_size && std::ranges::all_of(answer.best, is_ranked);
    };
    if (!std::ranges::equal(reply.answers, expected.key_sizes, is_answer)) return false;
    const auto& [classes, keys, offers, most_free] = reply.census;
    if (!expected.census) return classes.empty();
    return most_free.size() == expected.census->room.size() &&
           keys.size() == classes.size() * expected.census->key_size() &&
           std::ranges::all_of(classes, exists, &CensusAnswer::Class::sample) &&
           std::ranges::all_of(offers, exists, &CensusAnswer::Offer::row);
  }

  ShardPeers::Peer peer_;
  Duration timeout_;
  std::uint64_t number_ = 0;
  std::shared_ptr<std::vector<bool>> rows_ = std::make_shared<std::vector<bool>>();
};

}  // namespace

std::unique_ptr<Shard> remote_shard(ShardPeers::Peer peer, Duration timeout) {
  return std::make_unique<RemoteShard>(std::move(peer), timeout);
}

ShardPeers::ShardPeers(Runtime& runtime, const std::vector<std::string>& names, ShardHello hello)
    : runtime_(runtime), hello_(std::move(hello)) {
  for (const std::string& name : names)
    check_peer_security(names_.emplace_back(PeerAddress::parse(name)), runtime.has_tls());
  if (names_.empty()) return;
  look();
  looker_ = std::jthread([this](const std::stop_token& stop) {
    for (std::unique_lock lock(mutex_);
         !stopped_.wait_for(lock, stop, kLookEvery, [&] { return stop.stop_requested(); }); lock.lock()) {
      lock.unlock();
      look();
    }
  });
}

void ShardPeers::look() {
  std::set<PeerAddress> addresses;
  std::size_t unresolved = 0;
  for (const PeerAddress& name : names_) {
    const std::vector<PeerAddress> found = name.resolve();
    unresolved += found.empty() ? 1 : 0;
    std::ranges::copy_if(found, std::inserter(addresses, addresses.end()),
                         [&](const PeerAddress& each) { return runtime_.has_tls() || each.is_loopback(); });
  }
  std::unique_lock lock(mutex_);
  if (std::exchange(unresolved_, unresolved) < unresolved)
    spdlog::warn("{} of the names in --shard-peers have no address", unresolved);
  revision_ += std::erase_if(known_, [&](const auto& entry) { return !addresses.contains(entry.first); });
  std::vector<std::pair<Known*, std::future<absl::Status>>> probes;
  for (const PeerAddress& address : addresses) {
    Known& known = known_[address];
    if (!known.peer.client) known.peer = {address, std::make_shared<PeerClient>(runtime_, address), random_id()};
    const auto answer = std::make_shared<std::promise<absl::Status>>();
    probes.emplace_back(&known, answer->get_future());
    known.peer.client->call(hello_, kHelloTimeout, [answer](absl::StatusOr<PeerMessage> reply) {
      answer->set_value(reply_as<Hello>(std::move(reply)).status());
    });
  }
  for (auto& [known, answer] : probes) {
    lock.unlock();
    const absl::Status status = answer.get();
    lock.lock();
    if (std::chrono::steady_clock::now() >= known->shunned_until) note(*known, status);
  }
}

void ShardPeers::note(Known& known, const absl::Status& status) {
  if (std::exchange(known.answers, status.ok()) == status.ok()) return;
  ++revision_;
  if (status.ok()) return spdlog::info("shard {} is in use", known.peer.address.text());
  spdlog::warn("shard {} is lost, and its nodes go elsewhere: {}", known.peer.address.text(),
               std::string(status.message()));
}

void ShardPeers::failed(const PeerAddress& address, const absl::Status& why) {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(address);
  if (found == known_.end()) return;
  note(found->second, why);
  found->second.shunned_until = std::chrono::steady_clock::now() + kShunFor;
}

std::vector<ShardPeers::Peer> ShardPeers::answering() const {
  const std::lock_guard lock(mutex_);
  std::vector<Peer> peers;
  for (const auto& [address, known] : known_) {
    if (known.answers == true) peers.push_back(known.peer);
  }
  return peers;
}

std::size_t ShardPeers::lost() const {
  const std::lock_guard lock(mutex_);
  return unresolved_ + std::ranges::count_if(known_, [](const auto& entry) { return entry.second.answers == false; });
}

}  // namespace berth
