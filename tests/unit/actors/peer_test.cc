#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "actors/shard_server.h"
#include "framework/support/input_error.h"
#include "plugins/builtin.h"
#include "tests/support/objects.h"
#include "tests/unit/actors/free_address.h"

namespace berth {
namespace {

using std::chrono::seconds;

absl::StatusOr<PeerMessage> ask(PeerClient& client, const PeerMessage& request, Duration timeout = seconds(30)) {
  const auto answer = std::make_shared<std::promise<absl::StatusOr<PeerMessage>>>();
  client.call(request, timeout, [answer](absl::StatusOr<PeerMessage> reply) { answer->set_value(std::move(reply)); });
  return answer->get_future().get();
}

ShardCall first_call(Query query = {.group_by = {1}}) {
  const NodeEdit node{.type = NodeEdit::Type::kSetNode, .row = 3, .node = make_node("n", 1000)};
  const auto reserve = [](std::uint64_t ticket) {
    const PodRecord pod{.id = ticket, .demand = std::make_shared<const Demand>(Demand{{600, 0, 0, 1}})};
    return NodeEdit{.type = NodeEdit::Type::kReserve, .row = 3, .number = ticket, .pod = pod};
  };
  return {1,
          0,
          {{node, reserve(11), reserve(12)},
           {{ColumnEdit::Type::kResetCodes, 1, {{3, 5}}}},
           {{std::make_shared<const Query>(std::move(query)), 2}}}};
}

class Peers : public testing::Test {
 protected:
  Runtime here{1, PeerTls()};
  Runtime there{2, PeerTls()};
  PeerAddress address = free_address();
  PeerClient client{here, address};
};

TEST_F(Peers, ANodeActorRefusesTheReservationThatDoesNotFit) {
  const ShardServer server(there, address, Registry());
  const ShardReply reply = reply_as<ShardReply>(ask(client, first_call())).value();
  EXPECT_THAT(reply.refused, testing::ElementsAre(12));
  EXPECT_EQ(reply.answers.at(0).best.at(0).row, 3);
}

TEST_F(Peers, AShardRefusesNonsenseAndLivesOn) {
  const ShardServer server(there, address, Registry());
  std::vector<ShardCall> calls(5, first_call());
  calls[0].number = 4;
  calls[1].request.node_edits[0].row = 1U << 23U;
  calls[2].request.node_edits[0].row = 1U << 30U;
  calls[3] = first_call({.reject_by = {99}, .group_by = {1}});
  calls[4] = first_call({.group_by = {1}, .kernels = {{"unknown"}}});
  for (const ShardCall& call : calls) EXPECT_TRUE(absl::IsFailedPrecondition(ask(client, call).status()));
  EXPECT_FALSE(ask(client, Deal{}).ok());
  EXPECT_TRUE(ask(client, first_call()).ok());
}

TEST_F(Peers, AShardProcessWithOtherPluginsIsRefusedByName) {
  const Registry builtin = builtin_registry();
  const ShardServer server(there, address, builtin);
  EXPECT_TRUE(ask(client, hello_of(builtin)).ok());
  ShardHello extended = hello_of(builtin);
  extended.plugins.emplace_back("Racks");
  EXPECT_THAT(std::string(ask(client, extended).status().message()), testing::HasSubstr("scheduler's plugin Racks"));
  ShardHello reduced = hello_of(builtin);
  std::erase(reduced.kernels, "LeastAllocated");
  EXPECT_THAT(std::string(ask(client, reduced).status().message()), testing::HasSubstr("kernel LeastAllocated"));
}

TEST_F(Peers, AShardRefusesKernelCallsWhoseScoresWouldOverflow) {
  const ShardServer server(there, address, builtin_registry());
  const auto scan = [&](std::vector<KernelCall> kernels) {
    return ask(client, first_call({.group_by = {1}, .kernels = std::move(kernels)})).status();
  };
  const std::vector<std::string> two = {"cpu", "memory"};
  EXPECT_TRUE(scan({{"BalancedAllocation", two, {0, 0x1p63}}, {"LeastAllocated", {"cpu"}, {100, 1}}}).ok());
  for (const std::vector<KernelCall>& kernels :
       std::vector<std::vector<KernelCall>>{{{"BalancedAllocation", two, {1, -4e59}}},
                                            {{"BalancedAllocation", two, {std::nan(""), 1}}},
                                            {{"BalancedAllocation", two, {1}}},
                                            {{"LeastAllocated", two, {1, 1, 1e308, 1}}},
                                            {{"RequestedToCapacityRatio", {"cpu"}, std::vector<double>(103, 101)}},
                                            {{"LeastAllocated", {"cpu"}, {1, 1}, -1}},
                                            std::vector<KernelCall>(5000, {"LeastAllocated", {"cpu"}, {1, 1}, 5000})}) {
    EXPECT_THAT(std::string(scan(kernels).message()), testing::HasSubstr("for kernel"));
  }
}

TEST_F(Peers, SilenceTimesOutAndAPeerThatComesLateIsFound) {
  EXPECT_FALSE(ask(client, Hello{}).ok());
  const PeerServer server(there, address, [](const PeerMessage& request, const PeerServer::Reply& reply) {
    if (std::holds_alternative<Hello>(request)) reply(Hello{});
  });
  EXPECT_FALSE(ask(client, Deal{}, std::chrono::milliseconds(200)).ok());
  EXPECT_TRUE(ask(client, Hello{}).ok());
}

TEST_F(Peers, EachCallTimesOutByItsOwnDeadline) {
  const PeerServer server(there, address, [](const PeerMessage& request, const PeerServer::Reply& reply) {
    if (std::holds_alternative<Hello>(request)) reply(Hello{});
  });
  ASSERT_TRUE(ask(client, Hello{}, seconds(600)).ok());
  const auto call_unanswered = [&](Duration timeout) {
    const auto ended = std::make_shared<std::promise<void>>();
    client.call(Deal{}, timeout, [ended](const absl::StatusOr<PeerMessage>&) { ended->set_value(); });
    return ended->get_future();
  };
  const std::future<void> patient = call_unanswered(seconds(600));
  const std::future<void> middling = call_unanswered(std::chrono::milliseconds(300));
  const std::future<void> hasty = call_unanswered(std::chrono::milliseconds(100));
  EXPECT_EQ(hasty.wait_for(seconds(60)), std::future_status::ready);
  EXPECT_EQ(middling.wait_for(seconds(60)), std::future_status::ready);
  EXPECT_EQ(patient.wait_for(seconds(0)), std::future_status::timeout);
}

// A listener whose queue of connections is full, so that the kernel drops every further attempt to connect.
class UnansweringPeer {
 public:
  UnansweringPeer() {
    const sockaddr_in target{AF_INET, htons(address.port), {htonl(INADDR_LOOPBACK)}};
    const auto* generic = reinterpret_cast<const sockaddr*>(&target);
    BERTH_CHECK(bind(listener_, generic, sizeof target) == 0 && listen(listener_, 0) == 0 &&
                connect(waiting_, generic, sizeof target) == 0);
  }
  ~UnansweringPeer() {
    close(waiting_);
    close(listener_);
  }

  PeerAddress address = free_address();

 private:
  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  int waiting_ = socket(AF_INET, SOCK_STREAM, 0);
};

TEST_F(Peers, OneThatDropsPacketsHoldsUpNoOtherDialAndNotShutdown) {
  const UnansweringPeer lost;
  const ShardServer server(there, address, {});
  const auto began = std::chrono::steady_clock::now();
  {
    Runtime runtime(1, PeerTls());
    PeerClient patient(runtime, lost.address);
    PeerClient hasty(runtime, lost.address);
    PeerClient healthy(runtime, address);
    patient.call(Hello{}, seconds(600), [](const absl::StatusOr<PeerMessage>&) {});
    EXPECT_THAT(std::string(ask(hasty, Hello{}, std::chrono::milliseconds(200)).status().message()),
                testing::HasSubstr("timed out"));
    EXPECT_TRUE(ask(healthy, first_call()).ok());
  }
  // The kernel gives up on a connection after two minutes.
  EXPECT_LT(std::chrono::steady_clock::now() - began, seconds(60));
}

TEST(PeerMessages, SurviveTheWire) {
  const auto batch = std::make_shared<const LedgerBatch>(
      LedgerBatch{{1, 2}, true, {"a"}, {{"b"}}, {"c"}, {{"d", "e", {{"f", 1}}}}, {"g"}, {{"h", "i"}}});
  for (const PeerMessage& message :
       std::vector<PeerMessage>{first_call(), ShardReply{{1}, {{{{2, 1}}, {5}, {{9, 1}}}}}, LedgerPull{"r", {1, 2}},
                                LedgerBatches{batch}, Picks{"r", {{"p", "n"}}}, Deal{{"a"}, {"b"}}}) {
    const std::string bytes = encode_message(message);
    EXPECT_EQ(encode_message(decode_message(bytes).value()), bytes);
    EXPECT_FALSE(decode_message(bytes.substr(0, bytes.size() - 8)).ok());
  }
  EXPECT_EQ(*std::get<LedgerBatches>(decode_message(encode_message(LedgerBatches{batch})).value()).at(0), *batch);
}

CensusAnswer census_answer() {
  return {{{3, 9, 2, NodeClass::Outlook::kRoom}, {4, 1, 0, NodeClass::Outlook::kStillNoRoom}},
          {-1, 0, 1, 7, 0, 2},
          {{3, ~std::uint64_t{0}, {1, -2'000'000'000, -4'000'000'000, 2, 5}}, {5, 1, {2, 3, 4, 5, -6}}},
          {8}};
}

TEST(PeerMessages, ACensusAnswerSurvivesTheWire) {
  const CensusAnswer sent = census_answer();
  const std::string bytes = encode_message(ShardReply{.census = sent});
  const ShardReply got = std::get<ShardReply>(decode_message(bytes).value());
  EXPECT_EQ(encode_message(got), bytes);
  EXPECT_EQ(got.census.keys, sent.keys);
  EXPECT_EQ(got.census.offers.at(0).rank, sent.offers[0].rank);
  EXPECT_EQ(got.census.offers.at(0).least, sent.offers[0].least);
}

TEST(PeerMessages, ACensusAnswerWhoseOffersDoNotGoWithItsClassesIsRefused) {
  std::vector<CensusAnswer> answers(5, census_answer());
  answers[0].offers.pop_back();
  answers[1].offers.emplace_back();
  answers[2].classes[0].count = 1;
  answers[3].classes[1].outlook = NodeClass::Outlook::kRoom;
  answers[4].classes[0].outlook = NodeClass::Outlook::kNoLowerPods;
  for (const CensusAnswer& answer : answers)
    EXPECT_FALSE(decode_message(encode_message(ShardReply{.census = answer})).ok());
}

TEST(PeerMessages, AnotherVersionIsRefusedByName) {
  std::string bytes = encode_message(Hello{});
  ++bytes[16];  // After the segment table and the root pointer.
  EXPECT_THAT(std::string(decode_message(bytes).status().message()), testing::HasSubstr("another version"));
}

TEST(PeerAddresses, OnlyLoopbackGoesWithoutTls) {
  for (const char* text : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1"})
    EXPECT_NO_THROW(check_peer_security(PeerAddress::parse(text), false));
  for (const char* text : {":1", "0.0.0.0:1", "[::]:1", "127.0.0.1.invalid:1", "shards:1"})
    EXPECT_THROW(check_peer_security(PeerAddress::parse(text), false), InputError);
  for (const char* text : {"host", "host:", "host:0", "host:65536", "host:x"})
    EXPECT_THROW(PeerAddress::parse(text), InputError);
}

}  // namespace

}  // namespace berth
