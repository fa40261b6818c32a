#include "cli/run/start_up.h"

#include <absl/status/status.h>
#include <absl/strings/str_join.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "cli/inputs.h"
#include "cli/release.h"
#include "cli/run/endpoints.h"
#include "kube/files/kube_scheduler_rules.h"

namespace berth {
namespace {

constexpr int kSecondsBetweenTries = 2;

std::map<std::string, Endpoints::Route> routes_while_waiting() {
  const auto alive = [](const std::string&) { return absl::StatusOr<std::string>("ok"); };
  const auto ready = [](const std::string&) {
    return absl::StatusOr<std::string>(absl::UnavailableError("the API server has not answered"));
  };
  return {{"/healthz", {.get = alive}}, {"/livez", {.get = alive}}, {"/readyz", {.get = ready}}};
}

void warn_of_clashes(const SchedulerConfig& config, const std::string& lease) {
  if (!config.leader_election.enabled) return;
  const bool is_default =
      std::ranges::count(config.profiles, kDefaultSchedulerName, &ProfileConfig::scheduler_name) != 0;
  const bool shares_lease = lease == "kube-system/kube-scheduler";
  if (is_default && !shares_lease) {
    spdlog::warn(
        "Berth runs as default-scheduler under the Lease {}, not kube-system/kube-scheduler. IF KUBE-SCHEDULER IS "
        "RUNNING, BOTH BIND THE SAME PODS and can overbook nodes. Use its Lease, or give the profile a schedulerName",
        lease);
  } else if (!is_default && shares_lease) {
    spdlog::warn(
        "Berth contends for kube-scheduler's Lease but has no profile called default-scheduler. WHILE BERTH LEADS, "
        "NOBODY SCHEDULES ORDINARY PODS. Set leaderElection.resourceName, or add that profile");
  }
}

}  // namespace

std::optional<KubernetesRelease> await_release(const RunFlags& flags, const Registry& registry,
                                               const SchedulerOptions& options, const Connection& connection,
                                               const StopSignal& stop) {
  absl::StatusOr<KubernetesRelease> release = release_of_server(flags.release, connection);
  if (release.ok()) return *release;
  const ReadOnlyScheduler checked(registry, options, {}, {});
  std::optional<Endpoints> endpoints;
  if (flags.serving.secure_port != 0) endpoints.emplace(flags.serving, connection, routes_while_waiting());
  while (!release.ok()) {
    spdlog::warn("waiting for the API server: {}", std::string(release.status().message()));
    if (stop.wait(kSecondsBetweenTries)) return std::nullopt;
    release = release_of_server(flags.release, connection);
  }
  return *release;
}

void log_role(const RunFlags& flags, const SchedulerConfig& config) {
  const LeaderElectionConfig& election = config.leader_election;
  const std::string lease = election.ns + "/" + election.name;
  const auto name = [](std::string* out, const ProfileConfig& profile) { *out += profile.scheduler_name; };
  spdlog::info("Kubernetes 1.{}; profiles: {}; {}", config.release.minor, absl::StrJoin(config.profiles, ", ", name),
               flags.shadow       ? "a shadow, which writes nothing"
               : election.enabled ? "Lease " + lease
                                  : "no leader election");
  if (!flags.shadow) warn_of_clashes(config, lease);
  // Whoever enables such a plugin means to, so this is a warning only for someone who is checking the file.
  if (const std::vector<std::string> own = plugins_unknown_to_kube_scheduler(config); !own.empty()) {
    spdlog::log(flags.write_config_to.empty() ? spdlog::level::info : spdlog::level::warn,
                "kube-scheduler would refuse this configuration: it has no plugin {}", absl::StrJoin(own, " or "));
  }
}

}  // namespace berth
