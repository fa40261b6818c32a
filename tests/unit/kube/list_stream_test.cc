#include "kube/client/list_stream.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "framework/support/input_error.h"

namespace berth {
namespace {

struct StreamedList {
  std::vector<std::string> names;
  std::size_t early = 0;  // How many of them came before the end.
  std::string version;
};

StreamedList stream(std::string_view text, std::mt19937& random) {
  StreamedList result;
  const auto take = [&](const Field& items) {
    items.for_each([&](const Field& item) { result.names.push_back(item["metadata"]["name"].text()); });
  };
  ListStream list(nullptr, 1 + random() % 200);
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, 1 + random() % 60);
    list.add(piece, take);
    text.remove_prefix(piece.size());
  }
  result.early = result.names.size();
  const Field rest = list.finish();
  take(rest["items"]);
  result.version = rest["metadata"]["resourceVersion"].text();
  return result;
}

// Each item has `extra` as its spec.
std::string items_with(const std::string& extra, std::vector<std::string>& names) {
  std::string text;
  while (names.size() < 200) {
    text += names.empty() ? "" : ",";
    text +=
        R"({"metadata":{"name":")" + names.emplace_back(std::to_string(names.size())) + R"("},"spec":)" + extra + "}";
  }
  return text;
}

TEST(ListStream, GivesEachItemOnceHoweverTheTextIsCut) {
  const std::string version = R"("metadata":{"resourceVersion":"7"})";
  for (const std::string extra :
       {"{}", R"({"items":[{"metadata":{"name":"inner"}},{"metadata":{"name":"inner"}}]})",
        R"("},{\"metadata\":{\"name\":\"quoted\"}")", R"(["},{","metadata"])", "\"caf\xe9\"", "1e999"}) {
    std::vector<std::string> names;
    const std::string items = R"("items":[)" + items_with(extra, names) + "]";
    // A custom resource's list has its metadata last.
    for (const std::string& text :
         {absl::StrCat("{", version, ",", items, "}\n"), absl::StrCat("{", items, ",", version, "}\n")}) {
      for (unsigned seed = 0; seed < 20; ++seed) {
        std::mt19937 random(seed);
        const StreamedList list = stream(text, random);
        EXPECT_EQ(list.names, names) << extra;
        EXPECT_EQ(list.version, "7");
        EXPECT_TRUE(extra != "{}" || list.early > 180);
      }
    }
  }
}

TEST(ListStream, ReadsAListThatIsEmptyOrIndented) {
  std::mt19937 random(0);
  EXPECT_EQ(stream(R"({"metadata":{"resourceVersion":"7"},"items":[]})", random).version, "7");
  EXPECT_EQ(stream(R"({"items": [ {"metadata": {"name": "a"}}, {"metadata": {"name": "b"}} ]})", random).names.size(),
            2);
}

TEST(ListStream, RefusesAListThatIsCutShort) {
  std::vector<std::string> names;
  std::mt19937 random(0);
  EXPECT_THROW(std::ignore = stream(R"({"items":[)" + items_with("{}", names), random), InputError);
}

}  // namespace
}  // namespace berth
