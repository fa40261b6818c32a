#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "framework/config/release.h"
#include "framework/config/settings.h"

namespace berth {

enum class Point : std::uint8_t {
  kPreEnqueue,
  kQueueSort,
  kPreFilter,
  kFilter,
  kPostFilter,
  kPreScore,
  kScore,
  kReserve,
  kPermit,
  kPreBind,
  kBind,
  kPostBind,
};

// As a configuration file spells them, in the order of Point.
inline constexpr std::array<std::string_view, 12> kPointNames = {"preEnqueue", "queueSort", "preFilter", "filter",
                                                                 "postFilter", "preScore",  "score",     "reserve",
                                                                 "permit",     "preBind",   "bind",      "postBind"};

struct PluginRef {
  std::string name;
  std::int32_t weight = 0;  // 0: not given.
  Settings source;          // For messages about this entry.
};

struct PluginSet {
  std::vector<PluginRef> enabled;
  std::vector<PluginRef> disabled;
};

struct PluginArgs {
  PluginRef plugin;
  Settings args;  // Without apiVersion and kind.
};

// A profile as written. Profile merges it with the registry's defaults and checks the names.
struct ProfileConfig {
  std::string scheduler_name{kDefaultSchedulerName};
  PluginSet multi_point;
  std::array<PluginSet, kPointNames.size()> points;
  std::vector<PluginArgs> args;
  Settings source;
};

struct ExtenderConfig {
  struct ManagedResource {
    std::string name;
    bool ignored_by_scheduler = false;
  };
  // The *_pem fields have decoded data.
  struct Tls {
    bool insecure = false;
    std::string server_name;
    std::string cert_file, key_file, ca_file;
    std::string cert_pem, key_pem, ca_pem;
  };

  std::string url_prefix;
  std::string filter_verb, prioritize_verb, preempt_verb, bind_verb;
  std::int64_t weight = 0;
  bool enable_https = false;
  Tls tls;
  Duration timeout = std::chrono::seconds(5);
  bool node_cache_capable = false;
  bool ignorable = false;
  std::vector<ManagedResource> managed_resources;
};

struct ClientConfig {
  std::string kubeconfig;
  double qps = 0;  // Zero: the API server's own pace. Negative: no limit.
  std::int32_t burst = 100;
};

struct LeaderElectionConfig {
  bool enabled = true;
  Duration lease_duration = std::chrono::seconds(15);
  Duration renew_deadline = std::chrono::seconds(10);
  Duration retry_period = std::chrono::seconds(2);
  std::string name = "kube-scheduler";
  std::string ns = "kube-system";
};

// A KubeSchedulerConfiguration with its defaults applied.
struct SchedulerConfig {
  std::vector<ProfileConfig> profiles{1};
  std::vector<ExtenderConfig> extenders;
  ClientConfig client;
  LeaderElectionConfig leader_election;
  Duration initial_backoff = std::chrono::seconds(1);
  Duration max_backoff = std::chrono::seconds(10);
  Settings source;
  KubernetesRelease release;          // Not from the file.
  std::vector<std::string> warnings;  // About the file, for the log.
};

}  // namespace berth
