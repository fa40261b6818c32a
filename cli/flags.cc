#include "cli/flags.h"

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <spdlog/spdlog.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/logging.h"

namespace berth {
namespace {

constexpr const char* kExamples = R"(Examples:
  berth dump --kubeconfig FILE > dump.json           Save a cluster, without secrets
  berth simulate -f dump.json --apply new.yaml       Would this change fit?
  berth capacity -f dump.json --fit deployment/web   How many more replicas fit?
  berth explain shop/web-0 --kubeconfig FILE         Why is it pending, or why there?
  berth run --shadow --kubeconfig FILE               Judge another scheduler's choices, writing nothing
  berth run --config scheduler.yaml                  Schedule a cluster
  berth ledger verify --kubeconfig FILE              Compare the ledger with the cluster)";

// kube-scheduler's flags that mean nothing here.
constexpr std::array kIdleSwitches = {"disable-http2-serving", "permit-address-sharing",
                                      "permit-port-sharing",   "authentication-tolerate-lookup-failure",
                                      "contention-profiling",  "profiling",
                                      "log-json-split-stream", "log-text-split-stream"};
constexpr std::array kIdleOptions = {"cert-dir",
                                     "http2-max-streams-per-connection",
                                     "tls-cipher-suites",
                                     "tls-sni-cert-key",
                                     "authentication-token-webhook-cache-ttl",
                                     "requestheader-allowed-names",
                                     "requestheader-client-ca-file",
                                     "requestheader-extra-headers-prefix",
                                     "requestheader-group-headers",
                                     "requestheader-uid-headers",
                                     "requestheader-username-headers",
                                     "authorization-webhook-cache-authorized-ttl",
                                     "authorization-webhook-cache-unauthorized-ttl",
                                     "kube-api-content-type",
                                     "allow-metric-labels",
                                     "allow-metric-labels-manifest",
                                     "disabled-metrics",
                                     "show-hidden-metrics-for-version",
                                     "log-flush-frequency",
                                     "log-json-info-buffer-size",
                                     "log-text-info-buffer-size",
                                     "vmodule"};
constexpr const char* kIdleGroup = "Accepted from kube-scheduler, without effect";

void add_output(CLI::App& app, bool& json) {
  app.add_option_function<std::string>(
         "-o,--output", [&json](const std::string& format) { json = format == "json"; }, "table or json")
      ->check(CLI::IsMember({"table", "json"}));
}

CLI::Option* add_files(CLI::App& app, std::vector<std::string>& files) {
  return app.add_option("-f,--filename", files, "A YAML or JSON file, a folder, or - for standard input; repeats")
      ->allow_extra_args(false);
}

void add_config(CLI::App& app, std::string& config) {
  app.add_option("--config", config, "A KubeSchedulerConfiguration file");
}

void add_release(CLI::App& app, ReleaseFlags& flags) {
  app.add_option("--kubernetes-version,--emulated-version", flags.version,
                 "Decide as this release does, such as 1.36; by default the server's, or 1.34 for files");
  app.add_option("--feature-gates", flags.feature_gates, "NAME=true,NAME=false,... in place of the release's defaults")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all();
}

void add_tls(CLI::App& app, PeerTls& tls) {
  app.add_option("--peer-cert", tls.cert_file, "Certificate for mutual TLS between Berth's processes");
  app.add_option("--peer-key", tls.key_file, "Its private key");
  app.add_option("--peer-ca", tls.ca_file, "The authority that signs peers' certificates, and no others");
}

void add_sharding(CLI::App& app, ShardFlags& flags) {
  app.add_option("--shards", flags.shards, "Shard threads in this process")
      ->check(CLI::Range(1, 256))
      ->capture_default_str();
  app.add_option("--shard-peers", flags.peers, "Shard processes: HOST:PORT,...")->delimiter(',');
  add_tls(app, flags.tls);
}

void add_duration(CLI::App& app, const std::string& name, std::optional<Duration>& value, const std::string& help) {
  const auto set = [&value, name](const std::string& text) {
    value = parse_duration(text);
    if (!value) throw CLI::ValidationError(name, "must be a duration such as 15s");
  };
  app.add_option_function<std::string>(name, set, help);
}

// An empty value, as from a shell variable that is not set, must not pass for a question that was answered.
std::string refuse_empty(const std::string& value) { return value.empty() ? "must not be empty" : ""; }

void add_cluster(CLI::App& app, std::string& kubeconfig, std::string& context) {
  app.add_option("--kubeconfig", kubeconfig, "Read a live cluster; by default $KUBECONFIG");
  app.add_option("--context", context, "The kubeconfig's context; by default its current one");
}

void declare(CLI::App& app, WorldFlags& flags) {
  add_files(app, flags.files)->allow_extra_args();
  add_cluster(app, flags.kubeconfig, flags.context);
  app.add_option("--apply", flags.apply, "Change objects as kubectl apply would, and roll them out; repeats")
      ->type_name("FILE");
  app.add_option("-n,--namespace", flags.ns, "Of a workload that a flag names, and of applied objects that state none");
  app.add_option("--fail-nodes", flags.fail_nodes, "Make these nodes unreachable; repeats")->type_name("SELECTOR");
  CLI::Option* drain = app.add_option("--drain", flags.drain, "Cordon these nodes, and evict within budgets; repeats")
                           ->type_name("SELECTOR");
  app.add_option("--max-surge", flags.max_surge, "Drain this many nodes at a time, each after adding its replacement")
      ->needs(drain)
      ->check(CLI::Range(0, 1'000'000));
  app.add_option("--max-unavailable", flags.max_unavailable, "Drain this many more at a time, which then come back")
      ->needs(drain)
      ->check(CLI::Range(0, 1'000'000));
  app.add_option("--workload-kinds", flags.workload_kinds, "Says where other kinds keep their pod templates; repeats")
      ->type_name("FILE");
  add_config(app, flags.config);
  add_release(app, flags.release);
  app.add_option("--seed", flags.seed, "Settles ties between equal nodes");
  app.add_option("-o,--output", flags.output, "table (a summary), wide (every row) or json")
      ->check(CLI::IsMember({"table", "wide", "json"}));
  add_sharding(app, flags.sharding);
}

void declare(CLI::App& app, SimulateFlags& flags) {
  declare(app, flags.world);
  app.add_option("--fail-each", flags.fail_each, "Fail the nodes of each value of this label, one value at a time")
      ->type_name("LABEL")
      ->check(refuse_empty);
  app.add_option("--fail-on", flags.fail_on, "Exit with status 3 if any of these is in the result")
      ->delimiter(',')
      ->check(CLI::IsMember({"pending", "new-pending", "preemption", "blocked", "outage", "lost", "unmodelled"}));
  app.add_option("--pool-label", flags.pool_label, "The node label to sum up by; by default a well-known one");
  app.add_option("--html", flags.html, "Also write a report to this file");
  app.footer(
      "Examples:\n  berth simulate -f dump.json --apply new.yaml --fail-on new-pending\n"
      "  berth simulate --kubeconfig FILE --fail-each topology.kubernetes.io/zone");
}

void declare(CLI::App& app, CapacityFlags& flags) {
  app.add_option("--fit", flags.fit,
                 "How many more replicas of this workload, or copies of this pod, fit without preemption")
      ->type_name("KIND/NAME");
  app.add_option("--add-like", flags.add_like, "How many nodes like this one the pending pods need")->type_name("NODE");
  app.add_flag("--removable", flags.removable, "List nodes that can all be drained and deleted");
  declare(app, flags.world);
  app.footer("Example:\n  berth capacity -f dump.json --fit deployment/web -n shop");
}

void declare(CLI::App& app, DumpFlags& flags) {
  add_cluster(app, flags.kubeconfig, flags.context);
  add_config(app, flags.config);
  add_release(app, flags.release);
  app.add_option("--keep-annotation", flags.kept_annotations,
                 "Keep annotations that start with this, beside those that Berth reads; repeats")
      ->type_name("PREFIX");
  app.add_option("-o,--output", "json, the only format")->check(CLI::IsMember({"json"}));
  app.footer("Example:\n  berth dump --kubeconfig ~/.kube/config > dump.json");
}

void declare(CLI::App& app, ExplainFlags& flags) {
  app.add_option(
      "pods", flags.pods,
      "[NAMESPACE/]POD, or a workload such as deployment/NAME or podgroup/NAME; by default every pending pod");
  app.add_option("-n,--namespace", flags.ns, "Where to look for them");
  app.add_option("--node", flags.node, "Also say how this node judges each pod");
  CLI::Option* files = add_files(app, flags.files);
  app.add_option("--kubeconfig", flags.kubeconfig, "Read a live cluster; by default $KUBECONFIG")->excludes(files);
  app.add_option("--context", flags.context, "The kubeconfig's context; by default its current one")->excludes(files);
  add_config(app, flags.config);
  add_release(app, flags.release);
  app.add_option("--seed", flags.seed, "Settles ties between equal nodes");
  add_output(app, flags.json);
  app.add_flag("--all-nodes", flags.all_nodes, "List every node, and not only the leading ones");
  app.add_option("--data-dir", flags.data_dir, "A replica's folder, for the decisions that it has recorded");
  app.footer("Example:\n  berth explain shop/web-0 --kubeconfig ~/.kube/config");
}

void declare(CLI::App& app, ServeShardFlags& flags) {
  app.add_option("--listen", flags.listen, "HOST:PORT")->required();
  add_tls(app, flags.tls);
}

void declare(CLI::App& app, LedgerFlags& flags) {
  const auto choose = [&flags](const std::string& action) { flags.verify = action == "verify"; };
  app.add_option_function<std::string>("action", choose, "show or verify")
      ->required()
      ->check(CLI::IsMember({"show", "verify"}));
  app.add_option("--data-dir", flags.data_dir, "The scheduler's folder")->capture_default_str();
  app.add_option("--kubeconfig", flags.kubeconfig, "The cluster to verify against; by default $KUBECONFIG");
  add_output(app, flags.json);
}

void declare(CLI::App& app, ServingFlags& flags) {
  app.option_defaults()->group("Health and metrics");
  app.add_option("--bind-address", flags.bind_address)->capture_default_str();
  app.add_option("--secure-port", flags.secure_port, "HTTPS port; 0 serves nothing")
      ->check(CLI::Range(0, 65535))
      ->capture_default_str();
  CLI::Option* cert = app.add_option("--tls-cert-file", flags.cert_file, "By default a self-signed certificate");
  cert->needs(app.add_option("--tls-private-key-file", flags.key_file));
  app.add_option("--tls-min-version", flags.min_version)
      ->check(CLI::IsMember({"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"}));
  app.add_option("--client-ca-file", flags.client_ca_file,
                 "Accept client certificates of this authority; by default the cluster's");
  app.add_option("--authentication-kubeconfig", flags.authentication_kubeconfig,
                 "For TokenReviews; by default the scheduler's own");
  app.add_option("--authorization-kubeconfig", flags.authorization_kubeconfig, "For SubjectAccessReviews; likewise");
  app.add_flag("--authentication-skip-lookup", flags.skip_lookup, "Do not fetch the cluster's client authority");
  app.add_option("--authorization-always-allow-paths", flags.open_paths)->delimiter(',')->capture_default_str();
}

void declare(CLI::App& app, RunFlags& flags) {
  add_config(app, flags.config);
  add_release(app, flags.release);
  app.add_option("--kubeconfig", flags.kubeconfig,
                 "By default the configuration's, $KUBECONFIG, or the pod's service account");
  app.add_option("--master", flags.master, "The API server's address, in place of the kubeconfig's");
  app.add_option("--kube-api-qps", flags.qps,
                 "Writes a second (by default, the API server's pace); negative for no limit");
  app.add_option("--kube-api-burst", flags.burst, "Their burst (100)");
  app.add_option("--write-config-to", flags.write_config_to, "Write the configuration to this file and exit");
  add_duration(app, "--pod-max-in-unschedulable-pods-duration", flags.sweep_after,
               "Retry a waiting pod after this long without an event (5m); 0 never does");
  app.add_option("--data-dir", flags.data_dir, "Where the ledger is kept")->capture_default_str();
  app.add_option("--seed", flags.seed, "Settles ties between equal nodes");
  CLI::Option* shadow =
      app.add_flag("--shadow", flags.shadow, "Write nothing; judge the pods that other schedulers bind");
  app.option_defaults()->group("Replicas and shards");
  const auto elect = [&flags](const std::string& text) {
    if (!absl::SimpleAtob(text, &flags.leader_elect.emplace()))
      throw CLI::ValidationError("--leader-elect", "must be true or false");
  };
  app.add_flag("--leader-elect")->description("On by default; --leader-elect=false for a single process")->each(elect);
  add_duration(app, "--leader-elect-lease-duration", flags.lease_duration, "15s");
  add_duration(app, "--leader-elect-renew-deadline", flags.renew_deadline, "10s");
  add_duration(app, "--leader-elect-retry-period", flags.retry_period, "2s");
  app.add_option("--leader-elect-resource-name", flags.lease_name, "kube-scheduler");
  app.add_option("--leader-elect-resource-namespace", flags.lease_namespace, "kube-system");
  app.add_option("--leader-elect-resource-lock")->check(CLI::IsMember({"leases"}));
  CLI::Option* listen =
      app.add_option("--peer-listen", flags.peer_listen, "HOST:PORT for other replicas; keeps standbys warm");
  app.add_option("--peer-advertise", flags.peer_advertise, "HOST:PORT that they should dial, if that differs")
      ->needs(listen);
  app.add_flag("--ignore-unfenceable-pods", flags.ignore_unfenceable_pods,
               "On taking over without the ledger, reserve nothing for pods that cannot be fenced (unsafe)");
  app.add_flag("--parallel", flags.parallel, "All replicas decide; the leader checks and binds")
      ->needs(listen)
      ->excludes(shadow);
  add_sharding(app, flags.sharding);
  declare(app, flags.serving);
  app.option_defaults()->group(kIdleGroup);
  for (const char* name : kIdleSwitches) app.add_flag(std::string("--") + name);
  for (const char* name : kIdleOptions) app.add_option(std::string("--") + name);
  app.option_defaults()->group("Options");
}

void declare(CLI::App& app, RbacFlags& flags) {
  app.add_option("--config", flags.config, "A KubeSchedulerConfiguration, for its plugins and its Lease");
  app.add_option("--name", flags.name, "The name of the roles")->capture_default_str();
}

void declare_plugin_flags(CLI::App& app, const Registry& registry, Labels& values) {
  for (const Registry::Flag& flag : registry.flags()) {
    CLI::Option* option = app.add_option_function<std::string>(
        flag.name, [&values, &flag](const std::string& value) { values.set(flag.name, value); }, flag.help);
    if (flag.check) option->check(flag.check);
  }
}

// As it would be typed into a shell.
std::string command_line_of(const std::vector<std::string>& arguments) {
  std::string line = "berth";
  for (const std::string& each : arguments) {
    const bool is_plain = !each.empty() && each.find_first_of(" \t\n!\"#$&'()*;<>?[\\]`{|}") == std::string::npos;
    line += ' ' + (is_plain ? each : '\'' + absl::StrReplaceAll(each, {{"'", "'\\''"}}) + '\'');
  }
  return line;
}

}  // namespace

Invocation parse_flags(int argc, char** argv, const Registry& registry) {
  CLI::App app("Berth: a Kubernetes scheduler for large clusters.", "berth");
  app.set_version_flag("--version", "berth " BERTH_VERSION)->group("Options");
  app.footer(kExamples)->require_subcommand(1);
  Invocation invocation;
  int verbosity = 0;
  std::string log_format = "text";
  const auto add = [&]<class Flags>(const char* name, const char* help, Flags defaults) {
    CLI::App* command = app.add_subcommand(name, help)->footer("");
    if constexpr (std::is_same_v<Flags, RunFlags>) command->option_defaults()->take_last();
    const auto flags = std::make_shared<Flags>(std::move(defaults));
    declare(*command, *flags);
    if constexpr (requires { flags->plugin_flags; }) declare_plugin_flags(*command, registry, flags->plugin_flags);
    command->add_option("-v,--v", verbosity, "Log verbosity: 2 or more logs each decision");
    command->add_option("--logging-format", log_format)->check(CLI::IsMember({"text", "json"}));
    return command->final_callback([&invocation, flags] { invocation = *flags; });
  };
  const CLI::App* run = add("run", "Schedule a live cluster", RunFlags());
  add("simulate", "Say what would happen to a cluster after a change or a failure",
      SimulateFlags{.command_line = command_line_of({argv + 1, argv + argc})});
  add("capacity", "Say how many more replicas fit, or which nodes to add or remove", CapacityFlags());
  add("dump", "Save a cluster's objects for simulate and capacity, without secrets", DumpFlags());
  add("explain", "Say why a pod is pending, or where it would go", ExplainFlags());
  add("shard", "Serve a share of the nodes", ServeShardFlags());
  add("rbac", "Print the roles that the enabled plugins need", RbacFlags());
  add("ledger", "Show the ledger, or compare it with the cluster", LedgerFlags());

  std::vector<std::string> arguments(std::reverse_iterator(argv + argc), std::reverse_iterator(argv + 1));
  const std::string first = arguments.empty() ? "" : arguments.back();
  if (first.empty()) arguments.emplace_back("--help");
  if (first.starts_with('-') && first != "-h" && first != "--help" && first != "--version")
    arguments.emplace_back("run");
  // kube-scheduler takes -v=2.
  for (std::string& argument : arguments) argument.insert(0, argument.starts_with("-v=") ? "-" : "");
  try {
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return NothingToDo{app.exit(error) == 0 && !first.empty() ? 0 : 2};
  }
  set_up_logging(verbosity, log_format == "json");
  for (const CLI::Option* option : run->get_options()) {
    if (option->get_group() == kIdleGroup && option->count() != 0)
      spdlog::warn("{} has no effect in Berth", option->get_name());
  }
  return invocation;
}

const char* berth_version() { return BERTH_VERSION; }

}  // namespace berth
