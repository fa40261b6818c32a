#include "framework/scan/work_sharing.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <numeric>
#include <thread>
#include <vector>

namespace berth {
namespace {

TEST(WorkSharing, RunsEachTasksStepsInOrderWhileAnotherThreadHelps) {
  std::vector<std::size_t> in_order(200);
  std::iota(in_order.begin(), in_order.end(), 0);
  std::vector<std::vector<std::size_t>> steps_by_task(3);
  std::promise<void> helping;
  const std::shared_future<void> helped = helping.get_future();
  std::jthread helper;
  share_work(
      steps_by_task.size(), in_order.size(),
      [&](std::size_t task, std::size_t step) {
        if (task == 0 && step == 0) helping.set_value();
        std::this_thread::yield();
        steps_by_task[task].push_back(step);
      },
      [&](std::function<void()> job) {
        helper = std::jthread(std::move(job));
        helped.wait();
      });
  EXPECT_THAT(steps_by_task, testing::Each(in_order));
}

TEST(WorkSharing, NeitherWaitsForALateThreadNorGivesItWork) {
  int steps_run = 0;
  std::function<void()> late;
  share_work(
      2, 5, [&](std::size_t /*task*/, std::size_t /*step*/) { ++steps_run; },
      [&](std::function<void()> job) { late = std::move(job); });
  EXPECT_EQ(steps_run, 10);
  late();
  EXPECT_EQ(steps_run, 10);
}

}  // namespace
}  // namespace berth
