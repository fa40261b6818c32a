#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "plugins/volumes/storage.h"
#include "tests/support/generator.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

constexpr const char* kWithGuarantee = "{plugins: {multiPoint: {enabled: [{name: CriticalPodGuarantee}]}}}";

struct Scene {
  std::vector<Object> fixtures;
  std::vector<PodPtr> residents;
  PodPtr critical;

  [[nodiscard]] bool fits_without(const std::function<bool(const Pod&)>& is_gone) const {
    Rig rig({.shards = 0});
    for (const Object& object : fixtures) rig.put(object);
    for (const PodPtr& pod : residents) {
      if (!is_gone(*pod)) rig.put(pod);
    }
    return !rig.scheduler.explain(critical, rig.now).feasible.empty();
  }
};

Scene scene_for(std::uint64_t seed) {
  Generator random(seed);
  Scene scene;
  const auto exclusive = [&](PodShape shape, int percent) {
    if (random.chance(percent)) shape.volumes.push_back({PodVolume::Type::kClaim, "data"});
    return shape;
  };
  scene.fixtures = {
      std::make_shared<const PersistentVolume>(PersistentVolume{{.name = "data"}}),
      std::make_shared<const PersistentVolumeClaim>(PersistentVolumeClaim{
          {.ns = "default", .name = "data", .annotations = {{std::string(kBindCompletedAnnotation), "yes"}}},
          0,
          kReadWriteOncePod,
          false,
          "",
          "",
          "Bound",
          "data"})};
  for (int i = 0; i < 6; ++i) scene.fixtures.emplace_back(random.node("n" + std::to_string(i)));
  for (int i = 0; i < 25; ++i) {
    PodShape shape = exclusive(random.shape(), i == 0 ? 100 : 0);
    if (random.chance(10)) shape.priority = kClusterCriticalPriority;
    scene.residents.push_back(make_pod("p" + std::to_string(i), shape, "n" + std::to_string(random.below(6))));
  }
  PodShape shape = exclusive(random.shape(), 30);
  shape.priority = kClusterCriticalPriority;
  if (random.chance(50)) shape.anti_affinity.required.push_back(term_for(random.pick({"web", "api"}), kZoneLabel));
  scene.critical = make_pod("critical", shape);
  return scene;
}

TEST(CriticalPodGuarantee, APodThatFitsTheEmptiedClusterIsBoundAndNoVictimIsNeedless) {
  int beyond_one_node = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(600) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Scene scene = scene_for(seed);
    Rig rig({kWithGuarantee});
    for (const Object& object : scene.fixtures) rig.put(object);
    for (const PodPtr& pod : scene.residents) rig.put(pod);
    rig.put(scene.critical);
    rig.settle();
    const auto evicted = [&](const Pod& pod) { return rig.node_of(pod.uid).empty(); };
    const std::string node = rig.node_of("critical");
    if (scene.fits_without([](const Pod& pod) { return pod.priority() < kClusterCriticalPriority; })) {
      EXPECT_NE(node, "");
    }
    const bool reached_out = std::ranges::any_of(
        scene.residents, [&](const PodPtr& pod) { return evicted(*pod) && pod->node_name != node; });
    beyond_one_node += reached_out ? 1 : 0;
    for (const PodPtr& victim : scene.residents) {
      if (!evicted(*victim)) continue;
      EXPECT_NE(node, "");
      EXPECT_LT(victim->priority(), kClusterCriticalPriority);
      rig.put(victim);
      const Explanation with_victim = rig.scheduler.explain(scene.critical, rig.now);
      EXPECT_EQ(std::ranges::count(with_victim.feasible, node, &Explanation::Feasible::node), 0)
          << victim->name << " could have stayed";
      rig.erase(victim);
    }
  }
  EXPECT_GT(beyond_one_node, 30);
}

}  // namespace

}  // namespace berth
