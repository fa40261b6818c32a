#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "framework/support/recent_cache.h"
#include "tests/support/generator.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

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

}  // namespace
}  // namespace berth
