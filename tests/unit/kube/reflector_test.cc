#include "kube/client/reflector.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace berth {
namespace {

// One kind on an API server, and a reflector that follows it. Requests are answered only when the test says so.
class FollowedPods final : public ReflectorSource {
 public:
  struct Stored {
    std::string uid;
    ResourceVersion version = 0;
    std::string node;
    bool operator==(const Stored&) const = default;
  };
  using Pods = std::map<std::string, Stored>;
  enum class Type : std::uint8_t { kVersion, kNonce, kPage, kWatch, kCachedList };

  explicit FollowedPods(ReflectorOptions options = {}) : reflector(*this, complete(std::move(options))) {}

  [[nodiscard]] const Pods& pods() const { return history_.back(); }
  [[nodiscard]] ResourceVersion version() const { return history_.size() - 1; }
  [[nodiscard]] bool has(Type type) const { return find(type) != 0; }

  void put(const std::string& name, const std::string& node = "") {
    Stored& pod = history_.emplace_back(Pods(pods()))[name];
    pod = {pod.uid.empty() ? std::to_string(++uids_) : pod.uid, version(), pod.node.empty() ? node : pod.node};
  }
  void remove(const std::string& name) { history_.emplace_back(Pods(pods())).erase(name); }
  void write_another_kind() { history_.emplace_back(pods()); }
  void compact() { compacted_ = version(); }
  void go_back(ResourceVersion to) {
    history_.resize(to + 1);
    compacted_ = std::min(compacted_, to);
  }
  // Every connection breaks, and for a while no server answers.
  void restore(ResourceVersion to) {
    go_back(to);
    while (!requests_.empty()) fail(requests_.begin()->second.type, absl::UnavailableError("down"), false);
    pass(std::chrono::seconds(5));
    fail(Type::kVersion, absl::UnavailableError("down"));
    pass(std::chrono::seconds(5));
  }

  void pass(Duration duration) { due = reflector.advance(now += duration); }
  void catch_up() {
    ++unfinished;
    reflector.catch_up([this] { --unfinished; });
    pass({});
  }

  void fail(Type type, const absl::Status& status, bool advances = true) {
    const ReadId id = find(type);
    if (requests_.erase(id) == 0) return;
    if (type == Type::kWatch) reflector.on_watch_end(id, status, now);
    if (type == Type::kPage) reflector.on_page(id, status, now);
    if (type == Type::kCachedList) {
      reflector.on_cached_items(id, cached_list().items);  // It breaks off at the last moment.
      reflector.on_cached_list(id, status);
    }
    if (type == Type::kVersion || type == Type::kNonce) reflector.on_version(id, status, now);
    if (advances) pass({});
  }

  // A watch gets one version further. Returns whether there was anything to do.
  bool answer(Type type) {
    const ReadId id = find(type);
    if (id == 0) return false;
    if (type == Type::kWatch) return advance_watch(id);
    const Request request = requests_.extract(id).mapped();
    if (type == Type::kNonce && pods().contains(request.name)) put(request.name);
    if (type == Type::kCachedList) {
      reflector.on_cached_list(id, cached_list());
    } else {
      type == Type::kPage ? answer_page(id, request) : reflector.on_version(id, version(), now);
    }
    pass({});
    return true;
  }

  void settle() {
    for (int round = 0; round < 8; ++round) {
      while (answer(Type::kVersion) || answer(Type::kNonce) || answer(Type::kWatch) || answer(Type::kPage) ||
             answer(Type::kCachedList)) {
      }
      if (due != kNever) pass(due - now);
    }
  }

  Reflector reflector;
  Time now{std::chrono::hours(1)};
  Time due = kNever;
  Pods view;
  std::vector<std::string> troubles;
  int unfinished = 0;
  int lists = 0;
  int replaced = 0;  // Pods that left the view while they exist.
  bool resumes_expired_lists = true;
  ResourceVersion cache_lag = 0;

 private:
  struct Request {
    Type type;
    ResourceVersion at = 0;
    std::string name;  // The pod for a nonce, and the last one listed for a page.
  };

  ReflectorOptions complete(ReflectorOptions options) {
    options.deliver = [this](const std::vector<Change>& changes) {
      for (const Change& change : changes) apply(*std::get<PodPtr>(change.object), change.deleted);
    };
    options.report = [this](bool is_trouble, const std::string& message) {
      if (is_trouble) troubles.push_back(message);
    };
    return options;
  }

  // What the scheduler relies on: a pod only moves forward, and a reused name is deleted first.
  void apply(const Pod& pod, bool deleted) {
    const Stored next{pod.uid, std::stoull(pod.resource_version), pod.node_name};
    if (const auto last = view.find(pod.name); last != view.end() && !deleted) {
      EXPECT_EQ(last->second.uid, next.uid);
      EXPECT_LE(last->second.version, next.version);
      EXPECT_THAT(last->second.node, testing::AnyOf("", next.node));
    }
    if (!deleted) return void(view[pod.name] = next);
    EXPECT_EQ(view.erase(pod.name), 1);
    replaced += pods().contains(pod.name) && pods().at(pod.name).uid == pod.uid ? 1 : 0;
  }

  static Sighting sighting_of(const std::string& name, const Stored& stored) {
    return {name, stored.uid, stored.version, false, [=]() -> std::optional<Object> {
              auto pod = std::make_shared<Pod>();
              pod->name = name;
              pod->uid = stored.uid;
              pod->resource_version = std::to_string(stored.version);
              pod->node_name = stored.node;
              return PodPtr(pod);
            }};
  }

  bool advance_watch(ReadId id) {
    ResourceVersion& at = requests_.at(id).at;
    if (at < compacted_) return fail(Type::kWatch, absl::OutOfRangeError("too old")), true;
    if (at >= version()) return false;
    ++at;
    for (const auto& [name, pod] : history_[at - 1]) {
      if (!history_[at].contains(name)) reflector.on_event(id, {name, pod.uid, at, true});
    }
    for (const auto& [name, pod] : history_[at]) {
      if (pod.version == at) reflector.on_event(id, sighting_of(name, pod));
    }
    pass({});
    return true;
  }

  void answer_page(ReadId id, const Request& request) {
    const bool has_expired = !request.name.empty() && request.at < compacted_;
    if (has_expired && !resumes_expired_lists) return reflector.on_page(id, absl::OutOfRangeError("expired"), now);
    ListPage page{request.name.empty() || has_expired ? version() : std::min(request.at, version())};
    const Pods& all = history_[page.version];
    auto next = all.upper_bound(request.name);
    for (; next != all.end() && page.items.size() < 2; ++next)
      page.items.push_back(sighting_of(next->first, next->second));
    if (next != all.end()) page.next_token = std::to_string(page.version) + ' ' + page.items.back().key;
    reflector.on_page(id, page, now);
  }

  [[nodiscard]] ListPage cached_list() const {
    ListPage list{version() - std::min(cache_lag, version())};
    for (const auto& [name, pod] : history_[list.version]) list.items.push_back(sighting_of(name, pod));
    return list;
  }

  [[nodiscard]] ReadId find(Type type) const {
    for (const auto& [id, request] : requests_) {
      if (request.type == type) return id;
    }
    return 0;
  }

  void read_version(ReadId id) override { requests_[id] = {Type::kVersion}; }
  void write_nonce(ReadId id, const Pod& pod) override { requests_[id] = {Type::kNonce, 0, pod.name}; }
  void watch(ReadId id, ResourceVersion after) override { requests_[id] = {Type::kWatch, after}; }
  void read_cached_list(ReadId id) override { requests_[id] = {Type::kCachedList}; }
  void cancel(ReadId id) override { requests_.erase(id); }
  void read_page(ReadId id, const std::string& token) override {
    lists += token.empty() ? 1 : 0;
    requests_[id] = token.empty() ? Request{Type::kPage}
                                  : Request{Type::kPage, std::stoull(token), token.substr(token.find(' ') + 1)};
  }

  std::vector<Pods> history_{2};  // By version.
  ResourceVersion compacted_ = 0;
  int uids_ = 0;
  std::map<ReadId, Request> requests_;
};

using Read = FollowedPods::Type;

class Reflecting : public testing::Test {
 protected:
  Reflecting() {
    for (const char* name : {"a", "b", "c", "d", "e"}) server.put(name, "node");
    server.catch_up();
  }

  FollowedPods server{{.resource = "pods", .nonce_above = 3}};
};

TEST_F(Reflecting, AListThatOutlastsHistoryAndItsTokenEndsInAWatch) {
  server.answer(Read::kVersion);
  server.answer(Read::kPage);
  server.remove("a");
  server.remove("e");
  server.put("f");
  while (server.answer(Read::kWatch)) {
  }
  EXPECT_TRUE(server.view.contains("f"));
  server.compact();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 1);
  EXPECT_EQ(server.unfinished, 0);
  EXPECT_THAT(server.troubles, testing::IsEmpty());
}

TEST_F(Reflecting, AListThatMustStartAgainSaysSo) {
  server.resumes_expired_lists = false;
  server.answer(Read::kVersion);
  server.answer(Read::kPage);
  server.put("f");
  server.answer(Read::kWatch);
  server.compact();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_THAT(server.troubles, testing::ElementsAre("listing pods: expired"));
}

TEST_F(Reflecting, ANonceReplacesTheList) {
  server.settle();
  server.put("late", "node");
  server.catch_up();
  server.answer(Read::kNonce);
  server.answer(Read::kWatch);
  EXPECT_EQ(server.unfinished, 1);
  server.answer(Read::kWatch);
  EXPECT_EQ(server.unfinished, 0);
  EXPECT_EQ(server.lists, 1);
}

TEST_F(Reflecting, ANonceThatIsRefusedOrUnansweredOrNotSeenFallsBackOnAList) {
  for (const int fault : {0, 1, 2}) {
    server.settle();
    server.put("late-" + std::to_string(fault), "node");
    server.catch_up();
    if (fault == 0) server.fail(Read::kNonce, absl::PermissionDeniedError("no"));
    if (fault == 1) server.answer(Read::kNonce);
    if (fault != 0) server.pass(server.due - server.now);
    while (server.answer(Read::kVersion) || server.answer(Read::kPage)) {
    }
    EXPECT_EQ(server.unfinished, 0);
    EXPECT_EQ(server.view, server.pods());
    EXPECT_EQ(server.lists, 2 + fault);
  }
}

TEST_F(Reflecting, PodsThatARestoreHasUnboundAreDeliveredAsNew) {
  server.put("pending");
  const ResourceVersion backup = server.version();
  server.put("pending", "node");
  server.remove("a");
  server.settle();
  server.restore(backup);
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.replaced, 1);
  EXPECT_THAT(server.troubles, testing::Contains(testing::HasSubstr("went back")));
}

TEST_F(Reflecting, ARestoreIsNoticedAlthoughTheVersionHasCaughtUp) {
  const ResourceVersion backup = server.version();
  server.remove("a");
  server.settle();
  server.restore(backup);
  for (int i = 0; i < 5; ++i) server.write_another_kind();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
}

TEST_F(Reflecting, AListThatSpansARestoreIsRepeatedAlthoughTheWatchHasNotBroken) {
  const ResourceVersion backup = server.version();
  server.answer(Read::kVersion);
  server.put("added");
  server.answer(Read::kPage);
  server.go_back(backup);
  server.fail(Read::kPage, absl::DeadlineExceededError("no answer"));
  server.write_another_kind();
  server.settle();
  EXPECT_EQ(server.view, server.pods());
}

TEST_F(Reflecting, ANonceThatLandsOnTheKnownVersionAfterARestoreEndsNoCatchUp) {
  const ResourceVersion backup = server.version();
  server.remove("a");
  server.settle();
  server.go_back(backup);
  server.catch_up();
  ASSERT_TRUE(server.answer(Read::kNonce));
  server.answer(Read::kVersion);
  EXPECT_EQ(server.unfinished, 1);
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.unfinished, 0);
}

TEST_F(Reflecting, AListGoesOnAfterAFailedPageIfTheWatchIsAlive) {
  server.answer(Read::kVersion);
  server.answer(Read::kPage);
  server.fail(Read::kPage, absl::DeadlineExceededError("no answer"));
  server.put("added");
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 1);
}

// The whole outage of a restore can pass before a dead connection is reset.
TEST_F(Reflecting, AWatchThatBreaksAfterASilenceIsFollowedByAList) {
  server.settle();
  server.pass(std::chrono::seconds(10));
  server.fail(Read::kWatch, absl::UnavailableError("reset"));
  server.settle();
  EXPECT_EQ(server.lists, 2);
}

TEST_F(Reflecting, AWatchThatEndsOrIsCutAmidChangesResumesWithoutAList) {
  for (const absl::Status& ending : {absl::OkStatus(), absl::UnavailableError("reset")}) {
    server.settle();
    EXPECT_THAT(server.troubles, testing::IsEmpty());
    server.pass(std::chrono::seconds(30));
    server.put("b");
    server.answer(Read::kWatch);
    server.fail(Read::kWatch, ending);
    server.put("a");
    server.settle();
    EXPECT_EQ(server.view, server.pods());
  }
  EXPECT_EQ(server.lists, 1);
}

TEST_F(Reflecting, AFailureThatLastsIsReportedTwiceAMinute) {
  for (const Time end = server.now + std::chrono::seconds(60); server.now < end; server.pass(server.due - server.now))
    server.fail(Read::kVersion, absl::UnavailableError("down"));
  EXPECT_THAT(server.troubles, testing::ElementsAre("listing pods: down", "listing pods: down"));
}

TEST(ReflectorAtStart, WatchesAfterTheFirstPageOrOnceThatIsLate) {
  for (const bool is_late : {false, true}) {
    FollowedPods server({.first_page_patience = std::chrono::seconds(1)});
    server.put("a");
    server.catch_up();
    server.answer(Read::kVersion);
    EXPECT_FALSE(server.has(Read::kWatch));
    EXPECT_EQ(server.due, server.now + std::chrono::seconds(1));
    is_late ? server.pass(std::chrono::seconds(1)) : void(server.answer(Read::kPage));
    EXPECT_TRUE(server.has(Read::kWatch));
  }
}

// The server's cache lacks a Binding and a deletion.
class ReflectorFromCache : public testing::Test {
 protected:
  ReflectorFromCache() {
    for (const char* name : {"a", "b", "c"}) server.put(name, "node");
    server.put("late");
    cached = server.pods();
    server.put("late", "node");
    server.remove("c");
    server.cache_lag = 2;
    server.reflector.when_listed([this] { is_listed = true; });
    server.pass({});
    server.answer(Read::kVersion);
  }

  FollowedPods server{{.starts_from_cache = true, .nonce_above = 1}};
  FollowedPods::Pods cached;
  bool is_listed = false;
};

TEST_F(ReflectorFromCache, TheWatchBringsWhatTheCacheLacked) {
  server.answer(Read::kCachedList);
  EXPECT_TRUE(is_listed);
  EXPECT_TRUE(server.reflector.has_used_cached_list());
  EXPECT_EQ(server.view, cached);
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 0);
}

TEST_F(ReflectorFromCache, ACatchUpWaitsForItsNonce) {
  server.answer(Read::kCachedList);
  server.catch_up();
  ASSERT_TRUE(server.answer(Read::kNonce));
  while (server.unfinished != 0) ASSERT_TRUE(server.answer(Read::kWatch));
  EXPECT_EQ(server.view, server.pods());
  EXPECT_EQ(server.lists, 0);
}

TEST_F(ReflectorFromCache, ACatchUpThatBeganEarlierIsNotEndedByTheCachedList) {
  server.catch_up();
  server.answer(Read::kVersion);
  server.answer(Read::kCachedList);
  EXPECT_EQ(server.unfinished, 1);
  while (server.answer(Read::kPage)) {
  }
  EXPECT_EQ(server.unfinished, 0);
  EXPECT_EQ(server.view, server.pods());
}

TEST_F(ReflectorFromCache, PagesTakeOverFromACacheThatFails) {
  server.fail(Read::kCachedList, absl::DeadlineExceededError("no answer"));
  EXPECT_TRUE(server.has(Read::kWatch));
  while (server.answer(Read::kPage)) {
  }
  EXPECT_TRUE(is_listed);
  EXPECT_FALSE(server.reflector.has_used_cached_list());
  EXPECT_EQ(server.view, server.pods());
  EXPECT_THAT(server.troubles, testing::IsEmpty());
}

TEST_F(ReflectorFromCache, PagesAndAWatchTakeOverFromACacheThatDoesNotAnswer) {
  ASSERT_EQ(server.due, server.now + std::chrono::seconds(15));
  server.pass(server.due - server.now);
  EXPECT_FALSE(server.has(Read::kCachedList));
  EXPECT_TRUE(server.has(Read::kWatch));
  EXPECT_TRUE(server.has(Read::kPage));
}

TEST(ReflectorOfAnOptionalKind, IsQuietWhileTheKindIsAbsentAndFollowsItWhenItComesAndGoes) {
  FollowedPods server({.optional = true});
  server.catch_up();
  server.fail(Read::kVersion, absl::NotFoundError("absent"));
  EXPECT_EQ(server.unfinished, 0);
  server.put("a");
  server.settle();
  EXPECT_EQ(server.view, server.pods());
  server.fail(Read::kWatch, absl::OkStatus());
  server.pass(std::chrono::seconds(5));
  server.fail(Read::kVersion, absl::NotFoundError("absent"));
  EXPECT_THAT(server.view, testing::IsEmpty());
  EXPECT_THAT(server.troubles, testing::IsEmpty());
}

TEST(ReflectorOfAnOptionalKind, DeliversNoPartOfAKindThatAppears) {
  FollowedPods server({.optional = true});
  server.catch_up();
  server.fail(Read::kVersion, absl::NotFoundError("absent"));
  for (int i = 0; i < 20; ++i) server.put("p" + std::to_string(i));
  server.pass(std::chrono::seconds(5));
  server.answer(Read::kVersion);
  int pages = 0;
  for (; server.answer(Read::kPage); ++pages) EXPECT_TRUE(server.view.empty() || server.view == server.pods());
  EXPECT_GT(pages, 1);
  EXPECT_EQ(server.view, server.pods());
}

TEST(ReflectorOfAFailingKind, HoldsUpACatchUpOnlyIfTheKindMayNotBeGivenUp) {
  for (const Read failing : {Read::kVersion, Read::kPage}) {
    for (const bool may_be_given_up : {false, true}) {
      FollowedPods server({.optional = true, .may_be_given_up = may_be_given_up});
      server.put("a");
      server.catch_up();
      server.settle();
      server.write_another_kind();
      server.catch_up();
      for (int second = 0; second < 40; ++second) {
        if (failing == Read::kPage) server.answer(Read::kVersion);
        server.fail(failing, absl::InternalError("conversion webhook failed"));
        server.pass(std::chrono::seconds(1));
      }
      EXPECT_EQ(server.unfinished, may_be_given_up ? 0 : 1);
      EXPECT_EQ(server.view.empty(), may_be_given_up);
      server.settle();
      EXPECT_EQ(server.view, server.pods());
    }
  }
}

TEST(ReflectorOfAForbiddenKind, WaitsUnlessTheKindMayBeForbidden) {
  for (const bool may_be_forbidden : {false, true}) {
    FollowedPods server({.optional = true, .may_be_forbidden = may_be_forbidden});
    server.catch_up();
    server.fail(Read::kVersion, absl::PermissionDeniedError("forbidden"));
    EXPECT_EQ(server.unfinished, may_be_forbidden ? 0 : 1);
    EXPECT_EQ(server.troubles.empty(), may_be_forbidden);
  }
}

// A catch-up must deliver each pod at least as it was when it began, and no pod that had gone by then.
void check_when_caught_up(FollowedPods& server, const int& restores) {
  server.reflector.catch_up([&server, &restores, then = server.pods(), version = server.version(), before = restores] {
    if (restores != before) return;
    for (const auto& [name, pod] : then) {
      const bool still_exists = server.pods().contains(name) && server.pods().at(name).uid == pod.uid;
      EXPECT_TRUE(!still_exists || (server.view.contains(name) && server.view.at(name).version >= pod.version)) << name;
    }
    for (const auto& [name, pod] : server.view) EXPECT_TRUE(pod.version > version || then.contains(name)) << name;
  });
}

TEST(ReflectorUnderRandomFaults, MovesPodsOnlyForwardAndEndsWithTheServersView) {
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    FollowedPods server({.starts_from_cache = seed % 5 < 2,
                         .nonce_above = seed % 2 == 0 ? 0U : 100U,
                         .first_page_patience = std::chrono::seconds(seed % 3)});
    int restores = 0;
    server.cache_lag = random() % 4;
    server.catch_up();
    for (int step = 0; step < 300; ++step) {
      const std::string name(1, static_cast<char>('a' + random() % 7));
      const auto read = static_cast<Read>(random() % 5);
      const auto chance = random() % 200;
      if (chance < 30) {
        server.put(name, random() % 2 == 0 ? "" : "node-" + std::to_string(step));
      } else if (chance < 42) {
        server.remove(name);
      } else if (chance < 44) {
        server.compact();
        server.resumes_expired_lists = random() % 2 == 0;
      } else if (chance < 50) {
        server.fail(read, absl::UnavailableError("reset"));
      } else if (chance < 56) {
        check_when_caught_up(server, restores);
      } else if (chance < 58 && seed % 3 == 0) {
        ++restores;
        server.restore(1 + random() % server.version());
      } else if (chance < 80) {
        server.pass(std::chrono::milliseconds(random() % 2000));
      } else {
        server.answer(chance < 120 ? Read::kWatch : read);
      }
    }
    server.settle();
    EXPECT_EQ(server.view, server.pods());
    EXPECT_EQ(server.unfinished, 0);
    EXPECT_TRUE(server.has(Read::kWatch));
    EXPECT_TRUE(restores != 0 || server.replaced == 0);
  }
}

}  // namespace
}  // namespace berth
