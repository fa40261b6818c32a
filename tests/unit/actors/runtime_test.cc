#include "actors/runtime.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <string>
#include <vector>

namespace berth {
namespace {

cpu_set_t processors_of(pid_t thread) {
  cpu_set_t processors{};
  sched_getaffinity(thread, sizeof processors, &processors);
  return processors;
}

// Those of each thread that may use fewer than this one.
std::vector<cpu_set_t> shares_of_workers(std::size_t workers) {
  Runtime runtime(workers);
  runtime.keep_workers_apart();
  const cpu_set_t all = processors_of(0);
  std::vector<cpu_set_t> shares;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const cpu_set_t share = processors_of(std::stoi(task.path().filename()));
    if (CPU_COUNT(&share) != 0 && !CPU_EQUAL(&share, &all)) shares.push_back(share);
  }
  return shares;
}

TEST(Runtime, DividesTheAllowedProcessorsAmongItsWorkers) {
  const cpu_set_t all = processors_of(0);
  if (CPU_COUNT(&all) < 2) GTEST_SKIP() << "there is one processor";
  const std::vector<cpu_set_t> shares = shares_of_workers(2);
  ASSERT_EQ(shares.size(), 2);
  cpu_set_t in_just_one;
  CPU_XOR(&in_just_one, &shares.front(), &shares.back());
  EXPECT_TRUE(CPU_EQUAL(&in_just_one, &all));
}

TEST(Runtime, LeavesWorkersFreeWhenTheyOutnumberTheProcessors) {
  const cpu_set_t all = processors_of(0);
  EXPECT_TRUE(shares_of_workers(CPU_COUNT(&all) + 1).empty());
}

}  // namespace
}  // namespace berth
