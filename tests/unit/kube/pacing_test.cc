#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

#include "kube/client/gather_pace.h"
#include "kube/client/request_window.h"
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

// Answers `rate` requests a second, each after at least `least`. It turns away those beyond `seats`.
struct PacedServer {
  double rate = 1000;
  Duration least = std::chrono::milliseconds(3);
  std::size_t seats = 1000;
  RequestWindow window;
  RequestWindow::Instant now{std::chrono::hours(1)};

  // The widths of the later rounds, with the window always full.
  std::ranges::minmax_result<std::size_t> settled_widths() {
    std::vector<std::size_t> widths;
    for (int round = 0; round < 120; ++round) {
      const std::size_t width = window.width();
      const auto queueing = std::chrono::duration<double>(static_cast<double>(std::min(width, seats)) / rate);
      const RequestWindow::Instant sent_at = now;
      now += std::max(least, std::chrono::duration_cast<Duration>(queueing));
      for (std::size_t i = 0; i < width; ++i)
        i < seats ? window.answered(0, sent_at, now, true) : window.turned_away(sent_at, now);
      if (round >= 80) widths.push_back(width);
    }
    return std::ranges::minmax(widths);
  }
};

TEST(RequestWindow, OpensFullyWhileAnswersAreQuickHoweverFarTheServerIs) {
  for (const int millis : {1, 30, 400}) {
    PacedServer server{.rate = 5000, .least = std::chrono::milliseconds(millis)};
    EXPECT_EQ(server.settled_widths().min, RequestWindow::kWidest) << millis;
  }
}

TEST(RequestWindow, NarrowsWhileRequestsQueueAndWidensAgainAfterwards) {
  PacedServer server;
  server.settled_widths();
  server.rate = 100;
  const auto [narrowest, widest] = server.settled_widths();
  EXPECT_GT(narrowest, RequestWindow::kNarrowest);
  EXPECT_LT(widest, 20);
  server.rate = 1000;
  EXPECT_EQ(server.settled_widths().min, RequestWindow::kWidest);
}

TEST(RequestWindow, StaysNearWhatTheServerTakesWithoutTurningRequestsAway) {
  const auto [narrowest, widest] = PacedServer{.seats = 20}.settled_widths();
  EXPECT_GE(narrowest, 10);
  EXPECT_LE(widest, 25);
}

TEST(RequestWindow, OpensAgainWhenEveryAnswerHasBecomeSlowerForGood) {
  PacedServer server;
  server.settled_widths();
  server.least = std::chrono::milliseconds(500);
  EXPECT_EQ(server.settled_widths().min, RequestWindow::kWidest);
}

TEST(RequestWindow, QuickWritesOfOneKindDoNotMakeThoseOfAnotherLookSlow) {
  PacedServer server{.least = std::chrono::milliseconds(250)};
  for (int round = 0; round < 3; ++round) {
    server.window.answered(1, server.now, server.now + std::chrono::milliseconds(5), false);
    const std::size_t before = server.window.width();
    for (std::size_t i = 1; i < before; ++i) server.window.answered(0, server.now, server.now + server.least, true);
    EXPECT_GT(server.window.width(), before);
  }
}

TEST(RequestWindow, DoesNotWidenOnATrickle) {
  RequestWindow window;
  const std::size_t first = window.width();
  const RequestWindow::Instant now(std::chrono::hours(1));
  for (int answer = 0; answer < 1000; ++answer) window.answered(0, now, now, false);
  EXPECT_EQ(window.width(), first);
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
