#include "framework/scan/relay.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <numeric>
#include <thread>
#include <vector>

namespace berth {
namespace {

TEST(Relay, RunsEachLanesStepsInOrderWhileARecruitHelps) {
  std::vector<std::size_t> in_order(200);
  std::iota(in_order.begin(), in_order.end(), 0);
  std::vector<std::vector<std::size_t>> steps_by_lane(3);
  std::promise<void> helping;
  const std::shared_future<void> helped = helping.get_future();
  std::jthread recruit;
  run_relay(
      steps_by_lane.size(), in_order.size(),
      [&](std::size_t lane, std::size_t step) {
        if (lane == 0 && step == 0) helping.set_value();
        std::this_thread::yield();
        steps_by_lane[lane].push_back(step);
      },
      [&](std::function<void()> job) {
        recruit = std::jthread(std::move(job));
        helped.wait();
      });
  EXPECT_THAT(steps_by_lane, testing::Each(in_order));
}

TEST(Relay, NeitherWaitsForALateRecruitNorGivesItWork) {
  int steps_run = 0;
  std::function<void()> late;
  run_relay(
      2, 5, [&](std::size_t /*lane*/, std::size_t /*step*/) { ++steps_run; },
      [&](std::function<void()> job) { late = std::move(job); });
  EXPECT_EQ(steps_run, 10);
  late();
  EXPECT_EQ(steps_run, 10);
}

}  // namespace
}  // namespace berth
