#include "kube/client/reflector.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <random>
#include <string>

#include "tests/unit/kube/followed_pods.h"

namespace berth {
namespace {

class Reflecting : public testing::Test {
 protected:
  Reflecting() {
    for (const char* name : {"a", "b", "c", "d", "e"}) server.put(name, "node");
    server.catch_up();
  }

  FollowedPods server{{.resource = "pods", .nonce_above = 3}};
};

TEST_F(Reflecting, AListThatOutlastsHistoryAndItsTokenEndsInAWatch) {
  server.answer(Read::kVersion);
  server.answer(Read::kPage);
  server.remove("a");
  server.remove("e");
  server.put("f");
  while (server.answer(Read::kWatch)) {
  }
  EXPECT_TRUE(server.view.contains("f"));
  server.compact();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 1);
  EXPECT_EQ(server.unfinished, 0);
  EXPECT_THAT(server.troubles, testing::IsEmpty());
}

TEST_F(Reflecting, AListThatMustStartAgainSaysSo) {
  server.resumes_expired_lists = false;
  server.answer(Read::kVersion);
  server.answer(Read::kPage);
  server.put("f");
  server.answer(Read::kWatch);
  server.compact();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_THAT(server.troubles, testing::ElementsAre("listing pods: expired"));
}

TEST_F(Reflecting, ANonceReplacesTheList) {
  server.settle();
  server.put("late", "node");
  server.catch_up();
  server.answer(Read::kNonce);
  server.answer(Read::kWatch);
  EXPECT_EQ(server.unfinished, 1);
  server.answer(Read::kWatch);
  EXPECT_EQ(server.unfinished, 0);
  EXPECT_EQ(server.lists, 1);
}

TEST_F(Reflecting, ANonceThatIsRefusedOrUnansweredOrNotSeenFallsBackOnAList) {
  for (const int fault : {0, 1, 2}) {
    server.settle();
    server.put("late-" + std::to_string(fault), "node");
    server.catch_up();
    if (fault == 0) server.fail(Read::kNonce, absl::PermissionDeniedError("no"));
    if (fault == 1) server.answer(Read::kNonce);
    if (fault != 0) server.pass(server.due - server.now);
    while (server.answer(Read::kVersion) || server.answer(Read::kPage)) {
    }
    EXPECT_EQ(server.unfinished, 0);
    EXPECT_EQ(server.view, server.pods());
    EXPECT_EQ(server.lists, 2 + fault);
  }
}

TEST_F(Reflecting, PodsThatARestoreHasUnboundAreDeliveredAsNew) {
  server.put("pending");
  const ResourceVersion backup = server.version();
  server.put("pending", "node");
  server.remove("a");
  server.settle();
  server.restore(backup);
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.replaced, 1);
  EXPECT_THAT(server.troubles, testing::Contains(testing::HasSubstr("went back")));
}

TEST_F(Reflecting, ARestoreIsNoticedAlthoughTheVersionHasCaughtUp) {
  const ResourceVersion backup = server.version();
  server.remove("a");
  server.settle();
  server.restore(backup);
  for (int i = 0; i < 5; ++i) server.write_another_kind();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
}

TEST_F(Reflecting, AListThatSpansARestoreIsRepeatedAlthoughTheWatchHasNotBroken) {
  const ResourceVersion backup = server.version();
  server.answer(Read::kVersion);
  server.put("added");
  server.answer(Read::kPage);
  server.go_back(backup);
  server.fail(Read::kPage, absl::DeadlineExceededError("no answer"));
  server.write_another_kind();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
}

TEST_F(Reflecting, ANonceThatLandsOnTheKnownVersionAfterARestoreEndsNoCatchUp) {
  const ResourceVersion backup = server.version();
  server.remove("a");
  server.settle();
  server.go_back(backup);
  server.catch_up();
  ASSERT_TRUE(server.answer(Read::kNonce));
  server.answer(Read::kVersion);
  EXPECT_EQ(server.unfinished, 1);
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.unfinished, 0);
}

TEST_F(Reflecting, AListGoesOnAfterAFailedPageIfTheWatchIsAlive) {
  server.answer(Read::kVersion);
  server.answer(Read::kPage);
  server.fail(Read::kPage, absl::DeadlineExceededError("no answer"));
  server.put("added");
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 1);
}

// The whole outage of a restore can pass before a dead connection is reset.
TEST_F(Reflecting, AWatchThatBreaksAfterASilenceIsFollowedByAList) {
  server.settle();
  server.pass(std::chrono::seconds(10));
  server.fail(Read::kWatch, absl::UnavailableError("reset"));
  server.settle();
  EXPECT_EQ(server.lists, 2);
}

TEST_F(Reflecting, AWatchThatEndsOrIsCutAmidChangesResumesWithoutAList) {
  for (const absl::Status& ending : {absl::OkStatus(), absl::UnavailableError("reset")}) {
    server.settle();
    EXPECT_THAT(server.troubles, testing::IsEmpty());
    server.pass(std::chrono::seconds(30));
    server.put("b");
    server.answer(Read::kWatch);
    server.fail(Read::kWatch, ending);
    server.put("a");
    server.settle();
    EXPECT_EQ(server.view, server.pods());
  }
  EXPECT_EQ(server.lists, 1);
}

TEST_F(Reflecting, AFailureThatLastsIsReportedTwiceAMinute) {
  for (const Time end = server.now + std::chrono::seconds(60); server.now < end; server.pass(server.due - server.now))
    server.fail(Read::kVersion, absl::UnavailableError("down"));
  EXPECT_THAT(server.troubles, testing::ElementsAre("listing pods: down", "listing pods: down"));
}

TEST(ReflectorAtStart, WatchesAfterTheFirstPageOrOnceThatIsLate) {
  for (const bool is_late : {false, true}) {
    FollowedPods server({.first_page_patience = std::chrono::seconds(1)});
    server.put("a");
    server.catch_up();
    server.answer(Read::kVersion);
    EXPECT_FALSE(server.has(Read::kWatch));
    EXPECT_EQ(server.due, server.now + std::chrono::seconds(1));
    is_late ? server.pass(std::chrono::seconds(1)) : void(server.answer(Read::kPage));
    EXPECT_TRUE(server.has(Read::kWatch));
  }
}

TEST(ReflectorOfAnOptionalKind, IsQuietWhileTheKindIsAbsentAndFollowsItWhenItComesAndGoes) {
  FollowedPods server({.optional = true});
  server.catch_up();
  server.fail(Read::kVersion, absl::NotFoundError("absent"));
  EXPECT_EQ(server.unfinished, 0);
  server.put("a");
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  server.fail(Read::kWatch, absl::OkStatus());
  server.pass(std::chrono::seconds(5));
  server.fail(Read::kVersion, absl::NotFoundError("absent"));
  EXPECT_THAT(server.view, testing::IsEmpty());
  EXPECT_THAT(server.troubles, testing::IsEmpty());
}

TEST(ReflectorOfAnOptionalKind, DeliversNoPartOfAKindThatAppears) {
  FollowedPods server({.optional = true});
  server.catch_up();
  server.fail(Read::kVersion, absl::NotFoundError("absent"));
  for (int i = 0; i < 20; ++i) server.put("p" + std::to_string(i));
  server.pass(std::chrono::seconds(5));
  server.answer(Read::kVersion);
  int pages = 0;
  for (; server.answer(Read::kPage); ++pages) EXPECT_TRUE(server.view.empty() || server.view == server.pods());
  EXPECT_GT(pages, 1);
  EXPECT_EQ(server.view, server.pods());
}

TEST(ReflectorOfAFailingKind, HoldsUpACatchUpOnlyIfTheKindMayNotBeGivenUp) {
  for (const Read failing : {Read::kVersion, Read::kPage}) {
    for (const bool may_be_given_up : {false, true}) {
      FollowedPods server({.optional = true, .may_be_given_up = may_be_given_up});
      server.put("a");
      server.catch_up();
      server.settle();
      server.write_another_kind();
      server.catch_up();
      for (int second = 0; second < 40; ++second) {
        if (failing == Read::kPage) server.answer(Read::kVersion);
        server.fail(failing, absl::InternalError("conversion webhook failed"));
        server.pass(std::chrono::seconds(1));
      }
      EXPECT_EQ(server.unfinished, may_be_given_up ? 0 : 1);
      EXPECT_EQ(server.view.empty(), may_be_given_up);
      server.settle();
      EXPECT_EQ(server.view, server.pods());
    }
  }
}

TEST(ReflectorOfAForbiddenKind, WaitsUnlessTheKindMayBeForbidden) {
  for (const bool may_be_forbidden : {false, true}) {
    FollowedPods server({.optional = true, .may_be_forbidden = may_be_forbidden});
    server.catch_up();
    server.fail(Read::kVersion, absl::PermissionDeniedError("forbidden"));
    EXPECT_EQ(server.unfinished, may_be_forbidden ? 0 : 1);
    EXPECT_FALSE(server.troubles.empty());
  }
}

TEST(ReflectorOfAForbiddenKind, IsNoTroubleIfNoPodCanDependOnIt) {
  FollowedPods server({.may_be_forbidden = true});
  server.catch_up();
  server.fail(Read::kVersion, absl::PermissionDeniedError("forbidden"));
  EXPECT_EQ(server.unfinished, 0);
  EXPECT_TRUE(server.troubles.empty());
}

// A catch-up must deliver each pod at least as it was when it began, and no pod that had gone by then.
void check_when_caught_up(FollowedPods& server, const int& restores) {
  server.reflector.catch_up([&server, &restores, then = server.pods(), version = server.version(), before = restores] {
    if (restores != before) return;
    for (const auto& [name, pod] : then) {
      const bool still_exists = server.pods().contains(name) && server.pods().at(name).uid == pod.uid;
      EXPECT_TRUE(!still_exists || (server.view.contains(name) && server.view.at(name).version >= pod.version)) << name;
    }
    for (const auto& [name, pod] : server.view) EXPECT_TRUE(pod.version > version || then.contains(name)) << name;
  });
}

TEST(ReflectorUnderRandomFaults, MovesPodsOnlyForwardAndEndsWithTheServersView) {
  for (unsigned seed = 0; seed < 800 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const bool starts_from_cache = seed >= 400;
    FollowedPods server({.starts_from_cache = starts_from_cache,
                         .nonce_above = seed % 2 == 0 ? 0U : 100U,
                         .first_page_patience = std::chrono::seconds(seed % 3)});
    int restores = 0;
    if (starts_from_cache) server.cache_lag = random() % 4;
    server.catch_up();
    for (int step = 0; step < 300; ++step) {
      const std::string name(1, static_cast<char>('a' + random() % 7));
      const auto read = static_cast<Read>(random() % (starts_from_cache ? 5 : 4));
      const auto chance = random() % 200;
      if (chance < 30) {
        server.put(name, random() % 2 == 0 ? "" : "node-" + std::to_string(step));
      } else if (chance < 42) {
        server.remove(name);
      } else if (chance < 44) {
        server.compact();
        server.resumes_expired_lists = random() % 2 == 0;
      } else if (chance < 50) {
        server.fail(read, absl::UnavailableError("reset"));
      } else if (chance < 56) {
        check_when_caught_up(server, restores);
      } else if (chance < 58 && seed % 3 == 0) {
        ++restores;
        server.restore(1 + random() % server.version());
      } else if (chance < 80) {
        server.pass(std::chrono::milliseconds(random() % 2000));
      } else {
        server.answer(chance < 120 ? Read::kWatch : read);
      }
    }
    server.settle();
    EXPECT_EQ(server.view, server.pods());
    EXPECT_EQ(server.unfinished, 0);
    EXPECT_TRUE(server.has(Read::kWatch));
    EXPECT_TRUE(restores != 0 || server.replaced == 0);
  }
}

}  // namespace
}  // namespace berth
