#include "cli/run/run_config.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>

#include "actors/random_id.h"
#include "cli/inputs.h"
#include "framework/support/input_error.h"
#include "kube/files/scheduler_config.h"
#include "kube/files/settings_file.h"

namespace berth {

SchedulerOptions options_for_run(const RunFlags& flags) {
  SchedulerOptions options = options_from_config(flags.config);
  ClientConfig& client = options.config.client;
  client = {flags.kubeconfig.empty() ? client.kubeconfig : flags.kubeconfig, flags.qps.value_or(client.qps),
            flags.burst.value_or(client.burst)};
  LeaderElectionConfig& election = options.config.leader_election;
  election = {flags.leader_elect.value_or(election.enabled),
              flags.lease_duration.value_or(election.lease_duration),
              flags.renew_deadline.value_or(election.renew_deadline),
              flags.retry_period.value_or(election.retry_period),
              flags.lease_name.value_or(election.name),
              flags.lease_namespace.value_or(election.ns)};
  check_leader_election(election);
  check_resource_lock(options.config);
  if (!election.enabled && !flags.peer_listen.empty())
    throw InputError(std::string(flags.parallel ? "--parallel" : "--peer-listen") + " needs leader election");
  // Parallel replicas break ties differently, so that they do not all pick one node.
  options.seed = flags.seed.value_or(flags.parallel ? random_id() : 0);
  options.take_all_pods = flags.shadow;
  options.describe_choices = true;
  options.plugin_flags = flags.plugin_flags;
  options.sweep_after = flags.sweep_after.value_or(options.sweep_after);
  options.stopwatch = [] { return std::chrono::steady_clock::now().time_since_epoch(); };
  // Reservations age while their Bindings wait for the rate limit, and a pod of higher priority waits behind them.
  if (client.qps > 0) options.max_binding = static_cast<std::size_t>(std::clamp(2 * client.qps, 16.0, 1024.0));
  if (client.qps == 0) options.max_binding = 512;
  return options;
}

std::string config_to_json(const SchedulerConfig& config, bool redacted) {
  using Json = nlohmann::ordered_json;
  const LeaderElectionConfig& election = config.leader_election;
  Json out = {{"apiVersion", "kubescheduler.config.k8s.io/v1"},
              {"kind", "KubeSchedulerConfiguration"},
              {"profiles", Json::array({{{"schedulerName", kDefaultSchedulerName}}})}};
  if (config.source.present()) out.update(Json::parse(settings_to_json(config.source)));
  out["clientConnection"] = {
      {"kubeconfig", config.client.kubeconfig}, {"qps", config.client.qps}, {"burst", config.client.burst}};
  out["leaderElection"] = {{"leaderElect", election.enabled},
                           {"leaseDuration", format_duration(election.lease_duration)},
                           {"renewDeadline", format_duration(election.renew_deadline)},
                           {"retryPeriod", format_duration(election.retry_period)},
                           {"resourceLock", "leases"},
                           {"resourceName", election.name},
                           {"resourceNamespace", election.ns}};
  out["podInitialBackoffSeconds"] = config.initial_backoff / std::chrono::seconds(1);
  out["podMaxBackoffSeconds"] = config.max_backoff / std::chrono::seconds(1);
  for (std::size_t i = 0; redacted && i < config.extenders.size(); ++i) {
    if (!config.extenders[i].tls.key_pem.empty()) out["extenders"][i]["tlsConfig"].erase("keyData");
  }
  return out.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace berth
