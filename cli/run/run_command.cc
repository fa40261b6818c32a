#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "actors/random_id.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/run/decision_log.h"
#include "cli/run/endpoints.h"
#include "cli/run/metrics.h"
#include "cli/run/run_config.h"
#include "cli/run/shadow.h"
#include "cli/run/start_up.h"
#include "cli/signals.h"
#include "framework/json/json_text.h"
#include "framework/support/input_error.h"
#include "kube/client/live_cluster.h"
#include "kube/client/snapshot.h"

namespace berth {
namespace {

constexpr Duration kDrainTimeout = std::chrono::seconds(5);
constexpr Duration kScrapeTimeout = std::chrono::seconds(10);
constexpr Duration kStuckAfter = std::chrono::seconds(60);

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string new_identity() { return fmt::format("{}_{:016x}", host_name(), random_id()); }

// Berth's identities end in 16 digits, and kube-scheduler's in a UUID.
bool is_another_scheduler(const std::string& lease_holder) {
  return !lease_holder.empty() && lease_holder.substr(lease_holder.rfind('_') + 1).size() != 16;
}

// Exits without running destructors, since a replica that has lost its Lease must not send the Bindings still queued.
[[noreturn]] void exit_now(const absl::Status& why) {
  spdlog::error("stopping: {}", std::string(why.message()));
  std::_Exit(1);
}

std::string advertised_address(const RunFlags& flags) {
  if (flags.peer_listen.empty()) return "";
  PeerAddress address = PeerAddress::parse(flags.peer_listen);
  check_peer_security(address, flags.sharding.tls.enabled());
  if (!flags.peer_advertise.empty()) return PeerAddress::parse(flags.peer_advertise).text();
  if (address.is_unspecified()) address.host = host_name();
  return address.text();
}

class LiveScheduler final : private SchedulerObserver {
 public:
  LiveScheduler(const RunFlags& flags, const Registry& registry, const SchedulerOptions& options,
                const Connection& connection)
      : flags_(flags),
        config_(options.config),
        peer_address_(advertised_address(flags)),
        api_(request_metrics_.observed(connection), {config_.client.qps, config_.client.burst}),
        cluster_(api_, host_name(), schema_for(registry, config_)),
        runtime_(flags.sharding.shards, flags.sharding.peers.empty() && flags.peer_listen.empty()
                                            ? std::nullopt
                                            : std::optional(flags.sharding.tls)),
        engine_(runtime_, registry, {options, flags.sharding.shards, flags.sharding.peers}, cluster_) {
    engine_.call([this](Scheduler& scheduler, Time /*now*/) {
      log_warnings(scheduler);
      metrics_.emplace(scheduler);
      scheduler.add_observer(&decisions_);
      scheduler.add_observer(this);
      if (flags_.shadow)
        shadow_.emplace(scheduler, decisions_, std::bind_front(&Metrics::on_shadow_verdict, &*metrics_));
    });
    if (flags.serving.secure_port != 0) endpoints_.emplace(flags.serving, api_.connection(), routes());
  }

  void run_until(const StopSignal& stop) {
    absl::StatusOr<std::string> cluster_id;
    while (!(cluster_id = read_cluster_id(api_.connection())).ok()) {
      spdlog::warn("waiting for the API server: {}", std::string(cluster_id.status().message()));
      if (stop.wait(2)) return;
    }
    if (!flags_.shadow) {
      const std::string identity = new_identity();
      replica_.emplace(
          runtime_, engine_, cluster_, api_,
          ReplicaOptions{flags_.data_dir, *cluster_id, config_.leader_election, identity, flags_.peer_listen,
                         peer_address_, flags_.parallel, exit_now, flags_.ignore_unfenceable_pods});
      has_replica_ = true;
      decisions_.keep_in(flags_.data_dir);
    }
    engine_.start();
    stop.wait();
    spdlog::info("stopping");
    if (replica_) replica_->drain_and_release(kDrainTimeout);
    endpoints_.reset();
    engine_.stop();
    if (shadow_) std::cout << shadow_->summary() << '\n' << shadow_->verdict("\n  ") << '\n';
  }

 private:
  void on_synced() override {
    synced_ = true;
    spdlog::info("the view of {} is complete", api_.connection().server);
  }

  std::map<std::string, Endpoints::Route> routes() {
    using Body = absl::StatusOr<std::string>;
    const auto alive = [this](const std::string&) {
      return engine_.call([](Scheduler&, Time) {}, kStuckAfter)
                 ? Body("ok")
                 : absl::UnavailableError("the scheduler does not answer");
    };
    const auto ready = [this](const std::string&) {
      return synced_ ? Body("ok") : absl::UnavailableError("the first lists have not arrived");
    };
    const auto scrape = [this](const std::string&) {
      const auto text = std::make_shared<std::string>();
      const auto read = [this, text](Scheduler&, Time) {
        const ReplicaStatus status = has_replica_ ? replica_->status() : ReplicaStatus();
        *text = metrics_->scrape(status, engine_.shard_health(), config_.leader_election.name,
                                 flags_.shadow || is_another_scheduler(status.lease_holder));
      };
      return engine_.call(read, kScrapeTimeout) ? Body(*text + request_metrics_.scrape())
                                                : absl::UnavailableError("the scheduler does not answer");
    };
    return {{"/healthz", {.get = alive}},
            {"/livez", {.get = alive}},
            {"/readyz", {.get = ready}},
            {"/metrics", {"text/plain; version=0.0.4", scrape}},
            {"/configz",
             {"application/json",
              [this](const std::string&) {
                return json_text({{"componentconfig", nlohmann::json::parse(config_to_json(config_, true))}}) + '\n';
              }}},
            {"/decisions", {"application/json", [this](const std::string& pod) { return decisions_.to_json(pod); }}}};
  }

  const RunFlags& flags_;
  SchedulerConfig config_;
  std::string peer_address_;
  RequestMetrics request_metrics_;
  ApiClient api_;
  LiveCluster cluster_;
  Runtime runtime_;
  std::optional<Metrics> metrics_;
  DecisionLog decisions_{[this](const Pod& pod, std::string why) { cluster_.note_choice(pod, std::move(why)); }};
  std::optional<Shadow> shadow_;
  std::atomic<bool> synced_ = false;
  std::atomic<bool> has_replica_ = false;
  Engine engine_;
  std::optional<Replica> replica_;
  std::optional<Endpoints> endpoints_;
};

}  // namespace

int execute(const RunFlags& flags, const Registry& registry) {
  const StopSignal stop;
  SchedulerOptions options = options_for_run(flags);
  if (!flags.write_config_to.empty()) {
    options.config.release = release_for_files(flags.release);
    log_role(flags, options.config);
    const ReadOnlyScheduler checked(registry, options, {}, {});
    if (!(std::ofstream(flags.write_config_to) << config_to_json(options.config, false) << '\n').flush())
      throw InputError(flags.write_config_to + ": " + std::strerror(errno));
    return 0;
  }
  std::ignore = advertised_address(flags);  // Refuses bad peer flags before any wait.
  const Connection connection = load_connection(options.config.client.kubeconfig, flags.master);
  const std::optional<KubernetesRelease> release = await_release(flags, registry, options, connection, stop);
  if (!release) return 0;
  options.config.release = *release;
  log_role(flags, options.config);
  LiveScheduler(flags, registry, options, connection).run_until(stop);
  return 0;
}

}  // namespace berth
