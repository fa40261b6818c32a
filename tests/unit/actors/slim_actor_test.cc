#include "actors/slim_actor.h"

#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "actors/box.h"
#include "actors/runtime.h"

namespace berth {
namespace {

constexpr int kSenders = 3;
constexpr int kLetters = 20'000;

// Reports, as its actor ends, how many letters of each sender came in order.
struct Tally {
  using Counts = std::array<int, kSenders>;
  using Report = Box<std::promise<Counts>>;

  ~Tally() { report->set_value(in_order); }
  void receive(const Report& to, int sender, int number) {
    report = to;
    if (number == in_order.at(sender)) ++in_order.at(sender);
  }

  Report report;
  Counts in_order{};
};

TEST(SlimActor, TakesEachSendersLettersInOrderAndEndsOnceNothingRefersToIt) {
  Runtime runtime(2);
  const Tally::Report report = box(std::promise<Tally::Counts>());
  std::future<Tally::Counts> counts = report->get_future();
  {
    const auto actor = SlimActor<Tally, Tally::Report, int, int>::spawn(runtime.system());
    std::vector<std::jthread> senders;
    senders.reserve(kSenders);
    for (int sender = 0; sender < kSenders; ++sender) {
      senders.emplace_back([&, sender] {
        for (int number = 0; number < kLetters; ++number) caf::anon_send(actor, report, sender, number);
      });
    }
  }
  ASSERT_EQ(counts.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  EXPECT_EQ(counts.get(), (Tally::Counts{kLetters, kLetters, kLetters}));
}

}  // namespace
}  // namespace berth
