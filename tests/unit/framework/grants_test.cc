#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/ledger/grantor.h"
#include "framework/plugin/proposal.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Allows each app so many pods. It has no Filter, so only the tallies stand in a pod's way.
class AppQuota final : public HoldSource {
 public:
  std::span<const Hold> holds_of(const Pod& pod, const NodeInfo& /*node*/) override {
    hold_ = {*pod.labels().find("app"), 1, limit_};
    return {&hold_, 1};
  }
  [[nodiscard]] bool is_idle() const override { return limit_ == kNoLimit; }
  void set_limit(std::int64_t limit) {
    limit_ = limit;
    recount();
  }

 private:
  std::int64_t limit_ = kNoLimit;
  Hold hold_;
};

// Has the pods of the app "gang" wait in Permit.
class GangGate final : public PermitPlugin {
 public:
  explicit GangGate(const PluginContext& /*context*/) {}
  PermitResult permit(CycleState& /*state*/, const Pod& pod, const NodeInfo& /*node*/) override {
    return {*pod.labels().find("app") == "gang" ? Status::wait() : Status::success(), std::chrono::minutes(1)};
  }
};

// One scheduler with the plugins above, and a ledger once lead() is called.
class QuotaRig {
 public:
  explicit QuotaRig(bool enabled = true)
      : rig({.profile = enabled ? "{plugins: {multiPoint: {enabled: [{name: Quota}]}}}" : "{}",
             .extend = [this](Registry& registry) {
               registry.add<GangGate>("Quota");
               registry.add_holds("Quota", [this](Handle& /*handle*/) {
                 auto made = std::make_unique<AppQuota>();
                 quota = made.get();
                 return made;
               });
             }}) {
    rig.put(make_node("only", 4000));
  }

  void join(LedgerState stored = {}, bool ignores_unfenceable = false) {
    disk = stored;
    LedgerPorts ports{.publish = [this](const BatchPtr& batch) { batches.push_back(*batch); },
                      .warn = [this](const std::string& text) { warnings.push_back(text); }};
    ports.store = [this](const BatchPtr& batch, const std::function<void(absl::Status)>& done) {
      disk_writes.emplace_back([this, batch, done] {
        disk.apply(*batch);
        done(absl::OkStatus());
      });
    };
    ports.commit = [this](const Commitment& commitment, const std::function<void()>& done) {
      if (is_deposed) return;
      lease = commitment;
      if (!done) return;
      ++lease_writes;
      handle().at(rig.now, done);
    };
    grantor.emplace(rig.scheduler, std::move(stored), std::move(ports),
                    Grantor::Options{nullptr, [](auto&) {}, ignores_unfenceable});
  }
  Grantor::Knowledge take_over(const std::optional<Commitment>& committed) {
    const Grantor::Knowledge knowledge = grantor->take_over(committed, ledger().position.epoch + 1, true);
    pass();
    return knowledge;
  }
  void lead() {
    join();
    take_over(std::nullopt);
  }

  void pass(Duration time = std::chrono::seconds(1)) {
    for (const Time end = rig.now + time; rig.now < end;) {
      rig.pass(std::chrono::milliseconds(5));
      if (disk_hangs) continue;
      for (const auto& write : std::exchange(disk_writes, {})) write();
    }
  }
  PodPtr add(const std::string& name, const std::string& app = "web", std::int64_t cpu_millis = 100) {
    PodPtr pod = make_pod(name, make_shape(cpu_millis, app));
    rig.put(pod);
    return pod;
  }
  void change(const PodPtr& pod) {
    rig.put(edited(pod, [](Pod& each) { each.resource_version += "+"; }));
  }
  // Answers all writes of one kind.
  template <class T>
  std::vector<T> answer(const absl::Status& outcome) {
    std::vector<T> answered = rig.writes<T>();
    for (Rig::Sent& each : std::exchange(rig.sent, {})) {
      std::holds_alternative<T>(each.write) ? each.done(outcome) : rig.sent.push_back(std::move(each));
    }
    return answered;
  }
  [[nodiscard]] std::vector<std::string> bindings() const {
    std::vector<std::string> names;
    for (const BindPod& each : rig.writes<BindPod>()) names.push_back(each.pod->name);
    return names;
  }
  Handle& handle() { return rig.scheduler.handle(); }
  [[nodiscard]] const LedgerState& ledger() const { return grantor->ledger(); }

  AppQuota* quota = nullptr;
  Rig rig;
  std::optional<Grantor> grantor;
  LedgerState disk;
  std::vector<std::function<void()>> disk_writes;
  bool disk_hangs = false;
  bool is_deposed = false;
  std::optional<Commitment> lease;
  int lease_writes = 0;
  std::vector<LedgerBatch> batches;
  std::vector<std::string> warnings;
};

class WithOrWithoutLedger : public testing::TestWithParam<bool>, protected QuotaRig {
 protected:
  WithOrWithoutLedger() {
    if (GetParam()) lead();
  }

  void reserve_gang() {
    for (const std::string& name : gang) add(name, "gang");
    pass();
    ASSERT_TRUE(handle().grant_together(gang));
  }

  const std::vector<std::string> gang = {"a", "b", "c"};
};

INSTANTIATE_TEST_SUITE_P(Grants, WithOrWithoutLedger, testing::Bool());

TEST_P(WithOrWithoutLedger, BoundPodsAndOpenGrantsCountAgainstALimit) {
  rig.put(make_pod("bound", make_shape(), "only"));
  const PodPtr first = add("granted");
  pass();
  quota->set_limit(3);
  add("last");
  add("over");
  add("other", "batch");
  pass();
  EXPECT_THAT(bindings(), ElementsAre("granted", "last", "other"));
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("\"Quota web\" to 4, past its limit of 3"));
  rig.erase(first);
  pass(std::chrono::seconds(11));
  EXPECT_EQ(bindings().back(), "over");
}

TEST_P(WithOrWithoutLedger, ThePodsOfADeletedNodeKeepTheirHoldsUntilTheyGo) {
  quota->set_limit(2);
  const PodPtr bound = make_pod("bound", make_shape(), "only");
  rig.put(bound);
  add("granted");
  pass();
  rig.erase(make_node("only"));
  rig.put(make_node("other", 4000));
  add("next");
  add("last");
  pass();
  quota->recount();
  rig.put(make_pod("granted", make_shape(), "only"));
  pass(std::chrono::seconds(11));
  EXPECT_THAT(bindings(), ElementsAre("granted"));
  EXPECT_THAT(rig.decisions.back().message, HasSubstr("pods on deleted nodes count until they are gone"));
  if (GetParam()) {
    EXPECT_EQ(disk.tallies().at("Quota web").bound, 2);
  }
  rig.erase(bound);
  pass(std::chrono::seconds(11));
  EXPECT_EQ(bindings().size(), 2);
  rig.put(make_node("only", 4000));
  pass(std::chrono::seconds(11));
  EXPECT_EQ(bindings().size(), 2);
  rig.erase(make_pod("granted"));
  pass(std::chrono::seconds(11));
  EXPECT_EQ(bindings().size(), 3);
}

TEST_P(WithOrWithoutLedger, AGroupIsGrantedOnlyOnceAllAreAllowed) {
  reserve_gang();
  handle().allow("a", "Quota");
  handle().allow("b", "Quota");
  ASSERT_EQ(handle().waiting_pods().size(), 1);
  EXPECT_EQ(handle().waiting_pods()[0]->name, "c");
  pass();
  EXPECT_THAT(bindings(), IsEmpty());
  handle().allow("c", "Quota");
  pass();
  EXPECT_EQ(bindings(), gang);
  if (!GetParam()) return;
  EXPECT_EQ(batches.back().grants.size(), 3);
}

TEST_P(WithOrWithoutLedger, AGroupThatPassesALimitGetsNoGrant) {
  quota->set_limit(2);
  reserve_gang();
  for (const std::string& name : gang) handle().allow(name, "Quota");
  pass();
  EXPECT_THAT(bindings(), IsEmpty());
}

TEST_P(WithOrWithoutLedger, AGroupIsRolledBackWithAnyOfItsPods) {
  reserve_gang();
  handle().allow("a", "Quota");
  rig.run();
  handle().reject("b", "Quota", "no");
  EXPECT_EQ(handle().waiting_pods().size(), 1);
  rig.run();
  EXPECT_THAT(rig.cluster().placed(), IsEmpty());
  pass(std::chrono::seconds(2));
  ASSERT_TRUE(handle().grant_together(gang));
  rig.erase(rig.scheduler.find_pending("c"));
  EXPECT_THAT(rig.cluster().placed(), IsEmpty());
  EXPECT_FALSE(handle().grant_together(gang));
}

TEST(Grants, ASourceIsNotMadeUnlessItsPluginIsEnabled) { EXPECT_EQ(QuotaRig(false).quota, nullptr); }

TEST(Grants, AGroupThatLosesAPodBeforeItsBatchGetsNoGrant) {
  QuotaRig leader;
  leader.lead();
  const std::vector<std::string> gang = {leader.add("a", "gang")->uid, leader.add("b", "gang")->uid};
  leader.add("earlier");
  leader.rig.run();  // Its commit is now under way.
  ASSERT_TRUE(leader.handle().grant_together(gang));
  for (const std::string& uid : gang) leader.handle().allow(uid, "Quota");
  leader.rig.run();
  leader.rig.erase(leader.rig.scheduler.find_pending("b"));
  leader.pass();
  EXPECT_THAT(leader.bindings(), ElementsAre("earlier"));
  EXPECT_FALSE(leader.ledger().grants.contains("a"));
}

TEST(Records, ShareABatchWithGrantsAndReachASuccessor) {
  QuotaRig leader;
  leader.lead();
  Records& records = leader.handle().records();
  ASSERT_TRUE(records.put("Quota/one", "half bound"));
  ASSERT_TRUE(records.put("Quota/two", "done"));
  EXPECT_FALSE(records.put("Quota/large", std::string(Records::kMaxRecordBytes, 'x')));
  leader.add("pod");
  leader.pass();
  EXPECT_EQ(leader.batches.back().grants.size(), 1);
  EXPECT_EQ(leader.batches.back().records.size(), 2);
  records.erase("Quota/two");
  leader.pass();

  for (const bool has_ledger : {true, false}) {
    QuotaRig successor;
    std::map<std::string, std::string> found;
    std::optional<bool> complete;
    successor.handle().records().on_take_over([&](bool is_complete) {
      complete = is_complete;
      successor.handle().records().for_each("Quota/", [&](const auto& key, const auto& value) { found[key] = value; });
    });
    successor.join(has_ledger ? leader.disk : LedgerState());
    successor.take_over(leader.lease);
    EXPECT_EQ(complete, has_ledger);
    EXPECT_EQ(found.size(), has_ledger ? 1 : 0);
    EXPECT_EQ(successor.disk.records.size(), found.size());
  }
}

TEST(Nominations, CanBeReleasedButNotMadeWithoutLeading) {
  QuotaRig replica;
  const PodPtr future = make_pod("future");
  ASSERT_TRUE(replica.handle().apply({.nominations = {{future, "only"}}}).ok());
  replica.join();
  ASSERT_FALSE(replica.handle().leads());
  EXPECT_TRUE(replica.handle().apply({.nominations = {{future, ""}}}).ok());
  EXPECT_FALSE(replica.handle().apply({.nominations = {{future, "only"}}}).ok());
  EXPECT_EQ(replica.rig.cluster().find_nominee("future"), nullptr);
}

TEST(Records, ATaskAfterACommitNeverRunsOnADeposedLeader) {
  QuotaRig leader;
  leader.lead();
  int runs = 0;
  for (const bool is_deposed : {false, true}) {
    leader.is_deposed = is_deposed;
    leader.handle().records().after_commit([&] { ++runs; });
    leader.pass();
    EXPECT_EQ(runs, 1);
  }
}

TEST(Bindings, ARefusalFreesTheRoomAndAnUnknownOutcomeDoesNot) {
  for (const absl::Status& outcome :
       {absl::PermissionDeniedError("no"), absl::InvalidArgumentError("no"), absl::DeadlineExceededError(""),
        absl::InternalError(""), absl::UnknownError("")}) {
    const bool is_refusal = outcome.message() == "no";
    QuotaRig leader;
    leader.lead();
    leader.add("first", "web", 3000);
    leader.add("second", "web", 3000);
    leader.pass();
    ASSERT_EQ(leader.answer<BindPod>(outcome).size(), 1);
    leader.pass();
    EXPECT_EQ(leader.bindings(), is_refusal ? std::vector<std::string>{"second"} : std::vector<std::string>())
        << outcome;
    EXPECT_EQ(leader.ledger().grants.contains("first"), !is_refusal) << outcome;
    EXPECT_EQ(leader.rig.writes<FencePod>().empty(), is_refusal) << outcome;
  }
}

TEST(Bindings, APodThatKeepsChangingGoesAheadOfTheOthersWithoutBackOff) {
  QuotaRig leader;
  leader.lead();
  leader.add("busy");
  for (int conflicts = 0; conflicts < 4; ++conflicts) {
    leader.pass(std::chrono::milliseconds(200));
    leader.change(leader.rig.scheduler.find_pending("busy"));
    const std::vector<BindPod> sent = leader.answer<BindPod>(absl::AbortedError("the pod has changed"));
    ASSERT_EQ(sent.size(), 1);
    EXPECT_EQ(sent[0].urgent, conflicts > 0);
  }
}

TEST(Bindings, APodThatIsRefusedAgainAndAgainNeverGoesAheadOfTheOthers) {
  QuotaRig leader;
  leader.lead();
  leader.add("refused");
  for (int round = 0; round < 3; ++round) {
    leader.pass(std::chrono::seconds(5));
    EXPECT_FALSE(leader.answer<BindPod>(absl::PermissionDeniedError("no")).at(0).urgent);
  }
}

TEST(Health, FailsIfNoWriteIsAnsweredButNotIfOnlyOnePodsWritesHang) {
  for (const bool only_one_pod : {false, true}) {
    QuotaRig leader;
    leader.lead();
    leader.add("poisoned");
    for (int round = 0; round < 20; ++round) {
      leader.pass(std::chrono::seconds(10));
      for (const Rig::Sent& each : std::exchange(leader.rig.sent, {})) {
        const auto* fence = std::get_if<FencePod>(&each.write);
        const bool is_answered = only_one_pod && fence != nullptr && fence->pod->name != "poisoned";
        if (each.done) each.done(is_answered ? absl::NotFoundError("") : absl::DeadlineExceededError(""));
      }
    }
    EXPECT_EQ(leader.grantor->health().ok(), only_one_pod);
  }
}

TEST(Bindings, ATrickleSharesWritesOfTheLeaseAndALonePodDoesNotWait) {
  QuotaRig leader;
  leader.lead();
  for (int i = 0; i < 100; ++i) {
    leader.add("pod-" + std::to_string(i), "web", 1);
    leader.pass(std::chrono::milliseconds(25));
    if (i == 0) {
      EXPECT_EQ(leader.bindings().size(), 1);
    }
  }
  leader.pass();
  EXPECT_EQ(leader.bindings().size(), 100);
  EXPECT_LT(leader.lease_writes, 35);
}

TEST(Bindings, GoOnPastAHungDiskWhichCatchesUpLater) {
  QuotaRig leader;
  leader.lead();
  leader.disk_hangs = true;
  for (const char* name : {"a", "b", "c"}) {
    leader.add(name);
    leader.pass(std::chrono::seconds(3));
  }
  EXPECT_THAT(leader.bindings(), ElementsAre("a", "b", "c"));
  EXPECT_THAT(leader.warnings, ElementsAre(HasSubstr("disk does not answer")));
  EXPECT_EQ(leader.disk_writes.size(), 1);
  leader.disk_hangs = false;
  leader.pass();
  EXPECT_EQ(leader.disk.snapshot(), leader.ledger().snapshot());
}

TEST(Evictions, StopAtTheRenewDeadline) {
  QuotaRig leader;
  leader.lead();
  leader.rig.put(make_pod("victim", make_shape(4000), "only"));
  leader.grantor->set_renew_deadline(leader.rig.now);
  leader.rig.put(make_pod("urgent", make_shape(4000, "web", 9)));
  leader.pass();
  EXPECT_THAT(leader.rig.writes<EvictPod>(), IsEmpty());
  leader.grantor->set_renew_deadline(leader.rig.now + std::chrono::seconds(10));
  leader.pass();
  EXPECT_EQ(leader.rig.writes<EvictPod>().size(), 1);
}

// A leader has granted the pod "odd", and its successor cannot fence that pod.
class Succession : public testing::Test {
 protected:
  Succession() {
    leader.quota->set_limit(2);
    leader.lead();
    odd = leader.add("odd", "web", 3000);
    leader.pass();
    successor.quota->set_limit(2);
  }

  void take_over(LedgerState disk, bool ignores_unfenceable = false) {
    successor.join(std::move(disk), ignores_unfenceable);
    successor.rig.put(odd);
    successor.take_over(leader.lease);
    for (const bool by_condition : {false, true}) {
      for (const FencePod& fence : successor.answer<FencePod>(absl::PermissionDeniedError("frozen")))
        EXPECT_EQ(fence.by_condition, by_condition);
      successor.pass();
    }
    successor.add("large", "batch", 3000);
    successor.add("small", "web");
    successor.add("over-quota", "web");
    successor.pass();
  }

  void expect_only_dependent_pods_to_wait() {
    EXPECT_THAT(successor.bindings(), ElementsAre("small"));
    EXPECT_THAT(successor.warnings, ElementsAre(HasSubstr("cannot fence pod default/odd")));
    EXPECT_TRUE(successor.disk.grants.contains("odd"));
    EXPECT_FALSE(successor.lease->no_open_grants);
    successor.rig.erase(odd);
    successor.pass(std::chrono::seconds(11));
    EXPECT_THAT(successor.bindings(), testing::UnorderedElementsAre("small", "large", "over-quota"));
  }

  QuotaRig leader;
  QuotaRig successor;
  PodPtr odd;
};

TEST_F(Succession, WithTheLedgerAGrantKeepsItsRoomAndHolds) {
  take_over(leader.disk);
  expect_only_dependent_pods_to_wait();
}

TEST_F(Succession, WithoutTheLedgerAPodThatCannotBeFencedCountsOnEveryNode) {
  take_over({});
  expect_only_dependent_pods_to_wait();
}

TEST_F(Succession, AConflictThatLeavesThePodAsItIsCountsAsAFailedFence) {
  successor.join();
  successor.rig.put(odd);
  successor.take_over(leader.lease);
  for (const bool by_condition : {false, true}) {
    EXPECT_THAT(successor.answer<FencePod>(absl::AbortedError("from a webhook")),
                ElementsAre(testing::Field(&FencePod::by_condition, by_condition)));
    successor.pass(std::chrono::seconds(2));
  }
  EXPECT_EQ(successor.grantor->figures().unfenceable_pods, 1);
  successor.add("large", "batch", 3000);
  successor.add("small", "web");
  successor.add("over-quota", "web");
  successor.pass();
  expect_only_dependent_pods_to_wait();
}

TEST_F(Succession, AConflictIsNoFailureOnceThePodIsSeenToHaveChanged) {
  successor.join();
  successor.rig.put(odd);
  successor.take_over(leader.lease);
  successor.answer<FencePod>(absl::AbortedError("the pod has changed"));
  successor.change(odd);
  successor.pass(std::chrono::seconds(5));
  EXPECT_THAT(successor.rig.writes<FencePod>(), IsEmpty());
  EXPECT_THAT(successor.warnings, IsEmpty());
  EXPECT_THAT(successor.bindings(), ElementsAre("odd"));
}

TEST_F(Succession, APodOnANodeThatTheSuccessorHasNeverSeenKeepsItsHolds) {
  const LedgerState with_grant = leader.disk;
  const PodPtr bound = edited(odd, [](Pod& pod) { pod.node_name = "only"; });
  leader.rig.put(bound);
  leader.pass();
  const std::vector<std::pair<LedgerState, PodPtr>> starts = {
      {leader.disk, bound}, {with_grant, bound}, {with_grant, odd}, {{}, bound}};
  for (const auto& [disk, first_seen] : starts) {
    SCOPED_TRACE(testing::Message() << disk.grants.size() << " grants, first seen on " << first_seen->node_name);
    QuotaRig next;
    next.rig.erase(make_node("only"));
    next.rig.put(make_node("other", 4000));
    next.quota->set_limit(2);
    next.join(disk);
    next.rig.put(first_seen);
    next.take_over(leader.lease);
    next.rig.put(bound);
    next.add("within");
    next.add("over");
    next.pass(std::chrono::seconds(11));
    EXPECT_THAT(next.bindings(), ElementsAre("within"));
    next.rig.erase(bound);
    next.pass(std::chrono::seconds(11));
    EXPECT_THAT(next.bindings(), ElementsAre("within", "over"));
    EXPECT_THAT(next.disk.bound_pods, IsEmpty());
  }
}

TEST_F(Succession, APodThatIsRefusedTheRoomDoesNotKeepOutOneThatIsTriedWithIt) {
  take_over({});
  successor.add("first", "gang");
  successor.add("second", "gang", 3000);
  for (int attempt = 0; attempt < 2; ++attempt) {
    successor.pass();
    for (const char* name : {"first", "second"}) successor.handle().allow(name, "Quota");
  }
  successor.pass();
  EXPECT_THAT(successor.bindings(), ElementsAre("small", "first"));
}

TEST_F(Succession, TheOverrideReservesNothing) {
  take_over({}, true);
  EXPECT_THAT(successor.bindings(), testing::Contains("odd"));
  EXPECT_EQ(successor.grantor->figures().unsettled_fences, 0);
}

TEST_F(Succession, AGrantUnderAnotherProfilesNameIsFencedAndOtherSchedulersPodsAreNot) {
  const auto under = [](const std::string& name, const std::string& scheduler) {
    PodShape shape = make_shape();
    shape.scheduler_name = scheduler;
    return make_pod(name, shape);
  };
  leader.lease->scheduler_names = {"packing"};
  for (const bool has_ledger : {true, false}) {
    QuotaRig next;
    next.join(has_ledger ? leader.disk : LedgerState());
    next.rig.put(under("odd", "packing"));
    next.rig.put(under("foreign", "other"));
    next.rig.put(edited(make_pod("gated"), [](Pod& pod) { pod.scheduling_gates = {"wait"}; }));
    next.take_over(leader.lease);
    ASSERT_EQ(next.rig.writes<FencePod>().size(), 1);
    EXPECT_EQ(next.rig.writes<FencePod>()[0].pod->name, "odd");
  }
}

TEST_F(Succession, WithoutTheLedgerOnlyThePodsThatTheLeaseNamesAreFenced) {
  for (const bool names_pods : {true, false}) {
    if (!names_pods) leader.lease->granted_pods.reset();
    QuotaRig next;
    next.join();
    next.rig.put(odd);
    next.add("waiting");
    next.take_over(leader.lease);
    EXPECT_EQ(next.rig.writes<FencePod>().size(), names_pods ? 1 : 2);
    EXPECT_EQ(next.rig.writes<FencePod>().at(0).pod->name, "odd");
  }
}

TEST_F(Succession, MakingTheMarkerSparesTheFencesUnlessTheReplicaKnowsOfAnEarlierTerm) {
  const auto knowledge = [&](bool has_ledger, bool has_seen_lease) {
    QuotaRig next;
    next.join(has_ledger ? leader.disk : LedgerState());
    if (has_seen_lease) next.grantor->observe(*leader.lease);
    return next.grantor->take_over(std::nullopt, 9, true, true);
  };
  EXPECT_EQ(knowledge(false, false), Grantor::Knowledge::kFirstTerm);
  EXPECT_EQ(knowledge(true, false), Grantor::Knowledge::kNothing);
  EXPECT_EQ(knowledge(false, true), Grantor::Knowledge::kNothing);
}

// The published test vector of 32-bit FNV-1a for this text is 0xbf9cf968.
TEST(PodDigest, IsTheSameInEveryRelease) { EXPECT_EQ(digest_of("foobar"), 0x9cf968 ^ 0xbf); }

TEST_F(Succession, NothingIsFencedOnceTheLeaseSaysThatNoGrantIsOpen) {
  EXPECT_FALSE(leader.lease->no_open_grants);
  leader.rig.settle();
  leader.pass();
  successor.join();
  successor.add("pending");
  EXPECT_EQ(successor.take_over(leader.lease), Grantor::Knowledge::kNoOpenGrants);
  EXPECT_THAT(successor.rig.writes<FencePod>(), IsEmpty());
  EXPECT_THAT(successor.bindings(), ElementsAre("pending"));
  EXPECT_FALSE(successor.lease->no_open_grants);
}

}  // namespace
}  // namespace berth
