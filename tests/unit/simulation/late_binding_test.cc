#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>

#include "plugins/builtin.h"
#include "tests/support/objects.h"
#include "tests/unit/simulation/process.h"

namespace berth {
namespace {

// There is a place for one of two pods. The old leader's Binding for the first arrives after its successor has had time
// to bind the second. The result is the World's violation.
std::string race_for_one_place(PodShape shape, bool deposes_leader, Omission omission) {
  const Registry registry = builtin_registry();
  World world(1);
  world.faults = false;
  world.nodes["only"] = make_node("only", 2000, {{"pool", "od"}});
  world.policy = make_policy({make_unit("od", 1, 1)});
  const auto run_until = [&](const auto& condition) {
    for (int step = 0; step < 3000 && !condition(); ++step) world.run_for(std::chrono::milliseconds(1));
  };
  Disk old_disk;
  Disk new_disk;
  // Only the old leader knows the first pod's profile, so no report of the successor's fences it by accident.
  Process leader(world, registry, "leader", old_disk, {.omission = omission, .has_second_profile = true});
  Process successor(world, registry, "successor", new_disk, {.omission = omission});
  for (Process* process : {&leader, &successor}) {
    process->start();
    world.run_for(std::chrono::seconds(2));
  }
  if (deposes_leader) {
    // Just after a renewal, so that the leader learns of it as late as possible.
    run_until([&, before = world.lease->resource_version] { return world.lease->resource_version != before; });
    world.lease.reset();
    run_until([&] { return successor.grants(); });
  }
  const PodPtr second = make_pod("second", shape);
  shape.scheduler_name = kSecondProfile;
  world.holds_bindings = true;
  world.store(make_pod("first", shape));
  run_until([&] { return !world.held.empty(); });
  leader.crash();
  world.holds_bindings = false;
  world.store(second);
  world.run_for(std::chrono::seconds(15));
  EXPECT_EQ(world.pods.at("second")->node_name, "only");
  for (const Write& binding : world.held) world.apply(binding, false).IgnoreError();
  return world.violation;
}

void expect_each_check_to_fire_only_with(Omission omission, bool deposes_leader) {
  const PodShape fills_node = make_shape(2000, "batch");
  const PodShape fills_cap = make_shape(100, "web");
  EXPECT_THAT(race_for_one_place(fills_node, deposes_leader, omission), testing::StartsWith("room"));
  EXPECT_THAT(race_for_one_place(fills_cap, deposes_leader, omission), testing::StartsWith("cap"));
  EXPECT_EQ(race_for_one_place(fills_node, deposes_leader, Omission::kNone), "");
  EXPECT_EQ(race_for_one_place(fills_cap, deposes_leader, Omission::kNone), "");
}

TEST(LateBinding, OfACrashedLeaderDoesHarmOnlyWithoutFencing) {
  expect_each_check_to_fire_only_with(Omission::kFencing, false);
}

TEST(LateBinding, OfADeposedLeaderDoesHarmOnlyWithoutTheLeaseCommit) {
  expect_each_check_to_fire_only_with(Omission::kLeaseCommit, true);
}

}  // namespace
}  // namespace berth
