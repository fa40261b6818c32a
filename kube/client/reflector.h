#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/model/time.h"
#include "kube/client/object_cache.h"

namespace berth {

// Names one of a reflector's requests. Never 0.
using ReadId = std::uint64_t;

// The API server as a reflector sees it. No call blocks or answers at once. Each request gets its answer through the
// reflector's on_ methods, within a time-out. Answers to a cancelled request are ignored.
//
// Failures are those of ApiResponse. In particular kOutOfRange is a 410, and kNotFound says that the kind is not
// served.
class ReflectorSource {
 public:
  virtual ~ReflectorSource() = default;
  // A consistent read of the current resourceVersion. Answered by on_version().
  virtual void read_version(ReadId id) = 0;
  // Writes a fresh nonce to the pod. Answered by on_version(), with the version that the write made.
  virtual void write_nonce(ReadId id, const Pod& pod) = 0;
  // One page of a consistent list, the first for an empty token. Answered by on_page().
  virtual void read_page(ReadId id, const std::string& token) = 0;
  // The whole kind at once, as the server's cache has it. Answered by on_cached_items() for any first items, and then
  // by on_cached_list(), with an error if the cache is not worth using.
  virtual void read_cached_list(ReadId id) = 0;
  // Every change after a version, in order. Answered by on_event() and on_bookmark(), and then on_watch_end().
  virtual void watch(ReadId id, ResourceVersion after) = 0;
  virtual void cancel(ReadId id) = 0;
};

struct ListPage {
  ResourceVersion version = 0;  // Only the first page's is used.
  std::vector<Sighting> items;
  std::string next_token;  // Empty on the last page.
};

struct ReflectorOptions {
  std::string resource;  // For messages.
  bool optional = false;
  bool may_be_forbidden = false;
  // If its requests keep failing while a catch-up waits, the kind counts as absent until it is served again.
  bool may_be_given_up = false;
  bool watches = true;  // If not, it only lists.
  // The first list is asked of the server's cache, and the watch brings what that lacks.
  bool starts_from_cache = false;
  // A cache of more pods than this catches up through a nonce. Listing fewer is as quick, and writes nothing.
  std::size_t nonce_above = 500;
  // The first watch waits this long for the first page. A kind that fits one page then needs only one connection.
  Duration first_page_patience{};
  std::string own_pod;  // The key of the pod that should take the nonce, if it exists.
  ObjectCache::IsAlike is_alike;
  // May block. The reflector must not be called from it.
  std::function<void(std::vector<Change>)> deliver;
  // Takes each failure and other news for the log; `is_trouble` is false for what needs nobody's attention. May be
  // null.
  std::function<void(bool is_trouble, const std::string& message)> report;
};

// Keeps one kind's objects up to date, and delivers their changes in order for each object. It does no I/O and reads no
// clock: its owner passes it the answers, and calls advance() after them. Not thread-safe.
//
// It reads the current version, starts a watch from there, and lists beside that watch. A list may therefore take
// longer than the server keeps history for watches, and changes keep arriving meanwhile. It lists again when a watch
// cannot be resumed, when the server's version has gone back, and after an outage long enough for a restore of etcd.
// With `starts_from_cache`, the first list is the server's cached one, which may lag; catch_up() makes up for that.
class Reflector {
 public:
  Reflector(ReflectorSource& source, ReflectorOptions options);

  // Calls `done`, from advance(), once everything that a consistent read begun now would show has been delivered.
  // It finds the current version, and waits for the watch to reach it or for a list, whichever comes first. For pods
  // it writes a nonce, which the watch must bring, and lists only if that takes more than two seconds.
  void catch_up(std::function<void()> done);
  // The same, but a first list from the server's cache will do. Call it before advance().
  void when_listed(std::function<void()> done);
  // Delivers changes, completes catch-ups and sends the requests that are due. Returns when it next needs a call.
  Time advance(Time now);

  void on_version(ReadId id, const absl::StatusOr<ResourceVersion>& version, Time now);
  void on_page(ReadId id, const absl::StatusOr<ListPage>& page, Time now);
  void on_cached_items(ReadId id, const std::vector<Sighting>& items);
  void on_cached_list(ReadId id, const absl::StatusOr<ListPage>& list);
  void on_event(ReadId id, const Sighting& sighting);
  void on_bookmark(ReadId id, ResourceVersion version);
  void on_watch_end(ReadId id, const absl::Status& status, Time now);

  [[nodiscard]] bool is_listing() const { return list_.has_value(); }
  [[nodiscard]] bool has_used_cached_list() const { return has_used_cached_list_; }

 private:
  // One request that is made again and again, with a pause after each failure.
  struct Request {
    ReadId id = 0;  // 0 while none is under way.
    Time sent_at{};
    ResourceVersion known = 0;  // The highest version seen by then. The server's cannot be lower.
    Time not_before{};
    Duration backoff{};

    void back_off(Time now);
  };
  struct List {
    std::string token;
    ResourceVersion version = 0;
    // A later page met an outage, and the watch has not shown since then that etcd still has the same history.
    bool may_span_restore = false;
  };
  struct CatchUp {
    std::function<void()> done;
    ReadId measured_by = 0;  // The request that will give `target`.
    std::optional<ResourceVersion> target;
    bool has_tried_nonce = false;
    bool accepts_cached_list = false;
    Time list_at{};  // When to stop relying on the watch alone.
  };

  ReadId begin(Request& request, Time now);
  void cancel(Request& request);
  void measure(Time now);
  void continue_list(Time now);
  void abandon_list();
  void end_list(ResourceVersion version);
  void finish_catch_ups();
  [[nodiscard]] bool has_unmeasured() const;
  [[nodiscard]] Time cached_list_deadline() const;
  [[nodiscard]] Time next_due() const;

  void on_nonce(const absl::StatusOr<ResourceVersion>& version, Time now);
  void on_version_failure(const absl::Status& status, Time now);
  // Notes a failure to list. True if the kind now counts as absent.
  bool give_up_if_failing(Time now);
  void on_absent(Time now, Duration look_again_in);
  // Passes a request's outcome to the catch-ups that waited for it. Without a version they need another request.
  void set_targets(ReadId id, std::optional<ResourceVersion> version, Time list_at);
  // Makes a new list necessary, and with `new_watch` a watch from the current version as well.
  void start_over(bool new_watch, bool went_back = false);
  void note_history_went_back(ResourceVersion known, ResourceVersion current);
  void note_failure(const char* doing, const absl::Status& status, Time now);
  void deliver();
  void report(bool is_trouble, const std::string& message) const;

  ReflectorSource& source_;
  ReflectorOptions options_;
  ObjectCache cache_;
  ReadId last_id_ = 0;
  Request version_;
  Request nonce_;
  Request page_;
  Request watch_;
  std::optional<List> list_;
  std::vector<CatchUp> catch_ups_;
  // The watch has brought every change up to this version. Empty until there is a version to watch from.
  std::optional<ResourceVersion> position_;
  bool must_list_ = true;
  // The watch waits for the outcome, since it must start from a cached list's version, which may be an old one.
  bool tries_cached_list_;
  bool has_used_cached_list_ = false;
  bool may_watch_ = false;              // The server's version was checked since the last watch ended.
  std::optional<Time> first_watch_at_;  // See ReflectorOptions::first_page_patience.
  bool was_served_ = false;
  bool is_absent_ = false;
  // A kind that appears is delivered whole, since scheduling goes on meanwhile and must not see a part of it.
  bool withholds_changes_ = false;
  Time failing_since_ = kNever;  // Since when its lists have failed.
  // When the watch last brought something, and whether it has since the last call of advance().
  Time heard_at_{};
  bool has_heard_ = false;
  // Since when the last watch may have been dead, and whether the server has failed to answer since.
  Time unwatched_since_{};
  bool saw_outage_ = false;
  // The last failure that was reported. One that keeps recurring is reported only now and then.
  absl::StatusCode reported_code_ = absl::StatusCode::kOk;
  Time reported_at_{};
};

}  // namespace berth
