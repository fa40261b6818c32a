// A scheduler with a feature of its own: a TeamQuota limits the running pods of one team, across all namespaces.
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "cli/app.h"
#include "framework/json/field.h"
#include "framework/plugin/holds.h"
#include "framework/plugin/metrics.h"
#include "plugins/builtin.h"

using namespace berth;

// The kind. Berth fills in the metadata.
struct TeamQuota : Meta {
  std::int64_t max_pods = 0;
  std::int64_t reported_pods = -1;
};

void decode_quota(const Field& object, TeamQuota& quota) {
  object["spec"].allow_only("maxPods");
  quota.reported_pods = object["status"]["pods"].int64(-1);
  // If this throws, max_pods stays 0, so a quota that cannot be read holds its team's pods.
  quota.max_pods = object["spec"]["maxPods"].int32(0, 0);
}

const std::string* team_of(const Pod& pod) { return pod.labels().find("example.com/team"); }

Ptr<TeamQuota> quota_of(const Cluster& cluster, const Pod& pod) {
  const std::string* team = team_of(pod);
  return team != nullptr ? cluster.get<TeamQuota>("", *team) : nullptr;
}

// Counts each team's bound and reserved pods as they come and go.
struct TeamCounts final : ClusterIndex {
  explicit TeamCounts(const Cluster& /*cluster*/) {}

  void pod_added(const Pod& pod, const NodeInfo& /*node*/) override { count(pod, 1); }
  void pod_removed(const Pod& pod, const NodeInfo& /*node*/) override { count(pod, -1); }
  void count(const Pod& pod, int change) {
    const std::string* team = team_of(pod);
    if (team == nullptr) return;
    pods[*team] += change;
    if (pods[*team] == 0) pods.erase(*team);
    changed.insert(*team);
  }
  [[nodiscard]] std::int64_t of(const std::string& team) const { return pods.contains(team) ? pods.at(team) : 0; }

  std::map<std::string, std::int64_t> pods;
  std::set<std::string> changed;  // Teams whose status may be out of date.
};

// Keeps a pod waiting, with a reason, while its team is at its quota.
class QuotaPlugin final : public PreFilterPlugin {
 public:
  explicit QuotaPlugin(const PluginContext& context)
      : cluster_(context.handle.cluster()), counts_(context.handle.cluster().index<TeamCounts>()) {
    context.args.allow_only({});
    wake_on<TeamQuota>();
    wake_on<Pod>([](const Pod& /*waiting*/, const Pod* before, const Pod* /*after*/) {
      return before != nullptr && team_of(*before) != nullptr;
    });
  }

  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& pod) override {
    const Ptr<TeamQuota> quota = quota_of(cluster_, pod);
    if (!quota || counts_.of(quota->name) < quota->max_pods) return Status::skip();
    if (!quota->unreadable.empty())
      return Status::unresolvable("TeamQuota " + quota->name + " cannot be read: " + quota->unreadable);
    return Status::unresolvable("team " + quota->name + " is at its quota of " + std::to_string(quota->max_pods) +
                                " pods");
  }

 private:
  const Cluster& cluster_;
  const TeamCounts& counts_;
};

// The filter sees only this process's view. A hold makes the limit last through crashes, failover and --parallel,
// because the ledger also counts the Bindings that a former leader may still land.
class QuotaHolds final : public HoldSource {
 public:
  explicit QuotaHolds(Handle& handle) : cluster_(handle.cluster()) {}

  // A team without a quota is counted too, so that a new quota needs no recount().
  std::span<const Hold> holds_of(const Pod& pod, const NodeInfo& /*node*/) override {
    const std::string* team = team_of(pod);
    if (team == nullptr) return {};
    const Ptr<TeamQuota> quota = quota_of(cluster_, pod);
    hold_ = {*team, 1, quota ? quota->max_pods : kNoLimit};
    return {&hold_, 1};
  }

 private:
  const Cluster& cluster_;
  Hold hold_;
};

// Keeps each quota's status true, and reports it as a metric.
class QuotaController final : public Controller {
 public:
  explicit QuotaController(Handle& handle) : handle_(handle), counts_(handle.cluster().index<TeamCounts>()) {
    handle.metrics().on_scrape([this](MetricSet& metrics) {
      handle_.cluster().for_each<TeamQuota>([&](const Ptr<TeamQuota>& quota) {
        metrics.gauge("example_team_pods", "Bound and reserved pods of a team.", {{"team", quota->name}},
                      static_cast<double>(counts_.of(quota->name)));
      });
    });
  }

  void on_change(const Change& change) override {
    if (const auto* quota = object_as<TeamQuota>(&change.object)) counts_.changed.insert(quota->name);
  }

  // Writes at most once a second, which also spaces out the repeats of a write that fails.
  void reconcile() override {
    if (handle_.now() < next_write_ || counts_.changed.empty()) return;
    next_write_ = handle_.now() + std::chrono::seconds(1);
    for (const std::string& team : std::exchange(counts_.changed, {})) {
      const Ptr<TeamQuota> quota = handle_.cluster().get<TeamQuota>("", team);
      if (!quota || quota->reported_pods == counts_.of(team)) continue;
      handle_.write({.target = {"example.com/v1", "teamquotas", "", team, "status"},
                     .body = R"({"status":{"pods":)" + std::to_string(counts_.of(team)) + "}}",
                     .uid = quota->uid},
                    [this, team](const absl::Status& outcome) {
                      if (is_worth_repeating(outcome)) counts_.changed.insert(team);
                    });
    }
  }

 private:
  Handle& handle_;
  TeamCounts& counts_;
  Time next_write_{};
};

int main(int argc, char** argv) {
  Registry registry = builtin_registry();
  registry.add<QuotaPlugin>("TeamQuota");
  registry.add_kind<TeamQuota>(
      {"TeamQuota"}, {.api_version = "example.com/v1", .name = "TeamQuota", .resource = "teamquotas", .optional = true},
      decode_quota);
  registry.add_holds("TeamQuota", [](Handle& handle) { return std::make_unique<QuotaHolds>(handle); });
  registry.add_controller<QuotaController>("TeamQuota");
  registry.add_rights("TeamQuota", {"example.com", "teamquotas/status", {"patch"}});
  return run_app(argc, argv, registry);
}
