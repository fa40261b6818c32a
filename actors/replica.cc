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
#include "actors/lease_actor.h"
#include "actors/random_id.h"
#include "actors/task_actor.h"
#include "framework/ledger/view_freshness.h"
#include "storage/ledger_store.h"

namespace berth {
namespace {

constexpr std::size_t kMaxLoggedCorrections = 20;

void log_corrections(const std::vector<LedgerDifference>& corrections) {
  for (std::size_t i = 0; i < std::min(corrections.size(), kMaxLoggedCorrections); ++i)
    spdlog::info("ledger corrected: {}", describe(corrections[i]));
  spdlog::info("scheduling, after {} corrections to the ledger", corrections.size());
}

}  // namespace

// Lives on the coordinator's thread. Only serve(), the on_lost hook and the writer's tasks run on other threads.
class Replica::Parts final : public SchedulerObserver {
 public:
  Parts(Runtime& runtime, Scheduler& scheduler, LeaderLink::Post post, ClusterBackend& backend, ApiClient& api,
        ReplicaOptions options, LedgerStore::Opened opened)
      : options_(std::move(options)),
        post_(std::move(post)),
        lost_history_(opened.ledger.header.lost_history),
        store_(std::move(opened.store)),
        writer_(runtime),
        handle_(scheduler.handle()),
        freshness_(backend, handle_.cluster(), post_, [this] { return grantor_.pods_in_doubt(); }),
        grantor_(scheduler, std::move(opened.ledger.state), ports(),
                 {std::bind_front(&ViewFreshness::catch_up, &freshness_), log_corrections,
                  options_.ignores_unfenceable_pods}),
        feed_(scheduler.handle(), grantor_.ledger()),
        dealer_(scheduler),
        picker_(scheduler, options_.identity),
        link_(runtime, scheduler.handle(), post_, options_.identity, grantor_, options_.parallel ? &picker_ : nullptr) {
    if (options_.election.enabled) {
      lease_.emplace(runtime, api,
                     LeaseActor::Options{options_.election, options_.identity, options_.peer_address, handle_.now(),
                                         post_, [this] { return grantor_.health(); }},
                     hooks());
    }
    scheduler.add_observer(this);
  }

  void look_at_lease(std::function<void()> done) { lease_ ? lease_->look(std::move(done)) : done(); }

  void on_synced() override {
    // The store was locked before the lists began, so its last user had gone.
    if (!lease_)
      return take_over(lost_history_ ? std::nullopt : std::optional(Commitment{grantor_.ledger().position}), true);
    spdlog::info("contending for Lease {}/{} as {}", options_.election.ns, options_.election.name, options_.identity);
    lease_->start();
  }

  void serve(PeerMessage request, const PeerServer::Reply& reply) {
    post_([this, request = std::move(request), reply] {
      const auto* pull = std::get_if<LedgerPull>(&request);
      const auto* picks = options_.parallel ? std::get_if<Picks>(&request) : nullptr;
      if (!leads_ || !lease_) return reply(Refusal{"this replica does not lead"});
      if (pull != nullptr) return feed_.pull(*pull, reply);
      if (picks != nullptr) return dealer_.receive(*picks, reply);
      reply(Refusal{"this replica serves only its ledger and, with --parallel, pods"});
    });
  }

  void listen(Runtime& runtime, const PeerAddress& address) {
    server_.emplace(runtime, address, std::bind_front(&Parts::serve, this));
  }

  [[nodiscard]] bool is_drained() { return !grantor_.may_schedule() || grantor_.is_drained(); }

  void resign(std::function<void()> done) {
    grantor_.stop();
    lease_ ? lease_->release(std::move(done)) : done();
  }

  [[nodiscard]] ReplicaStatus status() const {
    const bool leads = !lease_ || leads_;
    const LedgerPosition own = grantor_.ledger().position;
    const std::uint64_t behind =
        committed_.sequence - (own.epoch == committed_.epoch ? std::min(own.sequence, committed_.sequence) : 0);
    return {leads,
            grantor_.may_schedule(),
            grantor_.figures(),
            dealer_.figures(),
            feed_.standbys(),
            leads ? feed_.lag() : behind,
            lease_ && server_,
            lease_holder_};
  }

 private:
  LedgerPorts ports() {
    LedgerPorts ports{.publish = [this](const BatchPtr& batch) { feed_.publish(batch); },
                      .on_failure = options_.on_fatal,
                      .warn = [](const std::string& text) { spdlog::warn("{}", text); }};
    ports.store = [this](const BatchPtr& batch, const std::function<void(absl::Status)>& done) {
      writer_.post([this, batch, done] { post_([done, outcome = store_->write(*batch)] { done(outcome); }); });
    };
    if (options_.election.enabled) {
      ports.commit = [this](const Commitment& commitment, std::function<void()> done) {
        lease_->commit(commitment, std::move(done));
      };
    }
    return ports;
  }

  Elector::Hooks hooks() {
    const auto on_observed = [this](const Lease& lease) {
      lease_holder_ = lease.holder;
      committed_ = lease.committed ? lease.committed->position : LedgerPosition();
      if (lease.committed) grantor_.observe(*lease.committed);
      if (!options_.peer_listen.empty()) link_.follow(lease.peer_address);
    };
    const auto on_acquired = [this](const Lease& lease, bool view_is_fresh) {
      lease_holder_ = lease.holder;
      take_over(lease.committed, view_is_fresh, lease.made_marker && !lost_history_);
    };
    const auto on_lost = [this](const absl::Status& why) {
      post_([this] { grantor_.stop(); });
      options_.on_fatal(why);
    };
    return {on_observed, on_acquired, [this](Time deadline) { grantor_.set_renew_deadline(deadline); }, on_lost};
  }

  void take_over(const std::optional<Commitment>& committed, bool view_is_fresh, bool made_marker = false) {
    leads_ = true;
    link_.follow("");
    const std::size_t open = grantor_.ledger().grants.size();
    switch (grantor_.take_over(committed, random_id(), freshness_.begin_term(view_is_fresh), made_marker)) {
      case Grantor::Knowledge::kFirstTerm:
        return spdlog::info("taking over for the first time under this Lease");
      case Grantor::Knowledge::kWholeLedger:
        return spdlog::info("taking over with the whole ledger and {} open grants", open);
      case Grantor::Knowledge::kNoOpenGrants:
        return spdlog::info("taking over without the whole ledger: the Lease says that no grant is open");
      case Grantor::Knowledge::kGrantedPods:
        return spdlog::info("taking over without the whole ledger: fencing the pods that the Lease names");
      case Grantor::Knowledge::kNothing:
        return spdlog::info("taking over without the whole ledger: fencing every pending pod");
    }
  }

  ReplicaOptions options_;
  LeaderLink::Post post_;
  bool lost_history_;
  bool leads_ = false;
  std::string lease_holder_;
  LedgerPosition committed_;
  std::unique_ptr<LedgerStore> store_;  // For the writer's thread only.
  TaskActor writer_;                    // The Committer bounds its queue.
  Handle& handle_;
  ViewFreshness freshness_;
  Grantor grantor_;
  LedgerFeed feed_;
  Dealer dealer_;
  Picker picker_;
  LeaderLink link_;
  std::optional<LeaseActor> lease_;  // Absent without leader election.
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
