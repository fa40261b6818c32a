// Puts kube-scheduler's recorded cases through real scheduling cycles, with plans, shards and node actors' accounts.
// tests/command/test_conformance.py compares every score, but through `explain`, which judges each node singly.
#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "framework/profile/enabled_plugins.h"
#include "kube/files/scheduler_config.h"
#include "plugins/builtin.h"
#include "simulation/input/loader.h"
#include "simulation/world.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

nlohmann::json read_recorded(const std::filesystem::path& file) { return nlohmann::json::parse(std::ifstream(file)); }

KubernetesRelease release_of_case(const std::filesystem::path& folder) {
  KubernetesRelease release;
  if (std::ifstream named(folder / "release"); named) named.ignore(2) >> release.minor;
  std::ifstream file(folder / "feature-gates.txt");
  for (std::string gate; std::getline(file, gate, ',');)
    release.feature_gates.emplace_back(gate.substr(0, gate.find('=')), gate.find("=true") != std::string::npos);
  return release;
}

std::vector<Object> objects_of_case(const std::filesystem::path& folder) {
  const Registry registry = builtin_registry();
  SchedulerConfig config = read_scheduler_config(folder / "config.json");
  config.release = release_of_case(folder);
  simulation::Loader loader(schema_for(registry, config), Time());
  loader.add_path(folder / "cluster.json");
  return simulation::World(registry, {.scheduler = {config}, .only_creates = true}, loader.finish()).objects();
}

std::set<std::string> best_recorded_nodes(const nlohmann::json& feasible) {
  std::map<std::int64_t, std::set<std::string>> by_total;
  for (const auto& [node, scores] : feasible.items()) {
    std::int64_t total = 0;
    for (const nlohmann::json& score : scores) total += score.get<std::int64_t>();
    by_total[total].insert(node);
  }
  return by_total.rbegin()->second;
}

// Berth leaves this phrase out of the messages of pods that have no claims.
std::string without_deallocation(const std::string& message) {
  return absl::StrReplaceAll(message, {{"no new claims to deallocate, ", ""}});
}

void expect_as_recorded(const Decision& decision, const nlohmann::json& recorded) {
  if (!recorded["feasible"].empty()) {
    EXPECT_EQ(decision.result, Decision::Result::kScheduled) << decision.message;
    EXPECT_TRUE(best_recorded_nodes(recorded["feasible"]).contains(decision.node)) << decision.node;
    return;
  }
  EXPECT_EQ(without_deallocation(decision.message), without_deallocation(recorded["message"]));
  std::set<std::string> victims;
  for (const PodPtr& victim : decision.victims) victims.insert(victim->key());
  const nlohmann::json preemption = {{"node", decision.node}, {"victims", victims}};
  EXPECT_EQ(decision.node.empty() ? nlohmann::json() : preemption, recorded["preemption"]);
}

TEST(RecordedCases, TheFastPathDecidesAsKubeSchedulerDid) {
  std::size_t pods = 0;
  std::size_t pods_with_scans = 0;
  for (const std::filesystem::path& folder : std::filesystem::directory_iterator("tests/conformance")) {
    const nlohmann::json recorded = read_recorded(folder / "expected.json");
    const std::vector<Object> objects = objects_of_case(folder);
    Rig::Options options{.profile = read_recorded(folder / "config.json")["profiles"][0].dump(),
                         .shards = 3,
                         .release = release_of_case(folder)};
    for (const auto& answer : recorded.items()) {
      SCOPED_TRACE(testing::Message() << folder.filename() << " " << answer.key());
      // Each pod was asked about alone.
      Rig rig(options);
      for (const Object& object : objects) {
        const Pod* pod = object_as<Pod>(&object);
        if (pod == nullptr || pod->key() == answer.key() || !recorded.contains(pod->key())) rig.put(object);
      }
      rig.run();
      const auto decision =
          std::ranges::find(rig.decisions, answer.key(), [](const Decision& each) { return each.pod->key(); });
      ASSERT_NE(decision, rig.decisions.end());
      expect_as_recorded(*decision, answer.value());
      ++pods;
      pods_with_scans += rig.shards.scans != 0 ? 1 : 0;
    }
  }
  EXPECT_GT(pods, 1500);
  EXPECT_GT(pods_with_scans, pods * 3 / 4);
}

}  // namespace
}  // namespace berth
