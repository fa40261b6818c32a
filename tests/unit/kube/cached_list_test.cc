#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>

#include "tests/unit/kube/followed_pods.h"

namespace berth {
namespace {

// The server's cache lacks a Binding and a deletion.
class ReflectorFromCache : public testing::Test {
 protected:
  ReflectorFromCache() {
    for (const char* name : {"a", "b", "c"}) server.put(name, "node");
    server.put("late");
    cached = server.pods();
    server.put("late", "node");
    server.remove("c");
    server.cache_lag = 2;
    server.reflector.when_listed([this] { is_listed = true; });
    server.pass({});
    server.answer(Read::kVersion);
  }

  FollowedPods server{{.starts_from_cache = true, .nonce_above = 1}};
  FollowedPods::Pods cached;
  bool is_listed = false;
};

TEST_F(ReflectorFromCache, TheWatchBringsWhatTheCacheLacked) {
  server.answer(Read::kCachedList);
  EXPECT_TRUE(is_listed);
  EXPECT_TRUE(server.reflector.has_used_cached_list());
  EXPECT_EQ(server.view, cached);
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 0);
}

TEST_F(ReflectorFromCache, ACatchUpWaitsForItsNonce) {
  server.answer(Read::kCachedList);
  server.catch_up();
  ASSERT_TRUE(server.answer(Read::kNonce));
  while (server.unfinished != 0) ASSERT_TRUE(server.answer(Read::kWatch));
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 0);
}

TEST_F(ReflectorFromCache, ACatchUpThatBeganEarlierIsNotEndedByTheCachedList) {
  server.catch_up();
  server.answer(Read::kVersion);
  server.answer(Read::kCachedList);
  EXPECT_EQ(server.unfinished, 1);
  while (server.answer(Read::kPage)) {
  }
  EXPECT_EQ(server.unfinished, 0);
  EXPECT_EQ(server.view, server.pods());
}

TEST_F(ReflectorFromCache, PagesTakeOverFromACacheThatFails) {
  server.fail(Read::kCachedList, absl::DeadlineExceededError("no answer"));
  EXPECT_TRUE(server.has(Read::kWatch));
  while (server.answer(Read::kPage)) {
  }
  EXPECT_TRUE(is_listed);
  EXPECT_FALSE(server.reflector.has_used_cached_list());
  EXPECT_EQ(server.view, server.pods());
  EXPECT_THAT(server.troubles, testing::IsEmpty());
}

TEST_F(ReflectorFromCache, PagesAndAWatchTakeOverFromACacheThatDoesNotAnswer) {
  ASSERT_EQ(server.due, server.now + std::chrono::seconds(45));
  server.pass(server.due - server.now);
  EXPECT_FALSE(server.has(Read::kCachedList));
  EXPECT_TRUE(server.has(Read::kWatch));
  EXPECT_TRUE(server.has(Read::kPage));
}

}  // namespace
}  // namespace berth
