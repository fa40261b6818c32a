// Plans moves in a dry run, on 5,000 nodes with 100,000 pods of 2,000 workloads. Each line has the plans, the CPU
// seconds for all of them, and the milliseconds of the longest turn, which is the most that a new pod waits for them.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "plugins/moves/mover.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

constexpr int kNodes = 5000;
constexpr int kWorkloads = 2000;
constexpr int kReplicas = 50;
constexpr std::int64_t kNodeMillis = 32'000;

using Constrain = std::function<void(PodShape&, const std::string& app)>;

// Each node gets twenty pods of different workloads, which ask for about half of it.
void scatter(Rig& rig, const Constrain& constrain) {
  for (int i = 0; i < kNodes; ++i)
    rig.put(make_node(fmt::format("n{}", i), kNodeMillis, {{std::string(kZoneLabel), std::to_string(i % 3)}}));
  std::mt19937 random(1);
  for (int workload = 0; workload < kWorkloads; ++workload) {
    const std::string app = fmt::format("app{}", workload);
    PodShape shape = make_shape(100 * (1 + static_cast<std::int64_t>(random() % 15)), app);
    shape.controller = {"apps/v1", "ReplicaSet", app, app};
    constrain(shape, app);
    rig.put(std::make_shared<const ReplicaSet>(ReplicaSet{{"default", app}, LabelSelector::nothing(), kReplicas}));
    const PodPtr model = make_pod("", shape);
    for (int i = 0; i < kReplicas; ++i) {
      rig.put(edited(model, [&](Pod& pod) {
        pod.name = pod.uid = fmt::format("{}-{}", app, i);
        pod.node_name = fmt::format("n{}", (workload * kReplicas + i + workload / 100 * 7) % kNodes);
        pod.ready = true;
      }));
    }
  }
}

void report(const char* what, const std::string& goal, const Constrain& constrain, int waiting_pods = 0) {
  Rig rig({.profile = fmt::format("{{plugins: {{multiPoint: {{enabled: [{{name: Fragmentation}}, {{name: {0}}}]}}}}, "
                                  "pluginConfig: [{{name: {0}, args: {{dryRun: true}}}}]}}",
                                  goal)});
  std::size_t plans = 0;
  rig.cluster().index<Mover>().on_ended = [&](const MovePlan& /*plan*/, const PlanResult& /*result*/) { ++plans; };
  scatter(rig, constrain);
  for (int i = 0; i < waiting_pods; ++i)
    rig.put(make_pod(fmt::format("large-{}", i), make_shape(kNodeMillis - std::int64_t{100} * i, "large")));
  const auto cpu_seconds = [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  const double began = cpu_seconds();
  double longest = 0;
  bool is_first = true;
  for (bool is_busy = true; is_busy; is_first = false) {
    const double turn_began = cpu_seconds();
    is_busy = rig.scheduler.run(rig.now, 1) <= rig.now;
    // The first cycle sends the whole cluster to the shards.
    if (!is_first || waiting_pods == 0) longest = std::max(longest, cpu_seconds() - turn_began);
    rig.sent.clear();
  }
  fmt::print("{}\t{}\t{:.1f}\t{:.0f}\n", what, plans, cpu_seconds() - began, 1000 * longest);
  std::fflush(stdout);
}

void leave_free(PodShape& /*shape*/, const std::string& /*app*/) {}

void keep_apart(PodShape& shape, const std::string& app) {
  shape.anti_affinity.required = {term_for(app, kHostnameLabel)};
  shape.spread = {{std::string(kZoneLabel), LabelSelector::equal_to({{"app", app}}), 2}};
}

void pin(PodShape& shape, const std::string& /*app*/) { shape.node_selector = {{"label", "lost"}}; }

}  // namespace
}  // namespace berth

int main() {
  using namespace berth;  // NOLINT(google-build-using-namespace)
  report("Consolidation", "Consolidation", leave_free);
  report("With anti-affinity and a zone spread on every pod", "Consolidation", keep_apart);
  report("With pods that no other node takes", "Consolidation", pin);
  report("Room for 100 unlike pods of most of a node", "Defragmentation", leave_free, 100);
}
