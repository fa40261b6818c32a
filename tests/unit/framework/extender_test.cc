#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

// Written against the interface that only has the methods that wait.
class OnlyNodeB : public Extender {
 public:
  [[nodiscard]] const ExtenderConfig& config() const override { return settings; }
  absl::StatusOr<std::vector<Status>> filter(const Pod& /*pod*/, std::span<const Candidate> nodes) override {
    std::vector<Status> verdicts;
    for (const Candidate& each : nodes)
      verdicts.push_back(each.node->name() == "b" ? Status::success() : Status::unschedulable("no licence"));
    return verdicts;
  }
  absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& /*pod*/, std::span<const Candidate> nodes) override {
    return std::vector<std::int64_t>(nodes.size());
  }
  absl::StatusOr<std::vector<Victims>> preempt(const Pod& /*pod*/, const std::vector<Victims>& choices) override {
    return choices;
  }
  void bind(const Pod& /*pod*/, const std::string& /*node*/, std::function<void(absl::Status)> /*done*/) override {}

  ExtenderConfig settings{.filter_verb = "filter", .managed_resources = {{"example.com/licence"}}};
};

// Answers when the test says so.
class HeldExtender final : public OnlyNodeB {
 public:
  void start_filter(const Pod& pod, std::span<const Candidate> nodes, Reply<Status> reply) override {
    asked.push_back(pod.name);
    std::vector<std::string> names;
    for (const Candidate& each : nodes) names.push_back(each.node->name());
    calls_.emplace_back([names, reply](const std::set<std::string>& accepted) {
      std::vector<Status> verdicts;
      verdicts.reserve(names.size());
      for (const std::string& name : names)
        verdicts.push_back(accepted.contains(name) ? Status::success() : Status::unschedulable("no licence"));
      reply(verdicts);
    });
  }
  void start_preempt(const Pod& pod, const std::vector<Victims>& choices, Reply<NamedVictims> reply) override {
    asked.push_back(pod.name);
    calls_.emplace_back([named = names_of(choices), reply](const std::set<std::string>& accepted) mutable {
      std::erase_if(named, [&](const NamedVictims& each) { return !accepted.contains(each.node); });
      reply(named);
    });
  }
  void accept(const std::set<std::string>& nodes) {
    ASSERT_EQ(calls_.size(), 1U);
    calls_.front()(nodes);
    calls_.pop_front();
  }

  std::vector<std::string> asked;

 private:
  std::deque<std::function<void(const std::set<std::string>&)>> calls_;
};

PodPtr licensed_pod(const std::string& name, std::int32_t priority = 0, const std::string& app = "web") {
  PodShape shape = make_shape(1000, app, priority);
  shape.extended_resources = {"example.com/licence"};
  return make_pod(name, shape);
}

class ExtenderTest : public testing::Test {
 protected:
  ExtenderTest() {
    rig_.put(make_node("a"));
    rig_.put(make_node("b"));
  }
  void submit(const PodPtr& pod) {
    rig_.put(pod);
    rig_.run();
  }
  void accept(const std::set<std::string>& nodes) {
    extender_->accept(nodes);
    rig_.run();
  }
  static PodPtr filler(const std::string& name, const std::string& node) {
    return make_pod(name, make_shape(4000), node);
  }

  std::shared_ptr<HeldExtender> extender_ = std::make_shared<HeldExtender>();
  Rig rig_{{.extenders = {extender_}}};
};

TEST_F(ExtenderTest, OtherPodsGoOnWhileItsOwnWaitInOrder) {
  for (const PodPtr& pod : {licensed_pod("first"), licensed_pod("low"), licensed_pod("high", 5), make_pod("plain")})
    submit(pod);
  EXPECT_NE(rig_.node_of("plain"), "");
  EXPECT_EQ(rig_.scheduler.queue_sizes().active, 3U);
  for (int i = 0; i < 3; ++i) accept({"b"});
  EXPECT_THAT(extender_->asked, testing::ElementsAre("first", "high", "low"));
  EXPECT_EQ(rig_.node_of("low"), "b");
}

TEST_F(ExtenderTest, ANodeThatFilledUpDuringTheCallIsNotUsed) {
  submit(licensed_pod("one"));
  rig_.put(filler("filler", "b"));
  accept({"b"});
  EXPECT_EQ(rig_.node_of("one"), "");
  accept({"a"});
  EXPECT_EQ(rig_.node_of("one"), "a");
}

TEST_F(ExtenderTest, ANodeThatCameDuringTheCallIsOffered) {
  submit(licensed_pod("one"));
  rig_.put(make_node("c"));
  accept({});
  accept({"c"});
  EXPECT_EQ(rig_.node_of("one"), "c");
}

TEST_F(ExtenderTest, ARefusalIsFinalOnlyIfNothingChangedDuringTheCall) {
  submit(licensed_pod("one"));
  rig_.put(make_node("b", 4000, {{"licence", "yes"}}));
  accept({});
  EXPECT_THAT(rig_.decisions.back().message, testing::HasSubstr("2 no licence"));
  rig_.pass(std::chrono::seconds(10));
  accept({});
  rig_.pass(std::chrono::seconds(60));
  EXPECT_EQ(extender_->asked.size(), 2U);
}

TEST_F(ExtenderTest, EndlessRacesEndInAMessageAndABackOff) {
  submit(licensed_pod("one"));
  for (int i = 0; i < 6; ++i) {
    rig_.put(make_node("new-" + std::to_string(i)));
    accept({});
  }
  EXPECT_THAT(rig_.decisions.back().message, testing::HasSubstr("kept changing"));
  EXPECT_EQ(rig_.scheduler.queue_sizes().backoff, 1U);
}

TEST_F(ExtenderTest, ADeletedPodPassesItsTurnOn) {
  submit(licensed_pod("gone"));
  submit(licensed_pod("next"));
  rig_.erase(licensed_pod("gone"));
  accept({"a"});
  accept({"b"});
  EXPECT_EQ(rig_.node_of("gone") + rig_.node_of("next"), "b");
}

TEST_F(ExtenderTest, ALabelThatArrivesDuringTheCallOrAfterTheBindingCostsNoSecondCall) {
  const auto relabelled = [](const std::string& app) {
    return edited(licensed_pod("one", 0, app), [&](Pod& pod) { pod.resource_version = app; });
  };
  submit(licensed_pod("one"));
  rig_.put(relabelled("early"));
  accept({"b"});
  rig_.put(relabelled("late"));
  std::exchange(rig_.sent, {}).back().done(absl::AbortedError("conflict"));
  rig_.run();
  ASSERT_EQ(rig_.writes<BindPod>().size(), 1U);
  EXPECT_EQ(rig_.writes<BindPod>()[0].pod->resource_version, "late");
  EXPECT_EQ(rig_.node_of("one"), "b");
  EXPECT_EQ(extender_->asked.size(), 1U);
}

TEST_F(ExtenderTest, PreemptionWaitsForTheAnswerAndChecksItsVictimsAgain) {
  extender_->settings.filter_verb = "";
  extender_->settings.preempt_verb = "preempt";
  rig_.put(filler("on-a", "a"));
  rig_.put(filler("on-b", "b"));
  submit(licensed_pod("urgent", 10));
  rig_.erase(filler("on-b", "b"));
  rig_.put(filler("newcomer", "b"));
  accept({"b"});
  EXPECT_TRUE(rig_.writes<EvictPod>().empty());
  accept({"b"});
  ASSERT_EQ(rig_.writes<EvictPod>().size(), 1U);
  EXPECT_EQ(rig_.writes<EvictPod>()[0].victim->name, "newcomer");
}

TEST(Extender, OneThatCanOnlyWaitStillWorks) {
  Rig rig({.extenders = {std::make_shared<OnlyNodeB>()}});
  for (const char* name : {"a", "b", "c"}) rig.put(make_node(name));
  rig.put(licensed_pod("one"));
  rig.run();
  EXPECT_EQ(rig.node_of("one"), "b");
}

TEST(Turn, BindingsLeaveWhenItIsCutShort) {
  Rig rig;
  rig.put(make_node("a"));
  for (const char* name : {"one", "two", "three"}) rig.put(make_pod(name));
  EXPECT_EQ(rig.scheduler.run(rig.now, 256, [] { return true; }), rig.now);
  EXPECT_EQ(rig.writes<BindPod>().size(), 1U);
}

}  // namespace
}  // namespace berth
