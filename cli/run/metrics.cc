#include "cli/run/metrics.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <map>
#include <tuple>
#include <utility>

#include "cli/flags.h"
#include "cli/run/decision_log.h"
#include "framework/plugin/metrics.h"

namespace berth {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;
using Histograms = prometheus::Family<prometheus::Histogram>;

prometheus::Histogram::BucketBoundaries doubling(double first, std::size_t count) {
  prometheus::Histogram::BucketBoundaries bounds = {first};
  while (bounds.size() < count) bounds.push_back(bounds.back() * 2);
  return bounds;
}

// Values that are read afresh for each scrape.
class Readings {
 public:
  void gauge(const std::string& name, const std::string& help, auto value, const prometheus::Labels& labels = {}) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(static_cast<double>(value));
  }
  void total(const std::string& name, const std::string& help, auto value, const prometheus::Labels& labels = {}) {
    prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels).Increment(
        static_cast<double>(value));
  }

  prometheus::Registry registry;
};

void read_plugins(const MetricSet& metrics, Readings& out) {
  for (const auto& [name, family] : metrics.families()) {
    try {
      for (const auto& [labels, value] : family.series) {
        const prometheus::Labels named(labels.begin(), labels.end());
        family.type == MetricSet::Type::kGauge ? out.gauge(name, family.help, value, named)
                                               : out.total(name, family.help, value, named);
      }
    } catch (const std::invalid_argument& error) {
      spdlog::warn("a plugin's metric {} is left out: {}", name, error.what());
    }
  }
}

void read_replica(const ReplicaStatus& replica, Readings& out) {
  out.gauge("berth_granting", "1 while this replica leads and has finished taking over.", replica.grants);
  out.gauge("berth_open_grants", "Bindings that may still land.", replica.ledger.open_grants);
  out.gauge("berth_unsettled_fences", "Fenced pods whose outcome has not been seen yet.",
            replica.ledger.unsettled_fences);
  out.gauge("berth_unfenceable_pods", "Pods whose fences fail, and whose room stays reserved.",
            replica.ledger.unfenceable_pods);
  out.gauge("berth_ledger_commit_age_seconds", "How long the commit under way has taken so far.",
            seconds_of(replica.ledger.commit_age));
  out.gauge("berth_ledger_disk_hung", "1 while the ledger's disk does not answer.", replica.ledger.is_disk_hung);
  out.gauge("berth_serves_standbys", "1 if standbys can follow this replica when it leads.", replica.serves_standbys);
  out.total("berth_fences_total", "Fences sent.", replica.ledger.fences);
  out.total("berth_ledger_commits_total", "Batches committed.", replica.ledger.commits);
  out.total("berth_ledger_corrections_total", "Differences between ledger and cluster found on taking over.",
            replica.ledger.corrections);
  out.gauge("berth_ledger_lag_batches", "How far this standby, or the leader's slowest, is behind.",
            replica.ledger_lag);
  out.gauge("berth_standbys", "Standbys that follow this leader.", replica.standbys);
  for (const auto& [result, count] : {std::pair("accepted", replica.picks.accepted),
                                      {"conflict", replica.picks.conflicts},
                                      {"returned", replica.picks.returned}}) {
    out.total("berth_proposals_total", "Pods dealt to other replicas, by result.", count, {{"result", result}});
  }
}

}  // namespace

struct RequestMetrics::Families {
  prometheus::Registry registry;
  Counters& requests = prometheus::BuildCounter()
                           .Name("rest_client_requests_total")
                           .Help("Requests to the API server, by HTTP status.")
                           .Register(registry);
  Histograms& seconds = prometheus::BuildHistogram()
                            .Name("rest_client_request_duration_seconds")
                            .Help("Time of a request to the API server; for a watch, until its first byte.")
                            .Register(registry);
  prometheus::Histogram::BucketBoundaries bounds = {0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60};
};

RequestMetrics::RequestMetrics() : families_(std::make_unique<Families>()) {}
RequestMetrics::~RequestMetrics() = default;

Connection RequestMetrics::observed(Connection connection) {
  std::string host = connection.server.substr(connection.server.find("://") + 3);
  host = host.substr(0, host.find('/'));
  host.erase(0, host.rfind('@') + 1);  // Any user name and password.
  connection.on_exchange = [&families = *families_, host](std::string_view method, int code, Duration took) {
    const std::string verb(method);
    families.requests.Add({{"code", code != 0 ? std::to_string(code) : "<error>"}, {"host", host}, {"method", verb}})
        .Increment();
    families.seconds.Add({{"host", host}, {"verb", verb}}, families.bounds).Observe(seconds_of(took));
  };
  return connection;
}

std::string RequestMetrics::scrape() const {
  return prometheus::TextSerializer().Serialize(families_->registry.Collect());
}

struct Metrics::Families {
  Counters& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Histograms& histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Counters& attempts = counters("scheduler_schedule_attempts_total", "Attempts to schedule a pod, by result.");
  Counters& incoming = counters("scheduler_queue_incoming_pods_total", "Pods that entered a queue, by event.");
  Counters& shadowed =
      counters("berth_shadow_bindings_total", "Other schedulers' bindings, by Berth's verdict on the node.");
  prometheus::Counter& preemptions = counters("scheduler_preemption_attempts_total", "Attempts to preempt.").Add({});
  Histograms& attempt_seconds =
      histograms("scheduler_scheduling_attempt_duration_seconds", "Time of an attempt, with its Binding.");
  prometheus::Histogram& algorithm_seconds =
      histograms("scheduler_scheduling_algorithm_duration_seconds", "Time of a scheduling cycle.")
          .Add({}, doubling(0.001, 15));
  Histograms& point_seconds =
      histograms("scheduler_framework_extension_point_duration_seconds", "Time of all plugins of an extension point.");
  Histograms& pod_seconds =
      histograms("scheduler_pod_scheduling_sli_duration_seconds", "Time from a pod's first attempt to its Binding.");
  Histograms& shadow_gaps =
      histograms("berth_shadow_score_gap", "Points by which another scheduler's node scored below the best.");
  prometheus::Histogram& pod_attempts =
      histograms("scheduler_pod_scheduling_attempts", "Attempts that a pod took.").Add({}, doubling(1, 5));
  prometheus::Histogram& victims =
      histograms("scheduler_preemption_victims", "Victims of a preemption.").Add({}, doubling(1, 7));
  // Finding a series by its labels costs more than a decision does.
  std::map<std::tuple<const char*, Point, Status::Code>, prometheus::Histogram*> by_point;
  std::map<std::pair<std::string_view, std::string_view>, prometheus::Counter*> by_event;
  // When the attempt began, by UID, for the pods that have a node and await their Binding.
  absl::flat_hash_map<std::string, Time> attempts_under_way;
  // Kept once they are at zero, so that a series does not vanish when its pods are bound.
  PodsByPlugin unschedulable;
  Time started = std::chrono::system_clock::now();
};

Metrics::Metrics(Scheduler& scheduler) : scheduler_(scheduler), families_(std::make_unique<Families>()) {
  scheduler.add_observer(this);
}
Metrics::~Metrics() = default;

void Metrics::count_attempt(const Pod& pod, Decision::Result result, Duration took) {
  const prometheus::Labels labels = {{"profile", pod.shape->scheduler_name}, {"result", name_of(result)}};
  families_->attempts.Add(labels).Increment();
  families_->attempt_seconds.Add(labels, doubling(0.001, 15)).Observe(seconds_of(took));
}

void Metrics::after_change(const Change& change) {
  const Pod* pod = families_->attempts_under_way.empty() ? nullptr : object_as<Pod>(&change.object);
  if (pod != nullptr && (change.deleted || !pod->node_name.empty())) families_->attempts_under_way.erase(pod->uid);
}

void Metrics::on_decision(const Decision& decision, Duration took) {
  auto& under_way = families_->attempts_under_way;
  const Time now = scheduler_.handle().now();
  if (decision.result == Decision::Result::kScheduled) {
    under_way[decision.pod->uid] = now;
  } else {
    const auto failed_binding = under_way.extract(decision.pod->uid);
    count_attempt(*decision.pod, decision.result, failed_binding ? now - failed_binding.mapped() : took);
  }
  if (took != Duration()) families_->algorithm_seconds.Observe(seconds_of(took));
  if (decision.tried_preemption) families_->preemptions.Increment();
  if (!decision.victims.empty()) families_->victims.Observe(static_cast<double>(decision.victims.size()));
}

void Metrics::on_bound(const QueuedPod& pod, const std::string& /*node*/) {
  // Another replica may have made the decision.
  const auto attempt = families_->attempts_under_way.extract(pod.pod->uid);
  count_attempt(*pod.pod, Decision::Result::kScheduled,
                scheduler_.handle().now() - (attempt ? attempt.mapped() : pod.first_attempt));
  families_->pod_attempts.Observe(pod.attempts);
  const std::string attempts = pod.attempts < 15 ? std::to_string(pod.attempts) : "15+";
  families_->pod_seconds.Add({{"attempts", attempts}}, doubling(0.01, 20))
      .Observe(seconds_of(scheduler_.handle().now() - pod.first_attempt));
}

void Metrics::on_point(std::string_view profile, Point point, Status::Code code, Duration took) {
  prometheus::Histogram*& series = families_->by_point[{profile.data(), point, code}];
  if (series == nullptr) {
    constexpr std::array kCodes = {"Success", "Error", "Unschedulable", "UnschedulableAndUnresolvable",
                                   "Wait",    "Skip",  "Pending"};
    std::string name(kPointNames[static_cast<std::size_t>(point)]);
    name[0] = absl::ascii_toupper(name[0]);
    series = &families_->point_seconds.Add({{"extension_point", name},
                                            {"profile", std::string(profile)},
                                            {"status", kCodes[static_cast<std::size_t>(code)]}},
                                           doubling(0.0001, 12));
  }
  series->Observe(seconds_of(took));
}

void Metrics::on_queued(std::string_view queue, std::string_view event) {
  prometheus::Counter*& series = families_->by_event[{queue, event}];
  if (series == nullptr)
    series = &families_->incoming.Add({{"queue", std::string(queue)}, {"event", std::string(event)}});
  series->Increment();
}

void Metrics::on_shadow_verdict(const char* verdict, std::optional<std::int64_t> gap) {
  families_->shadowed.Add({{"verdict", verdict}}).Increment();
  if (gap)
    families_->shadow_gaps.Add({}, prometheus::Histogram::BucketBoundaries{0, 1, 2, 5, 10, 20, 50, 100, 200})
        .Observe(static_cast<double>(*gap));
}

std::string Metrics::scrape(const ReplicaStatus& replica, const ShardHealth& shards, const std::string& lease_name,
                            bool is_passive) {
  Readings now;
  const QueueSizes sizes = scheduler_.queue_sizes();
  for (const auto& [queue, pods] : {std::pair("active", sizes.active),
                                    {"backoff", sizes.backoff},
                                    {"unschedulable", sizes.unschedulable},
                                    {"gated", sizes.gated}}) {
    now.gauge("scheduler_pending_pods", "Pending pods, by queue.", pods, {{"queue", queue}});
  }
  for (auto& [names, pods] : families_->unschedulable) pods = 0;
  for (const auto& [names, pods] : scheduler_.unschedulable_pods()) families_->unschedulable[names] = pods;
  for (const auto& [names, pods] : families_->unschedulable) {
    now.gauge("scheduler_unschedulable_pods", "Unschedulable pods, counted for each plugin that rejected them.", pods,
              {{"profile", names.first}, {"plugin", names.second}});
  }
  for (const auto& [state, count] :
       {std::pair("local", shards.local), {"remote", shards.remote}, {"lost", shards.lost}}) {
    now.gauge("berth_shards", "Shards in use, and shard processes that do not answer.", count, {{"state", state}});
  }
  now.gauge("leader_election_master_status", "1 while this replica leads.", replica.leads, {{"name", lease_name}});
  now.gauge("berth_passive", "1 for a shadow, and while another scheduler holds the Lease.", is_passive);
  now.gauge("berth_nodes", "Nodes in the scheduler's view.", scheduler_.handle().cluster().node_count());
  now.gauge("berth_build_info", "Always 1.", 1, {{"version", std::string(berth_version())}, {"compiler", __VERSION__}});
  now.gauge("process_start_time_seconds", "When the process started, in seconds since 1970.",
            seconds_of(families_->started.time_since_epoch()));
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  now.gauge("process_resident_memory_bytes", "Resident memory.", pages * sysconf(_SC_PAGESIZE));
  now.total("process_cpu_seconds_total", "User and system CPU time.",
            static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  read_replica(replica, now);
  read_plugins(scheduler_.handle().metrics().scrape(), now);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) + serializer.Serialize(now.registry.Collect());
}

}  // namespace berth
