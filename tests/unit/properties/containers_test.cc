#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "framework/support/recent_cache.h"
#include "framework/support/sorted_line.h"
#include "tests/support/generator.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

struct Waiter;
struct ByTurn {
  bool operator()(const Waiter* a, const Waiter* b) const;
};
using WaiterLine = SortedLine<Waiter, ByTurn>;
struct Waiter : WaiterLine::Link {
  std::pair<std::int32_t, int> turn;
  bool is_in_line = false;
};
bool ByTurn::operator()(const Waiter* a, const Waiter* b) const { return a->turn < b->turn; }

TEST(SortedLine, AgreesWithAPlainSet) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator random(seed);
    const std::size_t levels = 1 + seed % 4;  // With one level, all come in order.
    std::vector<Waiter> waiters(1 + random.below(30));
    WaiterLine line{ByTurn()};
    std::set<Waiter*, ByTurn> expected;
    for (int step = 0; step < 400; ++step) {
      const bool takes_first = !expected.empty() && random.chance(20);
      Waiter& waiter = takes_first ? **expected.begin() : waiters[random.below(waiters.size())];
      if (std::exchange(waiter.is_in_line, !waiter.is_in_line)) {
        line.erase(waiter);
        expected.erase(&waiter);
      } else {
        waiter.turn = {random.below(levels), step};
        line.insert(waiter);
        expected.insert(&waiter);
      }
      std::vector<Waiter*> listed;
      for (Waiter* each : line) listed.push_back(each);
      ASSERT_EQ(listed, std::vector(expected.begin(), expected.end()));
      ASSERT_EQ(line.size(), expected.size());
      ASSERT_EQ(line.front(), expected.empty() ? nullptr : *expected.begin());
    }
  }
}

TEST(RecentCache, KeepsWhatWasUsedLatelyAndMixesNothingUp) {
  constexpr int kCapacity = 4;
  int forgotten = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator random(seed);
    RecentCache<std::int32_t, int> cache(kCapacity);
    std::map<std::int32_t, int> last_steps;
    std::int32_t key = 0;
    for (int step = 1; step <= 400; ++step) {
      if (random.chance(60)) key = random.below(20);
      const int last_step = std::exchange(last_steps[key], step);
      const int kept = std::exchange(cache[key], step);
      if (kept != 0 || step - last_step <= kCapacity) {
        ASSERT_EQ(kept, last_step);
      }
      forgotten += kept != last_step ? 1 : 0;
    }
  }
  EXPECT_GT(forgotten, 0);
}

TEST(RecentCache, ACopyHasItsOwnValues) {
  RecentCache<int, int> original(4);
  RecentCache<int, int> assigned(4);
  original[1] = 10;
  assigned[1] = 20;
  RecentCache<int, int> copied = original;
  assigned = original;
  ++copied[1];
  assigned[1] += 2;
  EXPECT_EQ(original[1], 10);
  EXPECT_EQ(copied[1], 11);
  EXPECT_EQ(assigned[1], 12);
}

}  // namespace
}  // namespace berth
