#include "cli/inputs.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "cli/progress.h"
#include "framework/profile/profile.h"
#include "kube/client/http_extender.h"
#include "kube/files/scheduler_config.h"
#include "simulation/world.h"

namespace berth {

SchedulerOptions options_from_config(const std::string& path) {
  SchedulerOptions options;
  if (!path.empty()) options.config = read_scheduler_config(path);
  options.extenders = make_extenders(options.config.extenders);
  return options;
}

SchedulerOptions options_for_questions(const std::string& path, const Registry& registry) {
  SchedulerOptions options = options_from_config(path);
  if (constexpr const char* kGuarantee = "CriticalPodGuarantee"; path.empty() && registry.find(kGuarantee) != nullptr)
    options.config.profiles.front().multi_point.enabled.push_back({kGuarantee});
  return options;
}

Connection connect_to(const std::string& kubeconfig, const std::string& context, const ReleaseFlags& release,
                      SchedulerConfig& config) {
  Connection connection = load_connection(kubeconfig.empty() ? config.client.kubeconfig : kubeconfig, "", context);
  const absl::StatusOr<KubernetesRelease> found = release_of_server(release, connection);
  if (!found.ok()) throw std::runtime_error("reading the version: " + std::string(found.status().message()));
  config.release = *found;
  return connection;
}

std::vector<Object> load_files(const std::vector<std::string>& paths, const Registry& registry,
                               const SchedulerConfig& config, Time now) {
  simulation::Input input = [&] {
    Progress progress;
    simulation::Loader loader(schema_for(registry, config), now,
                              [&](std::size_t objects) { progress.show("Loading", objects, "objects"); });
    for (const std::string& path : paths) loader.add_path(path);
    return loader.finish();
  }();
  log_remarks(input, config.release);
  const simulation::World world(registry, {.scheduler = {config}, .start = now, .only_creates = true},
                                std::move(input));
  for (const auto& [id, refusal] : world.history().refusals)
    spdlog::warn("{}: {} of its pods would not be created: {}", refusal.workload, refusal.pods, refusal.reason);
  for (const auto& [object, reason] : world.history().unmodelled.all()) spdlog::warn("{}: {}", object, reason);
  return world.objects();
}

void log_remarks(const simulation::Input& input, const KubernetesRelease& release) {
  warn_of_newer_kubelets(input.kubelet_versions, release);
  for (const std::string& warning : input.warnings) spdlog::warn("{}", warning);
  for (const std::string& notice : input.notices) spdlog::info("{}", notice);
}

ReadOnlyScheduler::ReadOnlyScheduler(const Registry& registry, SchedulerOptions options,
                                     const std::vector<Object>& objects, Time now)
    : scheduler_(registry, std::move(options), {this}) {
  log_warnings(scheduler_);
  for (const Object& object : objects) scheduler_.apply({object}, now);
}

const Profile& judging_profile(const Scheduler& scheduler, const Pod& pod) {
  const auto profiles = scheduler.profiles();
  const auto own = std::ranges::find(profiles, pod.shape->scheduler_name, &Profile::name);
  return own != profiles.end() ? **own : *profiles.front();
}

void log_warnings(const Scheduler& scheduler) {
  for (const std::string& warning : scheduler.warnings()) spdlog::warn("{}", warning);
}

}  // namespace berth
