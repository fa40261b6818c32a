#include "actors/network_loop.h"

#include <caf/io/network/default_multiplexer.hpp>
#include <gtest/gtest.h>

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
    {
      NetworkLoop::Loan loan(here.network());
      std::future<std::thread::id> reply = greet();
      loan.run_until([&] { return has_come(reply); }, far_off());
      ASSERT_TRUE(has_come(reply));
      EXPECT_EQ(reply.get(), std::this_thread::get_id());
    }
    if (round % 2 == 0) here.network().end_pause();
    EXPECT_NE(greet().get(), std::this_thread::get_id());
  }
}

// With no connection there are no heartbeats either, so nothing but the deadline can end these waits.
TEST_F(BorrowedNetwork, AWaitOnASilentNetworkEndsAfterItsDeadlineWheneverItBegins) {
  for (int pause = 0; pause < 24; ++pause) {
    const auto deadline = NetworkLoop::Clock::now() + std::chrono::milliseconds(1);
    NetworkLoop::Loan(here.network()).run_until([] { return false; }, deadline);
    EXPECT_GE(NetworkLoop::Clock::now(), deadline);
    std::this_thread::sleep_for(std::chrono::microseconds(NetworkLoop::kPause) * pause / 10);
  }
}

TEST_F(BorrowedNetwork, ACallThatABorrowerLeavesBehindIsStillMade) {
  std::future<std::thread::id> reply;
  {
    const NetworkLoop::Loan loan(here.network());
    reply = greet();
  }
  EXPECT_NE(reply.get(), std::this_thread::get_id());
}

TEST_F(BorrowedNetwork, TheCallsOfOtherThreadsAreServedDuringALoan) {
  NetworkLoop::Loan loan(here.network());
  std::future<std::thread::id> reply = std::async(std::launch::async, [this] { return greet(); }).get();
  loan.run_until([&] { return has_come(reply); }, far_off());
  EXPECT_TRUE(has_come(reply));
}

// CAF would queue that thread's messages without a lock, while the loop's own thread starts to read them.
TEST(NetworkLoop, TheThreadThatMakesItIsNeverTakenForItsOwn) {
  Runtime runtime(1, PeerTls());
  for (int round = 0; round < 50; ++round) {
    caf::io::network::default_multiplexer events(&runtime.system());
    const NetworkLoop loop(events);
    ASSERT_NE(events.thread_id(), std::this_thread::get_id());
  }
}

TEST(NetworkLoop, ItsOwnThreadKeepsAwayAfterALoanUntilThePauseIsEnded) {
  Runtime runtime(1, PeerTls());
  std::promise<void> served;
  caf::io::network::default_multiplexer events(&runtime.system());
  NetworkLoop loop(events, std::chrono::hours(1));
  NetworkLoop::Loan(loop).run_until([] { return true; }, NetworkLoop::Clock::now());
  events.post([&] { served.set_value(); });
  const std::future<void> is_served = served.get_future();
  EXPECT_EQ(is_served.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  loop.end_pause();
  EXPECT_EQ(is_served.wait_for(std::chrono::minutes(1)), std::future_status::ready);
}

}  // namespace
}  // namespace berth
