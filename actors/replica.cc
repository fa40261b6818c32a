#include "actors/replica.h"

#include <absl/status/statusor.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "actors/leader_link.h"
#include "actors/ledger_actor.h"
#include "actors/random_id.h"
#include "framework/ledger/elector.h"
#include "framework/policy/policy_controller.h"
#include "kube/client/lease_client.h"

namespace berth {
namespace {

constexpr std::size_t kMaxLoggedCorrections = 20;
constexpr std::size_t kMaxQueuedWrites = 4;

void log_corrections(const std::vector<std::string>& corrections) {
  for (std::size_t i = 0; i < std::min(corrections.size(), kMaxLoggedCorrections); ++i)
    spdlog::info("ledger corrected: {}", corrections[i]);
  spdlog::info("scheduling, after {} corrections to the ledger", corrections.size());
}

}  // namespace

// Lives on the coordinator's thread, serve() aside.
class Replica::Parts final : public SchedulerObserver {
 public:
  Parts(Runtime& runtime, Scheduler& scheduler, LeaderLink::Post post, ClusterBackend& backend, ApiClient& api,
        ReplicaOptions options, LedgerStore::Opened opened)
      : options_(std::move(options)),
        post_(std::move(post)),
        lost_history_(opened.ledger.header.lost_history),
        writer_(runtime, std::move(opened.store)),
        grantor_(scheduler, std::move(opened.ledger.state), ports(backend)),
        lease_api_(api, options_.election, post_),
        elector_(scheduler.handle(), lease_api_, options_.election, options_.identity, options_.peer_address, hooks()),
        feed_(scheduler.handle(), grantor_.ledger()),
        controller_(scheduler, [this] { return grantor_.may_schedule(); }),
        dealer_(scheduler),
        proposer_(scheduler, options_.identity),
        link_(runtime, scheduler.handle(), post_, options_.identity, grantor_, options_.parallel ? &proposer_ : nullptr,
              [this] { return queued_writes_ > kMaxQueuedWrites; }) {
    scheduler.add_observer(&controller_);
    scheduler.add_observer(this);
  }

  void look_at_lease(std::function<void()> done) {
    options_.election.enabled ? elector_.look(std::move(done)) : done();
  }

  void on_synced() override {
    // The store was locked before the lists began, so its last user had gone.
    if (!options_.election.enabled)
      return take_over(lost_history_ ? std::nullopt : std::optional(grantor_.ledger().position), true);
    spdlog::info("contending for Lease {}/{} as {}", options_.election.ns, options_.election.name, options_.identity);
    elector_.start();
  }

  void serve(PeerMessage request, const PeerServer::Reply& reply) {
    post_([this, request = std::move(request), reply] {
      const auto* pull = std::get_if<LedgerPull>(&request);
      const auto* proposals = options_.parallel ? std::get_if<Proposals>(&request) : nullptr;
      if (!elector_.leads()) return reply(Refusal{"this replica does not lead"});
      if (pull != nullptr) return feed_.pull(*pull, reply);
      if (proposals != nullptr) return dealer_.receive(*proposals, reply);
      reply(Refusal{"this replica serves only its ledger and, with --parallel, pods"});
    });
  }

  void listen(Runtime& runtime, const PeerAddress& address) {
    server_.emplace(runtime, address, std::bind_front(&Parts::serve, this));
  }

  [[nodiscard]] bool is_drained() const {
    return !grantor_.may_schedule() || (grantor_.is_flushed() && grantor_.figures().open_grants == 0);
  }

  void resign(std::function<void()> done) {
    grantor_.stop();
    elector_.release(std::move(done));
  }

  [[nodiscard]] ReplicaStatus status() const {
    const bool leads = !options_.election.enabled || elector_.leads();
    const LedgerPosition held = grantor_.ledger().position;
    const std::uint64_t behind =
        committed_.sequence - (held.epoch == committed_.epoch ? std::min(held.sequence, committed_.sequence) : 0);
    return {leads,
            grantor_.may_schedule(),
            grantor_.figures(),
            dealer_.figures(),
            feed_.standbys(),
            leads ? feed_.lag() : behind};
  }

 private:
  Grantor::Ports ports(ClusterBackend& backend) {
    Grantor::Ports ports{.publish = [this](const BatchPtr& batch) { feed_.publish(batch); },
                         .on_failure = options_.on_fatal,
                         .on_taken_over = log_corrections};
    ports.store = [this](const BatchPtr& batch, const std::function<void(absl::Status)>& done) {
      ++queued_writes_;
      writer_.write(batch, [this, done](const absl::Status& outcome) {
        post_([this, done, outcome] {
          --queued_writes_;
          done(outcome);
        });
      });
    };
    ports.catch_up = [this, &backend](const std::function<void()>& done) {
      backend.catch_up([post = post_, done] { post(done); });
    };
    if (options_.election.enabled)
      ports.commit = [this](LedgerPosition position, std::function<void()> done) {
        elector_.commit(position, std::move(done));
      };
    return ports;
  }

  Elector::Hooks hooks() {
    const auto on_observed = [this](const Lease& lease) {
      committed_ = lease.committed.value_or(LedgerPosition());
      if (!options_.peer_listen.empty()) link_.follow(lease.peer_address);
    };
    const auto on_lost = [this](const absl::Status& why) {
      grantor_.stop();
      options_.on_fatal(why);
    };
    return {on_observed, [this](const Lease& lease, bool idle) { take_over(lease.committed, idle); }, on_lost};
  }

  void take_over(std::optional<LedgerPosition> committed, bool view_is_fresh) {
    link_.follow("");
    const std::size_t open = grantor_.ledger().grants.size();
    if (grantor_.take_over(committed, random_id(), view_is_fresh))
      return spdlog::info("taking over with the whole ledger and {} open grants", open);
    spdlog::info("taking over without the whole ledger: fencing every pending pod");
  }

  ReplicaOptions options_;
  LeaderLink::Post post_;
  bool lost_history_;
  std::size_t queued_writes_ = 0;
  LedgerPosition committed_;
  LedgerWriter writer_;
  Grantor grantor_;
  LeaseClient lease_api_;
  Elector elector_;
  LedgerFeed feed_;
  PolicyController controller_;
  Dealer dealer_;
  Proposer proposer_;
  LeaderLink link_;

  std::optional<PeerServer> server_;
};

Replica::Replica(Runtime& runtime, Engine& engine, ClusterBackend& backend, ApiClient& api, ReplicaOptions options)
    : engine_(engine) {
  const std::optional<PeerAddress> address =
      options.peer_listen.empty() ? std::nullopt : std::optional(PeerAddress::parse(options.peer_listen));
  absl::StatusOr<LedgerStore::Opened> opened = LedgerStore::open(options.data_dir, options.cluster_id);
  if (!opened.ok()) throw std::runtime_error(std::string(opened.status().message()));
  if (!opened->damage.empty())
    spdlog::warn("the ledger was damaged, and is being rebuilt from the cluster: {}", opened->damage);
  engine.call([&](Scheduler& scheduler, Time /*now*/) {
    parts_ = std::make_unique<Parts>(runtime, scheduler, engine.poster(), backend, api, std::move(options),
                                     std::move(*opened));
  });
  try {
    if (address) parts_->listen(runtime, *address);
  } catch (...) {
    engine.stop();
    throw;
  }
  // The answer must come before the lists begin. Each of its requests has a time-out.
  const auto looked = std::make_shared<std::promise<void>>();
  engine.post([this, looked](Scheduler& /*scheduler*/, Time /*now*/) {
    parts_->look_at_lease([looked] { looked->set_value(); });
  });
  looked->get_future().wait();
}

Replica::~Replica() { engine_.stop(); }

void Replica::drain_and_release(Duration timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (bool drained = false; !drained && std::chrono::steady_clock::now() < deadline;) {
    engine_.call([&](Scheduler& scheduler, Time /*now*/) {
      scheduler.drain();
      drained = parts_->is_drained();
    });
    if (!drained) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const auto released = std::make_shared<std::promise<void>>();
  engine_.post([this, released](Scheduler& /*scheduler*/, Time /*now*/) {
    parts_->resign([released] { released->set_value(); });
  });
  released->get_future().wait_for(timeout);
}

ReplicaStatus Replica::status() const { return parts_->status(); }

}  // namespace berth
