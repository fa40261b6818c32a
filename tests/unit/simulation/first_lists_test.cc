#include <gtest/gtest.h>

#include <chrono>
#include <list>
#include <memory>
#include <string>

#include "plugins/builtin.h"
#include "tests/support/objects.h"
#include "tests/unit/simulation/process.h"

namespace berth {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// A leader may go by its first lists only if nobody can have granted since they began.
class FirstLists : public testing::Test {
 protected:
  FirstLists() {
    world_.faults = false;
    world_.policy = make_policy({make_unit("od", 1, 1)});
  }

  std::shared_ptr<Process> start(const std::string& name) {
    auto process = std::make_shared<Process>(world_, registry_, name, disks_.emplace_back(), Process::Options());
    process->start();
    return process;
  }

  // Gives a replica that has found the Lease vacant, and has slept through another's whole term.
  std::shared_ptr<Process> oversleep() {
    std::shared_ptr<Process> sleeper = start("sleeper");
    while (!world_.lease) world_.run_for(milliseconds(1));
    sleeper->freeze(seconds(5));
    const std::shared_ptr<Process> other = start("other");
    world_.run_for(seconds(2));
    EXPECT_TRUE(other->grants());
    other->resign();
    world_.run_for(seconds(1));
    return sleeper;
  }

  bool leads_on_first_lists(const Process& process) {
    world_.run_for(seconds(10));
    EXPECT_TRUE(process.grants());
    return process.listed_once;
  }

  Registry registry_ = builtin_registry();
  World world_{1};
  std::list<Disk> disks_;
};

TEST_F(FirstLists, ServeTheFirstLeaderAndOneThatStartsAfterARelease) {
  const std::shared_ptr<Process> first = start("first");
  EXPECT_TRUE(leads_on_first_lists(*first));
  first->resign();
  world_.run_for(seconds(1));
  EXPECT_TRUE(leads_on_first_lists(*start("second")));
}

TEST_F(FirstLists, DoNotServeAStandby) {
  const std::shared_ptr<Process> first = start("first");
  world_.run_for(seconds(1));
  const std::shared_ptr<Process> standby = start("standby");
  world_.run_for(seconds(1));
  first->resign();
  EXPECT_FALSE(leads_on_first_lists(*standby));
}

TEST_F(FirstLists, DoNotServeOnceTheLeaseIsVacantAgain) { EXPECT_FALSE(leads_on_first_lists(*oversleep())); }

TEST_F(FirstLists, DoNotServeOnceTheLeaseIsAbsentAgain) {
  const std::shared_ptr<Process> sleeper = oversleep();
  world_.lease.reset();
  EXPECT_FALSE(leads_on_first_lists(*sleeper));
}

TEST_F(FirstLists, DoNotServeOnceARestoreHasBroughtTheVacantLeaseBack) {
  const std::shared_ptr<Process> standby = start("standby");
  while (!world_.lease) world_.run_for(milliseconds(1));
  const World::Backup backup = world_.back_up();
  standby->freeze(seconds(2));
  const std::shared_ptr<Process> other = start("other");
  world_.run_for(seconds(4));
  ASSERT_TRUE(other->grants());
  world_.restore(backup);
  world_.run_for(seconds(10));
  EXPECT_FALSE(leads_on_first_lists(*standby));
}

}  // namespace
}  // namespace berth
