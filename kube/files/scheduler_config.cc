#include "kube/files/scheduler_config.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/support/input_error.h"
#include "kube/files/kube_scheduler_rules.h"
#include "kube/files/settings_file.h"

namespace berth {
namespace {

constexpr std::string_view kConfigVersion = "kubescheduler.config.k8s.io/v1";
constexpr std::int64_t kMostInt32 = std::numeric_limits<std::int32_t>::max();

std::string required_text(const Settings& field) {
  if (field.text().empty()) field.reject("must be given");
  return field.text();
}

PluginSet decode_plugin_set(const Settings& set) {
  set.allow_only({"enabled", "disabled"});
  const auto decode = [](const Settings& list) {
    std::vector<PluginRef> plugins;
    for (const Settings& item : list.items()) {
      item.allow_only({"name", "weight"});
      plugins.push_back(
          {required_text(item["name"]), static_cast<std::int32_t>(item["weight"].integer(0, 0, kMostInt32)), item});
    }
    return plugins;
  };
  return {decode(set["enabled"]), decode(set["disabled"])};
}

PluginArgs decode_args(const Settings& item) {
  item.allow_only({"name", "args"});
  const std::string name = required_text(item["name"]);
  const Settings args = item["args"];
  if (args["kind"].present() && !absl::EqualsIgnoreCase(args["kind"].text(), name + "Args"))
    args["kind"].reject("must be " + name + "Args");
  return {{name, 0, item}, args.without({"apiVersion", "kind"})};
}

ProfileConfig decode_profile(const Settings& item) {
  item.allow_only({"schedulerName", "percentageOfNodesToScore", "plugins", "pluginConfig"});
  (void)item["percentageOfNodesToScore"].integer(0, 0, 100);
  const Settings plugins = item["plugins"];
  plugins.allow_only({"multiPoint", "preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score",
                      "reserve", "permit", "preBind", "bind", "postBind", "placementGenerate", "placementScore",
                      "podGroupPostFilter"});
  ProfileConfig profile{item["schedulerName"].text(), decode_plugin_set(plugins["multiPoint"])};
  if (profile.scheduler_name.empty()) profile.scheduler_name = kDefaultSchedulerName;
  for (std::size_t point = 0; point < kPointNames.size(); ++point)
    profile.points[point] = decode_plugin_set(plugins[kPointNames[point]]);
  for (const Settings& args : item["pluginConfig"].items()) profile.args.push_back(decode_args(args));
  profile.source = item;
  return profile;
}

ExtenderConfig decode_extender(const Settings& item) {
  item.allow_only({"urlPrefix", "filterVerb", "preemptVerb", "prioritizeVerb", "weight", "bindVerb", "enableHTTPS",
                   "tlsConfig", "httpTimeout", "nodeCacheCapable", "managedResources", "ignorable"});
  const Settings tls = item["tlsConfig"];
  tls.allow_only({"insecure", "serverName", "certFile", "keyFile", "caFile", "certData", "keyData", "caData"});
  ExtenderConfig extender{
      item["urlPrefix"].text(),
      item["filterVerb"].text(),
      item["prioritizeVerb"].text(),
      item["preemptVerb"].text(),
      item["bindVerb"].text(),
      item["weight"].integer(0, 0, kMostInt32),
      item["enableHTTPS"].boolean(false),
      {tls["insecure"].boolean(false), tls["serverName"].text(), tls["certFile"].text(), tls["keyFile"].text(),
       tls["caFile"].text(), tls["certData"].base64(), tls["keyData"].base64(), tls["caData"].base64()}};
  // An extender without verbs is never called. It only has the scheduler ignore its resources.
  if (!(extender.filter_verb + extender.prioritize_verb + extender.preempt_verb + extender.bind_verb).empty())
    extender.url_prefix = required_text(item["urlPrefix"]);
  if (const Duration timeout = item["httpTimeout"].duration({}); timeout > Duration()) extender.timeout = timeout;
  extender.node_cache_capable = item["nodeCacheCapable"].boolean(false);
  extender.ignorable = item["ignorable"].boolean(false);
  if (!extender.prioritize_verb.empty() && extender.weight == 0)
    item["weight"].reject("must be positive with a prioritizeVerb");
  for (const Settings& resource : item["managedResources"].items()) {
    resource.allow_only({"name", "ignoredByScheduler"});
    extender.managed_resources.push_back(
        {required_text(resource["name"]), resource["ignoredByScheduler"].boolean(false)});
  }
  return extender;
}

ClientConfig decode_client(const Settings& item) {
  item.allow_only({"kubeconfig", "acceptContentTypes", "contentType", "qps", "burst"});
  ClientConfig client{item["kubeconfig"].text()};
  if (const double qps = item["qps"].number(0); qps != 0) client.qps = qps;
  if (const std::int64_t burst = item["burst"].integer(0, 0, kMostInt32); burst != 0)
    client.burst = static_cast<std::int32_t>(burst);
  return client;
}

bool is_lease_lock(const Settings& lock) { return lock.text().empty() || lock.text() == "leases"; }

LeaderElectionConfig decode_election(const Settings& item) {
  item.allow_only({"leaderElect", "leaseDuration", "renewDeadline", "retryPeriod", "resourceLock", "resourceName",
                   "resourceNamespace"});
  LeaderElectionConfig election{item["leaderElect"].boolean(true)};
  for (const auto& [name, field] : {std::pair("leaseDuration", &election.lease_duration),
                                    {"renewDeadline", &election.renew_deadline},
                                    {"retryPeriod", &election.retry_period}}) {
    if (const Duration given = item[name].duration({}); given > Duration()) *field = given;
  }
  if (!item["resourceName"].text().empty()) election.name = item["resourceName"].text();
  if (!item["resourceNamespace"].text().empty()) election.ns = item["resourceNamespace"].text();
  try {
    check_leader_election(election);
  } catch (const InputError& error) {
    item.reject(error.what());
  }
  return election;
}

}  // namespace

void check_leader_election(const LeaderElectionConfig& election) {
  if (election.enabled && (election.lease_duration <= election.renew_deadline ||
                           election.renew_deadline <= election.retry_period || election.retry_period <= Duration())) {
    throw InputError("the lease duration must exceed the renew deadline, and that the retry period");
  }
}

SchedulerConfig decode_scheduler_config(const Settings& file) {
  if (file["kind"].text() != "KubeSchedulerConfiguration") file["kind"].reject("must be KubeSchedulerConfiguration");
  if (file["apiVersion"].text() != kConfigVersion) file["apiVersion"].reject("must be " + std::string(kConfigVersion));
  file.allow_only({"apiVersion", "kind", "parallelism", "leaderElection", "clientConnection", "enableProfiling",
                   "enableContentionProfiling", "percentageOfNodesToScore", "podInitialBackoffSeconds",
                   "podMaxBackoffSeconds", "profiles", "extenders", "delayCacheUntilActive"});
  (void)file["percentageOfNodesToScore"].integer(0, 0, 100);
  (void)file["parallelism"].integer(16, 1, kMostInt32);
  SchedulerConfig config{{}, {}, decode_client(file["clientConnection"]), decode_election(file["leaderElection"])};
  const std::int64_t initial_backoff = file["podInitialBackoffSeconds"].integer(1, 1, kMostInt32);
  config.initial_backoff = std::chrono::seconds(initial_backoff);
  config.max_backoff = std::chrono::seconds(file["podMaxBackoffSeconds"].integer(10, initial_backoff, kMostInt32));
  config.source = file;
  for (const Settings& item : file["profiles"].items()) {
    ProfileConfig profile = decode_profile(item);
    if (std::ranges::count(config.profiles, profile.scheduler_name, &ProfileConfig::scheduler_name) != 0)
      item["schedulerName"].reject("another profile is called \"" + profile.scheduler_name + "\"");
    config.profiles.push_back(std::move(profile));
  }
  if (config.profiles.empty()) config.profiles.emplace_back();
  const auto binds = [](const ExtenderConfig& each) { return !each.bind_verb.empty(); };
  for (const Settings& item : file["extenders"].items()) {
    config.extenders.push_back(decode_extender(item));
    if (std::ranges::count_if(config.extenders, binds) > 1) item["bindVerb"].reject("only one extender may bind");
  }
  config.warnings = refused_by_kube_scheduler(config);
  if (const Settings lock = file["leaderElection"]["resourceLock"]; !is_lease_lock(lock))
    config.warnings.push_back(lock.place() + ": \"" + lock.text() + "\" is ignored; leader election needs leases");
  drop_leftovers(config);
  return config;
}

SchedulerConfig read_scheduler_config(const std::string& path) {
  std::vector<std::string> warnings;
  SchedulerConfig config = decode_scheduler_config(read_settings_file(path, &warnings));
  config.warnings.insert(config.warnings.end(), warnings.begin(), warnings.end());
  return config;
}

void check_resource_lock(const SchedulerConfig& config) {
  const Settings lock = config.source["leaderElection"]["resourceLock"];
  if (config.leader_election.enabled && !is_lease_lock(lock)) lock.reject("must be leases");
}

}  // namespace berth
