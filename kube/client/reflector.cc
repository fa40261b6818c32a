#include "kube/client/reflector.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kChangesPerBatch = 512;
constexpr Duration kNoncePatience = std::chrono::seconds(2);
// No watch runs meanwhile, so this is within the history that a server keeps.
constexpr Duration kCachedListPatience = std::chrono::seconds(45);
constexpr Duration kLookForKindEvery = std::chrono::seconds(2);
constexpr Duration kAskForRightsEvery = std::chrono::minutes(5);
constexpr Duration kGiveUpAfter = std::chrono::seconds(20);
constexpr Duration kFirstBackoff = std::chrono::milliseconds(200);
constexpr Duration kLongestBackoff = std::chrono::seconds(5);
constexpr Duration kRepeatReportAfter = std::chrono::seconds(30);
// A restore of etcd stops every API server, and none starts again as quickly as this.
constexpr Duration kShortestRestore = std::chrono::seconds(2);

bool is_outage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) || absl::IsInternal(status);
}

}  // namespace

void Reflector::Request::back_off(Time now) {
  backoff = std::clamp(2 * backoff, kFirstBackoff, kLongestBackoff);
  not_before = now + backoff;
}

Reflector::Reflector(ReflectorSource& source, ReflectorOptions options)
    : source_(source),
      options_(std::move(options)),
      cache_(options_.is_alike),
      tries_cached_list_(options_.starts_from_cache) {}

void Reflector::catch_up(std::function<void()> done) {
  catch_ups_.push_back({std::move(done)});
  version_.not_before = {};
}

void Reflector::when_listed(std::function<void()> done) {
  catch_up(std::move(done));
  catch_ups_.back().accepts_cached_list = true;
}

Time Reflector::advance(Time now) {
  if (std::exchange(has_heard_, false)) heard_at_ = now;
  deliver();
  finish_catch_ups();
  measure(now);
  if (now >= cached_list_deadline()) {
    report(false, "listing " + options_.resource + " in pages, since the server's cache is slow");
    tries_cached_list_ = false;
    abandon_list();
  }
  if (first_watch_at_ && now >= *first_watch_at_) first_watch_at_.reset();
  if (options_.watches && watch_.id == 0 && may_watch_ && !first_watch_at_ && !tries_cached_list_)
    source_.watch(begin(watch_, now), *position_);
  continue_list(now);
  return next_due();
}

ReadId Reflector::begin(Request& request, Time now) {
  request.sent_at = now;
  request.known = std::max(position_.value_or(0), cache_.newest_version());
  return request.id = ++last_id_;
}

void Reflector::cancel(Request& request) {
  if (request.id != 0) source_.cancel(std::exchange(request.id, 0));
}

bool Reflector::has_unmeasured() const {
  return std::ranges::any_of(catch_ups_, [](const CatchUp& each) { return !each.target && each.measured_by == 0; });
}

// Learns the server's current version, for catch-ups and before each watch.
void Reflector::measure(Time now) {
  if (nonce_.id != 0 && now >= nonce_.sent_at + kNoncePatience) {
    set_targets(nonce_.id, std::nullopt, now);
    cancel(nonce_);
  }
  const auto assign = [this](ReadId id) {
    for (CatchUp& each : catch_ups_) {
      if (each.target || each.measured_by != 0) continue;
      each.measured_by = id;
      each.has_tried_nonce |= id == nonce_.id;
    }
    return id;
  };
  const auto is_new = [](const CatchUp& each) {
    return !each.target && each.measured_by == 0 && !each.has_tried_nonce;
  };
  const bool tries_nonce = nonce_.id == 0 && !must_list_ && may_watch_ && cache_.size() > options_.nonce_above &&
                           std::ranges::any_of(catch_ups_, is_new);
  if (const PodPtr pod = tries_nonce ? cache_.settled_pod(options_.own_pod) : nullptr) {
    source_.write_nonce(assign(begin(nonce_, now)), *pod);
  }
  if (version_.id == 0 && now >= version_.not_before && (!may_watch_ || has_unmeasured())) {
    source_.read_version(assign(begin(version_, now)));
  }
}

void Reflector::set_targets(ReadId id, std::optional<ResourceVersion> version, Time list_at) {
  for (CatchUp& each : catch_ups_) {
    if (each.measured_by != id) continue;
    each.measured_by = 0;
    each.target = version;
    each.list_at = list_at;
  }
}

void Reflector::finish_catch_ups() {
  if (must_list_ && !is_absent_) return;
  for (CatchUp& each : std::exchange(catch_ups_, {})) {
    if (each.target && (is_absent_ || *each.target <= *position_)) {
      each.done();
    } else {
      catch_ups_.push_back(std::move(each));
    }
  }
}

void Reflector::continue_list(Time now) {
  const auto wants_list = [&](const CatchUp& each) { return each.target && each.list_at <= now; };
  if (!position_ || (!must_list_ && std::ranges::none_of(catch_ups_, wants_list))) return abandon_list();
  if (page_.id != 0 || now < page_.not_before) return;
  if (!list_) {
    if (!must_list_ && std::ranges::any_of(catch_ups_, &CatchUp::has_tried_nonce))
      report(false, "listing pods to catch up, since no nonce has come through the watch");
    list_ = List{};
    cache_.begin_list();
  }
  const ReadId id = begin(page_, now);
  tries_cached_list_ ? source_.read_cached_list(id) : source_.read_page(id, list_->token);
}

void Reflector::abandon_list() {
  cancel(page_);
  list_.reset();
  cache_.abandon_list();
}

Time Reflector::cached_list_deadline() const {
  return tries_cached_list_ && page_.id != 0 ? page_.sent_at + kCachedListPatience : kNever;
}

Time Reflector::next_due() const {
  Time due = nonce_.id != 0 ? nonce_.sent_at + kNoncePatience : kNever;
  if (version_.id == 0 && (!may_watch_ || has_unmeasured())) due = std::min(due, version_.not_before);
  due = std::min({due, first_watch_at_.value_or(kNever), cached_list_deadline()});
  if (page_.id != 0 || !position_) return due;
  if (must_list_) due = std::min(due, page_.not_before);
  for (const CatchUp& each : catch_ups_) {
    if (each.target) due = std::min(due, std::max(each.list_at, page_.not_before));
  }
  return due;
}

void Reflector::on_version(ReadId id, const absl::StatusOr<ResourceVersion>& version, Time now) {
  if (id == nonce_.id) return on_nonce(version, now);
  if (id != version_.id) return;
  if (!version.ok()) return on_version_failure(version.status(), now);
  const ResourceVersion known = std::exchange(version_, {}).known;
  if (position_ && *version < known) {
    note_history_went_back(known, *version);
  } else if (position_ && saw_outage_ && !may_watch_ && now >= unwatched_since_ + kShortestRestore) {
    // A restored etcd may have passed the old version by now. The watch resumes, so that news does not wait for the
    // list, unless it would bring versions older than some that an earlier list has delivered.
    start_over(cache_.newest_version() > *position_);
  }
  if (std::exchange(is_absent_, false)) {
    report(false, "the server now has " + options_.resource);
    withholds_changes_ = true;
  }
  if (!must_list_ && !list_) failing_since_ = kNever;
  if (!position_) position_ = *version;
  if (!was_served_) first_watch_at_ = now + options_.first_page_patience;
  was_served_ = may_watch_ = true;
  saw_outage_ = false;
  set_targets(id, *version, now);
}

void Reflector::on_nonce(const absl::StatusOr<ResourceVersion>& version, Time now) {
  const ReadId id = std::exchange(nonce_.id, 0);
  const bool moved_on = version.ok() && *version > nonce_.known;
  if (!version.ok()) report(false, "cannot write a nonce to a pod: " + std::string(version.status().message()));
  // Either a webhook has undone the write or etcd was restored. Reading the version again cannot tell which, since the
  // nonce itself may have brought a restored etcd up to the known version.
  if (version.ok() && !moved_on) start_over(true, true);
  set_targets(id, moved_on ? std::optional(*version) : std::nullopt, std::max(now, nonce_.sent_at + kNoncePatience));
}

void Reflector::on_version_failure(const absl::Status& status, Time now) {
  if (options_.optional && absl::IsNotFound(status)) return on_absent(now, kLookForKindEvery);
  if (options_.may_be_forbidden && !was_served_ && absl::IsPermissionDenied(status)) {
    if (!is_absent_) {
      // Pods may name objects of a kind that only some clusters have. The other kinds only refine decisions.
      report(options_.watches && options_.optional,
             "going on without " + options_.resource + ", which this account may not list" +
                 (options_.optional ? "; pods that depend on them wait until it has the rights that `berth rbac` prints"
                                    : ""));
    }
    return on_absent(now, kAskForRightsEvery);
  }
  note_failure("listing", status, now);
  if (give_up_if_failing(now)) return;
  set_targets(std::exchange(version_.id, 0), std::nullopt, now);
  version_.back_off(now);
}

bool Reflector::give_up_if_failing(Time now) {
  failing_since_ = std::min(failing_since_, now);
  if (!options_.may_be_given_up || catch_ups_.empty() || now < failing_since_ + kGiveUpAfter) return false;
  report(true, "going on without " + options_.resource + " until they can be listed");
  for (CatchUp& each : catch_ups_) each = {.done = std::move(each.done), .target = 0};
  on_absent(now, kLongestBackoff);
  return true;
}

void Reflector::on_absent(Time now, Duration look_again_in) {
  if (!std::exchange(is_absent_, true)) {
    start_over(true);
    cache_.clear();
    withholds_changes_ = false;
  }
  set_targets(version_.id, 0, now);
  version_ = {.not_before = has_unmeasured() ? now : now + look_again_in};
}

void Reflector::on_page(ReadId id, const absl::StatusOr<ListPage>& page, Time now) {
  if (id != page_.id) return;
  page_.id = 0;
  first_watch_at_.reset();
  if (!page.ok()) {
    page_.back_off(now);
    if (options_.optional && absl::IsNotFound(page.status())) return start_over(true);
    list_->may_span_restore |= options_.watches && !list_->token.empty() && is_outage(page.status());
    if (absl::IsOutOfRange(page.status())) abandon_list();
    note_failure("listing", page.status(), now);
    return void(give_up_if_failing(now));
  }
  if (list_->token.empty()) {
    if (page->version < page_.known) return note_history_went_back(page_.known, page->version);
    list_->version = page->version;
  }
  for (const Sighting& item : page->items) cache_.add_listed(item, list_->version);
  list_->token = page->next_token;
  if (!list_->token.empty()) return;
  if (list_->may_span_restore) return start_over(true);
  // A watch that is behind the list has only old news, or has gone silent.
  if (list_->version > *position_) cancel(watch_);
  position_ = std::max(*position_, list_->version);
  end_list(list_->version);
}

void Reflector::on_cached_items(ReadId id, const std::vector<Sighting>& items) {
  if (id != page_.id) return;
  // The list's version is not known yet, but nothing came before the list that it would have to win over.
  for (const Sighting& item : items) cache_.add_listed(item, 0);
  if (cache_.waiting_changes() >= kChangesPerBatch) deliver();
}

void Reflector::on_cached_list(ReadId id, const absl::StatusOr<ListPage>& list) {
  if (id != page_.id) return;
  if (list.ok()) on_cached_items(id, list->items);
  page_.id = 0;
  tries_cached_list_ = false;
  if (!list.ok()) return abandon_list();  // The list in pages reports any trouble that lasts.
  has_used_cached_list_ = true;
  first_watch_at_.reset();
  position_ = list->version;
  end_list(list->version);
  for (CatchUp& each : catch_ups_) {
    if (each.accepts_cached_list) each = {.done = std::move(each.done), .target = 0};
  }
}

void Reflector::end_list(ResourceVersion version) {
  page_ = {};
  must_list_ = withholds_changes_ = false;
  failing_since_ = kNever;
  cache_.end_list(version);
  list_.reset();
}

void Reflector::on_event(ReadId id, const Sighting& sighting) {
  if (id != watch_.id) return;
  cache_.add_event(sighting);
  on_bookmark(id, sighting.version);
  if (cache_.waiting_changes() >= kChangesPerBatch) deliver();
}

void Reflector::on_bookmark(ReadId id, ResourceVersion version) {
  if (id != watch_.id) return;
  position_ = std::max(*position_, version);
  has_heard_ = true;
  if (list_) list_->may_span_restore = false;
}

void Reflector::on_watch_end(ReadId id, const absl::Status& status, Time now) {
  if (id != watch_.id) return;
  watch_.id = 0;
  may_watch_ = false;
  // A connection may have been dead for long before that shows, as a time-out or as a late reset.
  unwatched_since_ = is_outage(status) ? std::max(watch_.sent_at, heard_at_) : now;
  if (now < watch_.sent_at + kLongestBackoff) {
    watch_.back_off(now);
    version_.not_before = std::max(version_.not_before, watch_.not_before);
  } else {
    watch_.backoff = {};
  }
  if (absl::IsOutOfRange(status)) {
    report(list_.has_value(),
           fmt::format("watching {}: {}; listing them again", options_.resource, std::string(status.message())));
    start_over(true);
  } else if (!status.ok() && !(options_.optional && absl::IsNotFound(status))) {
    note_failure("watching", status, now);
  }
}

void Reflector::start_over(bool new_watch, bool went_back) {
  abandon_list();
  cache_.distrust_versions(went_back);
  must_list_ = true;
  tries_cached_list_ = false;
  // The coming list begins after these catch-ups did, so it is enough for them.
  for (CatchUp& each : catch_ups_) {
    if (each.target) each.target = 0;
  }
  if (!new_watch) return;
  cancel(watch_);
  position_.reset();
  may_watch_ = false;
}

void Reflector::note_history_went_back(ResourceVersion known, ResourceVersion current) {
  report(true, fmt::format(
                   "the resourceVersion of {} went back from {} to {}, as after a restore of etcd; listing them again",
                   options_.resource, known, current));
  start_over(true, true);
}

void Reflector::note_failure(const char* doing, const absl::Status& status, Time now) {
  saw_outage_ |= !may_watch_ && is_outage(status);
  if (status.code() == reported_code_ && now < reported_at_ + kRepeatReportAfter) return;
  reported_code_ = status.code();
  reported_at_ = now;
  report(true, fmt::format("{} {}: {}", doing, options_.resource, std::string(status.message())));
}

void Reflector::deliver() {
  if (withholds_changes_) return;
  if (std::vector<Change> changes = cache_.take_changes(); !changes.empty()) options_.deliver(std::move(changes));
}

void Reflector::report(bool is_trouble, const std::string& message) const {
  if (options_.report) options_.report(is_trouble, message);
}

}  // namespace berth
