#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kube/client/reflector.h"

namespace berth {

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

}  // namespace berth
