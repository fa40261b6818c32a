#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "framework/profile/enabled_plugins.h"
#include "framework/support/input_error.h"
#include "kube/client/kind_decoder.h"
#include "kube/client/list_stream.h"
#include "plugins/builtin.h"
#include "tests/support/wire_encoding.h"

namespace berth {
namespace {

// The numbers in the table are checked against a real server, in tests/cluster/test_protobuf.py.
class Protobuf : public testing::Test {
 protected:
  static nlohmann::ordered_json sample(const char* kind) {
    nlohmann::ordered_json object =
        nlohmann::ordered_json::parse(std::ifstream("tests/support/every_field.json"))[kind];
    object["metadata"]["resourceVersion"] = "7";
    object["metadata"]["creationTimestamp"] = "2026-02-03T04:05:06Z";
    return object;
  }
  [[nodiscard]] std::string encoded_pod(const nlohmann::json& pod) const {
    return wire_encoding(pod, *pods.list_type()->find("items"));
  }
  absl::Status watch(std::string_view bytes) {
    return pods.add_watch_bytes(
        bytes, [&](const Sighting& each) { seen.push_back(each.deleted ? nullptr : object_ptr<Pod>(*each.decode())); },
        [&](ResourceVersion version) { bookmark = version; });
  }

  Schema schema = schema_for(builtin_registry(), {});
  KindDecoder pods{schema, *schema.find<Pod>()};
  std::vector<PodPtr> seen;
  ResourceVersion bookmark = 0;
};

TEST_F(Protobuf, HasEveryMemberThatTheDecodersAndTheBuiltInPluginsRead) {
  SchedulerConfig config;
  for (const char* plugin : {"Fragmentation", "Defragmentation", "Consolidation"})
    config.profiles.front().multi_point.enabled.push_back({plugin});
  const Schema schema = schema_for(builtin_registry(), config);
  for (const auto& [name, kind] : {std::pair("pod", schema.find<Pod>()), {"node", schema.find<Node>()}}) {
    const WireMember* list = wire_list_type(schema, *kind);
    ASSERT_NE(list, nullptr) << name;
    simdjson::dom::parser parser;
    ObjectDecoder decoder(schema);
    const std::string bytes = wire_encoding(sample(name), *list->find("items"));
    EXPECT_TRUE(are_decoded_alike(decoder.decode(*kind, Field(bytes, *list->find("items"))),
                                  decoder.decode(*kind, Field(parse_json(parser, sample(name).dump())))))
        << name;
  }
}

TEST_F(Protobuf, GivesWayToJsonForAFieldThatItCannotGiveWhole) {
  for (const char* path : {"spec.dnsPolicy", "spec.containers", "spec.containers.name", "spec.hostNetwork", "status",
                           "spec.nodeSelector.example.com/pool"}) {
    schema.pod_fields = {{path}};
    EXPECT_EQ(wire_list_type(schema, *schema.find<Pod>()), nullptr) << path;
  }
  for (const char* path : {"spec.runtimeClassName", "metadata.labels", "metadata.annotations.example.com/a.b"}) {
    schema.pod_fields = {{path}};
    EXPECT_NE(wire_list_type(schema, *schema.find<Pod>()), nullptr) << path;
  }
}

TEST_F(Protobuf, AWatchMayArriveInPiecesOfAnySize) {
  const std::string pod = encoded_pod(sample("pod"));
  const std::string stream = watch_frame("ADDED", pod) + watch_frame("DELETED", pod) +
                             watch_frame("BOOKMARK", encoded_pod({{"metadata", {{"resourceVersion", "77"}}}}));
  for (std::size_t size = 1; size < 2 * stream.size(); size = 3 * size - 1) {
    seen.clear();
    bookmark = 0;
    for (std::size_t at = 0; at < stream.size(); at += size)
      ASSERT_TRUE(watch(std::string_view(stream).substr(at, size)).ok());
    ASSERT_EQ(seen.size(), 2);
    EXPECT_EQ(seen[0]->name, "every-field");
    EXPECT_EQ(seen[1], nullptr);
    EXPECT_EQ(bookmark, 77);
  }
}

TEST_F(Protobuf, AnExpiredOrGarbledWatchAsksForANewList) {
  const auto error = [](int code) { return watch_frame("ERROR", wire_encoding({{"code", code}}, wire_status_type())); };
  for (const std::string& bytes : {error(410), watch_frame("ADDED", "\x0a\x7f")}) {
    pods.begin_watch();
    EXPECT_TRUE(absl::IsOutOfRange(watch(bytes)));
  }
  pods.begin_watch();
  EXPECT_TRUE(absl::IsUnavailable(watch(error(500))));
}

TEST_F(Protobuf, BytesThatAreNotUtf8AreMended) {
  nlohmann::json pod = sample("pod");
  pod["metadata"]["annotations"]["note"] = "caf\xe9";
  ASSERT_TRUE(watch(watch_frame("ADDED", encoded_pod(pod))).ok());
  EXPECT_EQ(*seen.at(0)->annotations.find("note"), "caf\uFFFD");
}

TEST_F(Protobuf, AListGivesEachItemOnceHoweverItIsCutAndNeverSeemsWholeWhenItIsNot) {
  nlohmann::json list = {{"metadata", {{"resourceVersion", "9"}}}};
  std::vector<std::string> names;
  while (names.size() < 50)
    list["items"].push_back({{"metadata", {{"name", names.emplace_back(names.size() + 1, 'p')}}}});
  const std::string bytes = in_envelope(wire_encoding(list, *pods.list_type()));
  for (std::size_t size = 1; size < 300; size += 13) {
    ListStream stream(pods.list_type(), size % 100 + 1);
    std::vector<std::string> got;
    const auto take = [&](const Field& items) {
      items.for_each([&](const Field& item) { got.push_back(item["metadata"]["name"].text()); });
    };
    for (std::size_t at = 0; at < bytes.size(); at += size) {
      if (got != names) {
        EXPECT_THROW((void)stream.finish(), InputError);
      }
      stream.add(std::string_view(bytes).substr(at, size), take);
    }
    EXPECT_EQ(got, names);
    EXPECT_EQ(stream.finish()["metadata"]["resourceVersion"].text(), "9");
  }
}

}  // namespace
}  // namespace berth
