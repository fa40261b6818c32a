#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cli/commands.h"
#include "cli/explain/findings.h"
#include "cli/inputs.h"
#include "framework/support/input_error.h"
#include "kube/client/snapshot.h"

namespace berth {
namespace {

std::vector<PodPtr> chosen_pods(const std::vector<Object>& objects, const std::vector<std::string>& names) {
  std::vector<PodPtr> pods;
  absl::flat_hash_map<std::string, PodPtr> by_key;
  for (const Object& object : objects) {
    const auto* pod = std::get_if<PodPtr>(&object);
    if (pod == nullptr) continue;
    if (!names.empty()) by_key[(*pod)->key()] = *pod;
    if (names.empty() && (*pod)->node_name.empty() && !(*pod)->finished && !(*pod)->terminating) pods.push_back(*pod);
  }
  for (const std::string& name : names) {
    const std::string key = name.find('/') == std::string::npos ? "default/" + name : name;
    if (!by_key.contains(key)) throw InputError("there is no pod " + key);
    pods.push_back(by_key[key]);
  }
  return pods;
}

}  // namespace

int execute(const ExplainFlags& flags, const Registry& registry) {
  SchedulerOptions options = options_from_config(flags.config);
  options.seed = flags.seed;
  options.take_all_pods = true;
  const Time now = std::chrono::system_clock::now();
  const std::string& kubeconfig = flags.kubeconfig.empty() ? options.config.client.kubeconfig : flags.kubeconfig;
  std::vector<Object> objects;
  if (flags.files.empty()) {
    const Connection connection = load_connection(kubeconfig);
    const absl::StatusOr<KubernetesRelease> release = release_of_server(flags.release, connection);
    if (!release.ok()) throw std::runtime_error("reading the version: " + std::string(release.status().message()));
    options.config.release = *release;
    objects = read_snapshot(connection, schema_for(registry, options.config));
  } else {
    options.config.release = release_for_files(flags.release);
    objects = load_files(flags.files, schema_for(registry, options.config), now);
  }
  const std::vector<PodPtr> pods = chosen_pods(objects, flags.pods);
  Onlooker onlooker(registry, std::move(options), objects, now);
  std::cout << (flags.json ? R"({"pods":[)" : pods.empty() ? "No pod is pending.\n" : "");
  for (const PodPtr& pod : pods) {
    const Findings findings = examine(onlooker.scheduler(), pod, now);
    if (&pod != pods.data()) std::cout << (flags.json ? ",\n" : "\n");
    flags.json ? void(std::cout << findings_to_json(findings)) : print_findings(findings, std::cout);
  }
  std::cout << (flags.json ? "]}\n" : "");
  return 0;
}

}  // namespace berth
