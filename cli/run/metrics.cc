#include "cli/run/metrics.h"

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

#include "cli/run/decision_log.h"
#include "framework/plugin/metrics.h"
#include "framework/policy/policy_index.h"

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

void read_policies(const PolicyIndex& index, Readings& out) {
  index.for_each_book([&](const PolicyBook& book) {
    for (UnitId id = 0; id < book.outside(); ++id) {
      const PolicyUnit& unit = book.spec().units[id];
      const prometheus::Labels labels = {{"policy", book.policy()->key()}, {"unit", unit.name}};
      std::int64_t pods = 0;
      std::int64_t largest = 0;
      for (const auto& [name, group] : book.groups()) {
        pods += group.units[id].pods;
        largest = std::max(largest, group.units[id].pods);
      }
      out.gauge("berth_policy_unit_pods", "Bound, reserved and nominated pods in a unit.", pods, labels);
      out.gauge("berth_policy_unit_largest_group_pods",
                "The same for the unit's largest group, to which the cap applies.", largest, labels);
      out.gauge("berth_policy_unit_nodes", "Nodes in a unit.", book.nodes_in(id), labels);
      if (unit.max_count) out.gauge("berth_policy_unit_max_pods", "A unit's maxCount.", *unit.max_count, labels);
    }
  });
}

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
  out.total("berth_fences_total", "Fences sent.", replica.ledger.fences);
  out.total("berth_ledger_commits_total", "Batches committed.", replica.ledger.commits);
  out.total("berth_ledger_corrections_total", "Differences between ledger and cluster found on taking over.",
            replica.ledger.corrections);
  out.gauge("berth_ledger_lag_batches", "How far this standby, or the leader's slowest, is behind.",
            replica.ledger_lag);
  out.gauge("berth_standbys", "Standbys that follow this leader.", replica.standbys);
  for (const auto& [result, count] : {std::pair("accepted", replica.proposals.accepted),
                                      {"conflict", replica.proposals.conflicts},
                                      {"returned", replica.proposals.returned}}) {
    out.total("berth_proposals_total", "Pods dealt to other replicas, by result.", count, {{"result", result}});
  }
}

}  // namespace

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
      histograms("scheduler_scheduling_attempt_duration_seconds", "Time of a scheduling cycle.");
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
};

Metrics::Metrics(Scheduler& scheduler) : scheduler_(scheduler), families_(std::make_unique<Families>()) {
  scheduler.add_observer(this);
}
Metrics::~Metrics() = default;

void Metrics::on_decision(const Decision& decision, Duration took) {
  const prometheus::Labels labels = {{"profile", decision.pod->shape->scheduler_name},
                                     {"result", name_of(decision.result)}};
  families_->attempts.Add(labels).Increment();
  families_->attempt_seconds.Add(labels, doubling(0.001, 15)).Observe(seconds_of(took));
  if (decision.tried_preemption) families_->preemptions.Increment();
  if (!decision.victims.empty()) families_->victims.Observe(static_cast<double>(decision.victims.size()));
}

void Metrics::on_bound(const QueuedPod& pod, const std::string& /*node*/) {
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

std::string Metrics::scrape(const ReplicaStatus& replica, const ShardHealth& shards, const std::string& lease_name) {
  Readings now;
  const QueueSizes sizes = scheduler_.queue_sizes();
  for (const auto& [queue, pods] : {std::pair("active", sizes.active),
                                    {"backoff", sizes.backoff},
                                    {"unschedulable", sizes.unschedulable},
                                    {"gated", sizes.gated}}) {
    now.gauge("scheduler_pending_pods", "Pending pods, by queue.", pods, {{"queue", queue}});
  }
  for (const auto& [state, count] :
       {std::pair("local", shards.local), {"remote", shards.remote}, {"lost", shards.lost}}) {
    now.gauge("berth_shards", "Shards in use, and shard processes that do not answer.", count, {{"state", state}});
  }
  now.gauge("leader_election_master_status", "1 while this replica leads.", replica.leads, {{"name", lease_name}});
  now.gauge("berth_nodes", "Nodes in the scheduler's view.", scheduler_.handle().cluster().node_count());
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  now.gauge("process_resident_memory_bytes", "Resident memory.", pages * sysconf(_SC_PAGESIZE));
  now.total("process_cpu_seconds_total", "User and system CPU time.",
            static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  read_replica(replica, now);
  read_plugins(scheduler_.handle().metrics().scrape(), now);
  read_policies(scheduler_.handle().cluster().index<PolicyIndex>(), now);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) + serializer.Serialize(now.registry.Collect());
}

}  // namespace berth
