#include "simulation/world.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "framework/profile/enabled_plugins.h"
#include "plugins/builtin.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"

namespace berth::simulation {
namespace {

constexpr int kNodes = 9;

struct Note : Meta {
  std::int64_t count = 0;
};

// A world with shards that answer on this thread.
struct Sandbox {
  explicit Sandbox(const std::string& yaml, const std::function<void(Registry&)>& extend = nullptr) {
    if (extend) extend(registry);
    Loader loader(schema_for(registry, {}), {});
    loader.add_text(yaml, "input");
    world.emplace(registry, World::Options{.shards = &shards}, loader.finish());
    world->settle();
  }

  // What the store holds, which must also be what the scheduler sees.
  std::map<std::string, std::string> nodes_of_pods() {
    std::map<std::string, std::string> stored;
    std::map<std::string, std::string> seen;
    for (const Object& object : world->objects()) {
      if (const Pod* pod = object_as<Pod>(&object)) stored[pod->name] = pod->node_name;
    }
    Handle& handle = world->driver().scheduler().handle();
    for (const auto& [uid, placed] : handle.cluster().placed()) seen[placed.pod->name] = placed.pod->node_name;
    for (const PodPtr& pod : handle.pending_pods()) seen[pod->name] = "";
    EXPECT_EQ(stored, seen);
    return stored;
  }

  Registry registry = builtin_registry();
  InlineShards shards{registry.kernels(), native_instruction_set(), 2};
  std::optional<World> world;
};

std::string workload_yaml(const char* kind, const char* name, int replicas, const char* more = "") {
  return fmt::format(
      "---\n{{apiVersion: apps/v1, kind: {0}, metadata: {{name: {1}}}, spec: {{replicas: {2}, "
      "selector: {{matchLabels: {{app: {1}}}}}, template: {{metadata: {{labels: {{app: {1}}}}}, "
      "spec: {{containers: [{{name: c, resources: {{requests: {{cpu: 1}}}}}}], {3}}}}}}}}}\n",
      kind, name, replicas, more);
}

std::string cluster_yaml() {
  std::string yaml;
  for (int i = 0; i < kNodes; ++i) {
    yaml += fmt::format(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: n{0}, labels: {{kubernetes.io/hostname: n{0}, "
        "zone: z{1}}}}}, status: {{allocatable: {{cpu: 4, memory: 1Gi, pods: 9}}}}}}\n",
        i, i % 3);
  }
  return yaml + workload_yaml("DaemonSet", "agent", 1, "priority: 9") +
         workload_yaml("StatefulSet", "db", 5, "priority: 5") + workload_yaml("Deployment", "batch", 8) +
         workload_yaml("Deployment", "web", 9,
                       "priority: 1, topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, "
                       "whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]") +
         "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, "
         "spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}\n"
         "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: all}, spec: {hard: {pods: 40}}}\n";
}

void edit_at_random(World& world, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](std::size_t limit) { return static_cast<std::int64_t>(random() % limit); };
  for (int step = 0; step < 3; ++step) {
    const ObjectId node = *std::next(world.index().nodes().begin(), below(world.index().nodes().size()));
    const std::uint64_t edit = random() % 6;
    if (edit == 0) world.fail_node(node);
    if (edit == 1) world.drain({node});
    if (edit == 2) world.delete_node(node);
    if (edit == 3) world.set_unschedulable(world.add_node_like(node, fmt::format("new-{}", step)), false);
    if (edit == 4) world.scale(world.store().find("Deployment", "default", "web"), below(25));
    if (edit == 5) world.scale(world.store().find("StatefulSet", "default", "db"), below(15));
    world.settle();
  }
}

TEST(Forks, EachEndsAsAFreshWorldWouldAndLeavesNoTrace) {
  Sandbox forked(cluster_yaml());
  const auto settled = forked.nodes_of_pods();
  std::size_t changed = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(12); ++seed) {
    SCOPED_TRACE(seed);
    Sandbox fresh(cluster_yaml());
    edit_at_random(*fresh.world, seed);
    {
      const World::Fork fork(*forked.world);
      edit_at_random(*forked.world, seed);
      {
        const World::Fork nested(*forked.world);
        edit_at_random(*forked.world, seed + 1000);
      }
      EXPECT_EQ(forked.nodes_of_pods(), fresh.nodes_of_pods());
      EXPECT_EQ(forked.world->history().removals.size(), fresh.world->history().removals.size());
      changed += forked.nodes_of_pods() != settled ? 1 : 0;
    }
    forked.world->settle();
    ASSERT_EQ(forked.nodes_of_pods(), settled);
  }
  EXPECT_GT(changed, 0U);
}

void add_notes(Registry& registry) {
  registry.add_kind<Note>({"NodeName"}, {"example.com/v1", "Note", "notes", true},
                          [](const Field& object, Note& note) { note.count = object["status"]["count"].int64(); });
}

// Sends a write as a plugin would, and returns its outcome.
absl::Status write_through(Sandbox& sandbox, Write write) {
  absl::Status outcome = absl::UnknownError("no answer");
  sandbox.world->driver().scheduler().handle().outbox().send(std::move(write),
                                                             [&](const absl::Status& status) { outcome = status; });
  sandbox.world->settle();
  return outcome;
}

TEST(PluginWrites, LandWithTheOutcomesOfAnApiServer) {
  using Verb = ApiWrite::Verb;
  Sandbox sandbox(cluster_yaml(), add_notes);
  const auto note = [&] { return sandbox.world->driver().scheduler().handle().cluster().get<Note>("default", "n"); };
  const auto write = [&](Verb verb, const char* body, std::string version = "") {
    return write_through(sandbox,
                         ApiWrite{verb, {"example.com/v1", "notes", "default", "n"}, body, "", std::move(version)});
  };
  EXPECT_TRUE(absl::IsNotFound(write(Verb::kPatch, "{}")));
  ASSERT_TRUE(write(Verb::kCreate, R"({"metadata":{"finalizers":["f"]},"status":{"count":1}})").ok());
  EXPECT_TRUE(absl::IsAborted(write(Verb::kCreate, "{}")));
  const std::string first_version = note()->resource_version;
  EXPECT_TRUE(write(Verb::kPatch, R"({"status":{"count":2}})", first_version).ok());
  EXPECT_TRUE(absl::IsAborted(write(Verb::kPatch, R"({"status":{"count":3}})", first_version)));
  EXPECT_TRUE(absl::IsInvalidArgument(write(Verb::kPatch, R"({"status":{"count":"many"}})")));
  EXPECT_EQ(note()->count, 2);
  EXPECT_TRUE(write(Verb::kDelete, "").ok());
  EXPECT_TRUE(note()->terminating);
  EXPECT_TRUE(write(Verb::kPatch, R"({"metadata":{"finalizers":null}})").ok());
  EXPECT_EQ(note(), nullptr);
}

TEST(PluginWrites, AnEvictionSpendsItsBudget) {
  Sandbox sandbox(cluster_yaml());
  World& world = *sandbox.world;
  for (const ObjectId node : ObjectIds(world.index().nodes())) world.set_unschedulable(node, true);
  const auto evict = [&](const char* name) {
    return write_through(sandbox, RequestEviction{std::get<PodPtr>(world.store().get("Pod", "default", name).object)});
  };
  EXPECT_TRUE(evict("web-0").ok());
  EXPECT_FALSE(evict("web-1").ok());
  EXPECT_EQ(sandbox.nodes_of_pods().at("web-9"), "");
}

TEST(Settling, EndsThoughAPluginsTimerComesBackForEver) {
  Sandbox sandbox(cluster_yaml());
  Handle& handle = sandbox.world->driver().scheduler().handle();
  int ticks = 0;
  std::function<void()> tick = [&] {
    ++ticks;
    handle.at(handle.now() + std::chrono::seconds(1), tick);
  };
  tick();
  sandbox.world->settle();
  EXPECT_GT(ticks, 1);
}

}  // namespace
}  // namespace berth::simulation
