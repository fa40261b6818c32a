#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "kube/client/gather_pace.h"
#include "kube/client/token_bucket.h"

namespace berth {
namespace {

TEST(TokenBucket, AllowsABurstAndThenTheRate) {
  TokenBucket bucket({10, 2});
  const TokenBucket::Instant start(std::chrono::hours(1));
  EXPECT_EQ(bucket.take(start), Duration());
  EXPECT_EQ(bucket.take(start), Duration());
  EXPECT_NEAR(seconds_of(bucket.take(start)), 0.1, 1e-6);
  EXPECT_EQ(bucket.take(start + std::chrono::milliseconds(101)), Duration());
}

TEST(GatherPace, TakesManyAnswersAtATimeAndNeverLetsTheServerRunDry) {
  constexpr std::size_t kUnderWay = 96;
  for (const double answers_a_second : {1000.0, 8000.0, 100'000.0}) {
    GatherPace pace;
    std::size_t answered = 0;
    for (int look = 0; look < 100; ++look) {
      const double pause = seconds_of(pace.next(answered, kUnderWay));
      answered = std::min(kUnderWay, static_cast<std::size_t>(answers_a_second * pause));
      if (look < 30) continue;
      EXPECT_GT(answered, kUnderWay / 3) << answers_a_second;
      EXPECT_LT(answered, kUnderWay) << answers_a_second;
    }
  }
}

TEST(GatherPace, KeepsLookingAtASilentServer) {
  GatherPace pace;
  for (int look = 0; look < 100; ++look) EXPECT_LE(pace.next(0, 96), GatherPace::kLongest);
}

}  // namespace
}  // namespace berth
