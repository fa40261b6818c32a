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
#include "kube/client/object_cache.h"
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

void list(ObjectCache& cache, const std::vector<std::string>& items) {
  cache.begin_list();
  ASSERT_EQ(
      cache.add_page(R"({"metadata":{"resourceVersion":"9"},"items":[)" + absl::StrJoin(items, ",") + "]}").value(),
      "");
  cache.end_list();
}

ObjectCache pod_cache() {
  static const Schema schema = Schema::core();
  return {schema, *schema.find<Pod>()};
}

TEST(ObjectCache, ANewListGivesOnlyWhatChanged) {
  ObjectCache cache = pod_cache();
  list(cache, {pod_json("same", "1", 1), pod_json("reused", "2", 1), pod_json("gone", "3", 1)});
  EXPECT_EQ(changes_in(cache), "+1 +2 +3");
  list(cache, {pod_json("same", "1", 1), pod_json("reused", "4", 5)});
  EXPECT_EQ(changes_in(cache), "-2 +4 -3");
}

TEST(ObjectCache, AWatchMayArriveInPiecesOfAnySize) {
  const std::string stream = R"({"type":"ADDED","object":)" + pod_json("p", "1", 1) + "}\n" +
                             R"({"type":"DELETED","object":)" + pod_json("p", "1", 2) + "}\n" +
                             R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"77"}}})" + "\n";
  for (std::size_t size = 1; size < stream.size(); size += 7) {
    ObjectCache cache = pod_cache();
    for (std::size_t at = 0; at < stream.size(); at += size)
      ASSERT_TRUE(cache.add_watch_bytes(std::string_view(stream).substr(at, size)).ok());
    EXPECT_EQ(changes_in(cache), "+1 -1");
    EXPECT_EQ(cache.resource_version(), "77");
  }
}

TEST(ObjectCache, AnExpiredOrGarbledWatchAsksForANewList) {
  for (const std::string& line : {std::string(R"({"type":"ERROR","object":{"code":410}})") + "\n",
                                  std::string("<html>\n"), std::string(17 << 20, 'x')}) {
    EXPECT_TRUE(absl::IsOutOfRange(pod_cache().add_watch_bytes(line)));
  }
}

TEST(ObjectCache, APodThatCannotBeReadStillTakesItsRoomOrSaysWhyItWaits) {
  ObjectCache cache = pod_cache();
  const std::string unknown = R"("tolerations":[{"operator":"Near"}],)";
  list(cache, {pod_json("bound", "1", 1, unknown + R"("nodeName":"only",)"), pod_json("pending", "2", 1, unknown)});
  Rig rig;
  rig.put(make_node("only"));
  for (const Change& change : cache.take_changes()) rig.put(change.object);
  rig.run();
  EXPECT_EQ(rig.cluster().find_node("only")->requested.cpu_millis, 1000);
  EXPECT_THAT(rig.decisions.at(0).message, testing::HasSubstr("cannot read this pod: spec.tolerations[0].operator"));
}

TEST(ObjectPath, NamesStayInTheirSegments) {
  EXPECT_EQ(object_path("v1", "a/b", "pods", "c?d#"), "/api/v1/namespaces/a%2Fb/pods/c%3Fd%23");
}

}  // namespace

}  // namespace berth
