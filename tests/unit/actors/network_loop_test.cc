#include "actors/network_loop.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <thread>

#include "actors/peer.h"
#include "tests/unit/actors/free_address.h"

namespace berth {
namespace {

class BorrowedNetwork : public testing::Test {
 protected:
  static NetworkLoop::Clock::time_point far_off() { return NetworkLoop::Clock::now() + std::chrono::minutes(2); }

  // Gives the thread on which the reply came.
  std::future<std::thread::id> greet() {
    const auto thread = std::make_shared<std::promise<std::thread::id>>();
    client.call(Hello{}, std::chrono::minutes(1), [thread](const absl::StatusOr<PeerMessage>& reply) {
      EXPECT_TRUE(reply.ok()) << reply.status();
      thread->set_value(std::this_thread::get_id());
    });
    return thread->get_future();
  }
  static bool has_come(const std::future<std::thread::id>& reply) {
    return reply.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  Runtime here{1, PeerTls()};
  Runtime there{1, PeerTls()};
  PeerAddress address = free_address();
  PeerServer server{there, address, [](const PeerMessage& request, const PeerServer::Reply& reply) { reply(request); }};
  PeerClient client{here, address};
};

TEST_F(BorrowedNetwork, RepliesComeOnTheBorrowersThreadAndLaterOnTheLoopsOwn) {
  for (int round = 0; round < 10; ++round) {
    std::future<std::thread::id> reply;
    const auto is_answered = [&] {
      if (!reply.valid()) reply = greet();
      return has_come(reply);
    };
    ASSERT_TRUE(here.network().run_until(is_answered, far_off()));
    EXPECT_EQ(reply.get(), std::this_thread::get_id());
    EXPECT_NE(greet().get(), std::this_thread::get_id());
  }
}

// With no connection there are no heartbeats either, so nothing but the deadline can end these waits.
TEST_F(BorrowedNetwork, AWaitOnASilentNetworkEndsAfterItsDeadlineWheneverItBegins) {
  for (int pause = 0; pause < 24; ++pause) {
    const auto deadline = NetworkLoop::Clock::now() + std::chrono::milliseconds(1);
    ASSERT_TRUE(here.network().run_until([] { return false; }, deadline));
    EXPECT_GE(NetworkLoop::Clock::now(), deadline);
    std::this_thread::sleep_for(std::chrono::microseconds(NetworkLoop::kPause) * pause / 10);
  }
}

TEST_F(BorrowedNetwork, ASecondBorrowerIsTurnedAwayAndStillGetsItsReply) {
  std::atomic<bool> is_borrowed = false;
  std::atomic<bool> is_released = false;
  const std::jthread first([&] {
    const auto is_done = [&] {
      is_borrowed = true;
      is_borrowed.notify_one();
      return is_released.load();
    };
    here.network().run_until(is_done, far_off());
  });
  is_borrowed.wait(false);
  EXPECT_FALSE(here.network().run_until([] { return true; }, far_off()));
  EXPECT_EQ(greet().get(), first.get_id());
  is_released = true;
  greet().wait();
}

}  // namespace
}  // namespace berth
