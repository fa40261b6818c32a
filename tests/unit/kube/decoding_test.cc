#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/client/api_client.h"
#include "kube/client/kind_decoder.h"
#include "kube/client/server_json.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

std::optional<std::int64_t> millis(std::string_view text) {
  const std::optional<Millis> parsed = parse_quantity(text);
  return parsed ? std::optional(static_cast<std::int64_t>(*parsed)) : std::nullopt;
}

TEST(Quantity, IsExactAndRoundsUp) {
  const std::map<std::string_view, std::int64_t> expected = {{"1", 1000},
                                                             {"100m", 100},
                                                             {"0.1", 100},
                                                             {".5", 500},
                                                             {"5.", 5000},
                                                             {"+2k", 2'000'000},
                                                             {"1.5Ki", 1'536'000},
                                                             {"1e3", 1'000'000},
                                                             {"1E-3", 1},
                                                             {"12e+2", 1'200'000},
                                                             {"1n", 1},
                                                             {"1001u", 2},
                                                             {"0", 0},
                                                             {"0e999", 0},
                                                             {"1e-999", 1},
                                                             {"0.1Mi", 104'857'600},
                                                             {"9007199254740993m", 9'007'199'254'740'993}};
  for (const auto& [text, value] : expected) EXPECT_EQ(millis(text), value) << text;
  EXPECT_EQ(to_amount(kMemory, *parse_quantity("1500m")), 2);
  EXPECT_EQ(to_amount(kMemory, *parse_quantity("7Ei")), std::int64_t{7} << 60U);
}

TEST(Quantity, RefusesWhatIsNone) {
  for (const char* text : {"", ".", "-1", "1K", "1mi", "1GB", "1 Gi", "1,5", "1.2.3", "1e", "e3", "Gi", "1e99", "9Ei",
                           "0x10", "1e99999999999"})
    EXPECT_EQ(millis(text), std::nullopt) << text;
}

std::string pod_json(const std::string& name, const std::string& uid, int version, const std::string& more = "") {
  return fmt::format(
      R"({{"metadata":{{"namespace":"a","name":"{}","uid":"{}","resourceVersion":"{}"}},"spec":{{{}"containers":[{{"resources":{{"requests":{{"cpu":"1"}}}}}}]}}}})",
      name, uid, version, more);
}

std::string changes_in(ObjectCache& cache) {
  return absl::StrJoin(cache.take_changes(), " ", [](std::string* out, const Change& change) {
    *out += (change.deleted ? "-" : "+") + std::get<PodPtr>(change.object)->uid;
  });
}

class PodDecoding : public testing::Test {
 protected:
  void list(ResourceVersion version, const std::vector<std::string>& items) {
    cache.begin_list();
    simdjson::dom::parser parser;
    for (const std::string& item : items)
      cache.add_listed(decoder.sighting_of(Field(parse_server_json(parser, item))), version);
    cache.end_list(version);
  }
  absl::Status watch(std::string_view bytes) {
    return decoder.add_watch_bytes(
        bytes, [&](const Sighting& each) { cache.add_event(each); },
        [&](ResourceVersion version) { bookmark = version; });
  }

  const Schema schema = Schema::core();
  KindDecoder decoder{schema, *schema.find<Pod>()};
  ObjectCache cache{nullptr};
  ResourceVersion bookmark = 0;
};

TEST_F(PodDecoding, ANewListGivesOnlyWhatChanged) {
  list(9, {pod_json("same", "1", 1), pod_json("reused", "2", 1), pod_json("gone", "3", 1)});
  EXPECT_EQ(changes_in(cache), "+1 +2 +3");
  list(9, {pod_json("same", "1", 1), pod_json("reused", "4", 5)});
  EXPECT_EQ(changes_in(cache), "-2 +4 -3");
}

TEST_F(PodDecoding, RawJsonThatAStrictParserRefusesHoldsUpNoList) {
  const std::string deep = std::string(5000, '[') + R"("]")" + std::string(5000, ']');
  int count = 0;
  for (const std::string& raw : {std::string(R"("\ud800")"), std::string(R"({"\udc00\ud800\"":"\\ud800\ud83d\ude00"})"),
                                 deep, std::string("1e999"), std::string("123456789012345678901234567890")}) {
    const std::string uid = std::to_string(++count);
    list(9, {pod_json("p" + uid, uid, 1, R"("parameters":)" + raw + ",")});
    EXPECT_THAT(changes_in(cache), testing::HasSubstr("+" + uid)) << raw.substr(0, 50);
  }
  simdjson::dom::parser parser;
  EXPECT_EQ(Field(parse_server_json(parser, R"("\ud800a\ud83d\ude00")")).text(), "\uFFFDa\U0001F600");
}

TEST_F(PodDecoding, AWatchMayArriveInPiecesOfAnySize) {
  const std::string stream = R"({"type":"ADDED","object":)" + pod_json("p", "1", 1) + "}\n" +
                             R"({"type":"DELETED","object":)" + pod_json("p", "1", 2) + "}\n" +
                             R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"77"}}})" + "\n";
  for (std::size_t size = 1; size < stream.size(); size += 7) {
    bookmark = 0;
    for (std::size_t at = 0; at < stream.size(); at += size)
      ASSERT_TRUE(watch(std::string_view(stream).substr(at, size)).ok());
    EXPECT_EQ(changes_in(cache), "+1 -1");
    EXPECT_EQ(bookmark, 77);
  }
}

TEST_F(PodDecoding, AnExpiredOrGarbledWatchAsksForANewList) {
  for (const std::string& line : {std::string(R"({"type":"ERROR","object":{"code":410}})") + "\n",
                                  std::string("<html>\n"), std::string(17 << 20, 'x')}) {
    decoder.begin_watch();
    EXPECT_TRUE(absl::IsOutOfRange(watch(line)));
  }
}

TEST_F(PodDecoding, APodThatCannotBeReadStillTakesItsRoomOrSaysWhyItWaits) {
  const std::string unknown = R"("tolerations":[{"operator":"Near"}],)";
  list(9, {pod_json("bound", "1", 1, unknown + R"("nodeName":"only",)"), pod_json("pending", "2", 1, unknown)});
  Rig rig;
  rig.put(make_node("only"));
  for (const Change& change : cache.take_changes()) rig.put(change.object);
  rig.run();
  EXPECT_EQ(rig.cluster().find_node("only")->requested.cpu_millis, 1000);
  EXPECT_THAT(rig.decisions.at(0).message, testing::HasSubstr("cannot read this pod: spec.tolerations[0].operator"));
}

TEST_F(PodDecoding, BytesThatAreNotUtf8AndHugeIntegersAreRead) {
  list(9, {pod_json("a", "1", 1, "\"caf\xe9\":{},"), pod_json("b", "2", 2, R"("n":100000000000000000000,)")});
  EXPECT_EQ(changes_in(cache), "+1 +2");
}

TEST(ObjectPath, NamesStayInTheirSegments) {
  EXPECT_EQ(object_path("v1", "a/b", "pods", "c?d#"), "/api/v1/namespaces/a%2Fb/pods/c%3Fd%23");
}

}  // namespace

}  // namespace berth
