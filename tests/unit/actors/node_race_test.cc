#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "actors/shard_set.h"
#include "framework/scheduler/lending.h"
#include "plugins/builtin.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

// Two replicas each pick a node for a pod on their own view, and both pick the large one. The leader runs real shard
// and node actors.
class NodeRace : public testing::Test, private SchedulerObserver {
 protected:
  void race(const PodShape& shape) {
    leader.scheduler.add_observer(this);
    leader.scheduler.lending().set_enabled(true);
    for (Rig* rig : {&leader, &one, &other}) {
      for (const NodePtr& node : {make_node("large", 5000), make_node("small", 3100)}) rig->put(node);
      for (const char* name : {"first", "second"}) rig->put(make_pod(name, shape));
    }
    ASSERT_EQ(leader.scheduler.lending().lend(2).size(), 2);
    ASSERT_EQ(one.scheduler.lending().pick("first"), "large");
    ASSERT_EQ(other.scheduler.lending().pick("second"), "large");
    for (const char* name : {"first", "second"}) EXPECT_TRUE(leader.scheduler.lending().adopt(name, "large"));
    leader.run();
    EXPECT_EQ(refused, std::vector<std::string>{"second"});
    std::vector<std::pair<std::string, std::string>> bindings;
    for (const BindPod& binding : leader.writes<BindPod>()) bindings.emplace_back(binding.pod->name, binding.node);
    EXPECT_EQ(bindings, (decltype(bindings){{"first", "large"}, {"second", "small"}}));
  }

  Runtime runtime{2};
  ShardSet shards{runtime, builtin_registry(), 2, {}};
  Rig leader{{.link = &shards}};
  Rig one;
  Rig other;
  std::vector<std::string> refused;

 private:
  void on_refused_by_node(const Pod& pod) override { refused.push_back(pod.name); }
};

TEST_F(NodeRace, ForTheLastRoomIsSettledByTheNodeActorAndTheLoserLandsElsewhere) { race(make_shape(3000)); }

TEST_F(NodeRace, ForAHostPortIsSettledByTheNodeActorAndTheLoserLandsElsewhere) {
  PodShape shape = make_shape(1000);
  shape.host_ports = {{.port = 80}};
  race(shape);
}

}  // namespace
}  // namespace berth
