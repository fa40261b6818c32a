#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "actors/runtime.h"
#include "cli/release.h"
#include "framework/plugin/registry.h"

namespace berth {

// Flags that were wrong or asked for help; parsing has printed all there is to say.
struct NothingToDo {
  int status = 0;
};

struct ShardFlags {
  std::size_t shards = 1;
  std::vector<std::string> peers;
  PeerTls tls;
};

// What `simulate` and `capacity` have in common: the cluster, and the edits that are made to it.
struct WorldFlags {
  std::vector<std::string> files;
  std::string kubeconfig;
  std::string context;
  std::string config;
  ReleaseFlags release;
  std::uint64_t seed = 0;
  ShardFlags sharding;
  std::vector<std::string> apply;
  std::string ns;
  std::vector<std::string> fail_nodes;
  std::vector<std::string> drain;
  std::size_t max_surge = 0;  // With this and the next at zero, all nodes are drained at once.
  std::size_t max_unavailable = 0;
  std::vector<std::string> workload_kinds;
  std::string output = "table";
};

struct SimulateFlags {
  WorldFlags world;
  std::string fail_each;
  std::vector<std::string> fail_on;
  std::string pool_label;
  std::string html;
  std::string command_line;
};

struct CapacityFlags {
  WorldFlags world;
  std::string fit;
  std::string add_like;
  bool removable = false;
};

struct DumpFlags {
  std::string kubeconfig;
  std::string context;
  std::string config;
  ReleaseFlags release;
  std::vector<std::string> kept_annotations;
};

struct ExplainFlags {
  std::vector<std::string> pods;
  std::string ns;
  std::string node;
  std::string context;
  ReleaseFlags release;
  std::vector<std::string> files;
  std::string kubeconfig;
  std::string config;
  std::uint64_t seed = 0;
  bool json = false;
  bool all_nodes = false;
  std::string data_dir;
};

struct ServeShardFlags {
  std::string listen;
  PeerTls tls;
};

struct RbacFlags {
  std::string config;
  std::string name = "berth";
  Labels plugin_flags;
};

struct LedgerFlags {
  bool verify = false;
  std::string data_dir = "berth-data";
  std::string kubeconfig;
  bool json = false;
};

struct ServingFlags {
  std::string bind_address = "0.0.0.0";
  int secure_port = 10259;
  std::string cert_file;
  std::string key_file;
  std::string client_ca_file;
  std::string min_version;
  std::string authentication_kubeconfig;
  std::string authorization_kubeconfig;
  bool skip_lookup = false;
  std::vector<std::string> open_paths = {"/healthz", "/readyz", "/livez"};
};

// The flags that are std::optional override the configuration file when they are given.
struct RunFlags {
  std::string config;
  std::string kubeconfig;
  std::string master;
  std::optional<double> qps;
  std::optional<int> burst;
  std::optional<bool> leader_elect;
  std::optional<Duration> lease_duration;
  std::optional<Duration> renew_deadline;
  std::optional<Duration> retry_period;
  std::optional<std::string> lease_name;
  std::optional<std::string> lease_namespace;
  std::optional<Duration> sweep_after;
  Labels plugin_flags;
  std::string write_config_to;
  std::string data_dir = "berth-data";
  std::optional<std::uint64_t> seed;
  ShardFlags sharding;
  std::string peer_listen;
  std::string peer_advertise;
  bool parallel = false;
  bool ignore_unfenceable_pods = false;
  bool shadow = false;
  ReleaseFlags release;
  ServingFlags serving;
};

// Each returns the exit status, or throws: InputError for status 2.
inline int execute(const NothingToDo& flags, const Registry& /*registry*/) { return flags.status; }
int execute(const SimulateFlags& flags, const Registry& registry);
int execute(const CapacityFlags& flags, const Registry& registry);
int execute(const DumpFlags& flags, const Registry& registry);
int execute(const ExplainFlags& flags, const Registry& registry);
int execute(const ServeShardFlags& flags, const Registry& registry);
int execute(const LedgerFlags& flags, const Registry& registry);
int execute(const RbacFlags& flags, const Registry& registry);
int execute(const RunFlags& flags, const Registry& registry);

}  // namespace berth
