#include "kube/client/kind_watcher.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include <chrono>
#include <limits>
#include <memory>
#include <random>
#include <thread>
#include <utility>

#include "framework/json/json_text.h"
#include "framework/model/unserved_kind.h"
#include "framework/support/input_error.h"
#include "kube/client/list_stream.h"
#include "kube/client/server_json.h"

namespace berth {
namespace {

// Waking for an event costs more than decoding it, so a busy watch is read at intervals, unless it is falling behind.
constexpr RateLimit kWatchTurns = {.qps = 40, .burst = 40};
constexpr std::size_t kBytesOfFullTurn = std::size_t{256} << 10U;
// libcurl reads about a hundred pieces in a turn however small they are, so a small one counts as this much.
constexpr std::size_t kLeastBytesOfPiece = kBytesOfFullTurn / 96;
constexpr std::string_view kProtobufOrJson = "application/vnd.kubernetes.protobuf,application/json";
constexpr Duration kSmallReadTimeout = std::chrono::seconds(15);
constexpr Duration kPageTimeout = std::chrono::seconds(120);
constexpr std::int64_t kPageSize = 500;
// A list from the server's cache must end while the server still has the history for the watch that follows it.
constexpr std::size_t kMaxCachedListBytes = std::size_t{1} << 30U;
// The server sends a cached list in small writes, and waking for each costs both sides more than the bytes do.
constexpr Duration kGatherListFor = std::chrono::milliseconds(3);
// An idle watch may carry nothing at all, so the server is asked to end it soon. One that stays silent for longer than
// that has lost its connection.
constexpr std::chrono::seconds kWatchLength(30);
constexpr Duration kLongestWatchSilence = kWatchLength + std::chrono::seconds(15);
constexpr const char* kNonceAnnotation = "berth.scheduling/takeover";

// Only differences between these times matter, and the system's clock may jump.
Time steady_time() { return Time(std::chrono::steady_clock::now().time_since_epoch()); }

// The continue token that comes with a 410, or nothing.
std::string offered_token(simdjson::dom::parser& parser, const ApiResponse& response) try {
  if (response.code != 410) return "";
  return parse_reply(parser, response.body, &wire_status_type())["metadata"]["continue"].text();
} catch (const InputError&) {
  return "";
}

}  // namespace

KindWatcher::KindWatcher(const Connection& connection, const Schema& schema, const KindInfo& kind, Options options)
    : kind_(kind),
      options_(std::move(options)),
      reader_(connection),
      decoder_(schema, kind),
      reflector_(*this, reflector_options()) {}

ReflectorOptions KindWatcher::reflector_options() {
  ReflectorOptions options{kind_.resource, kind_.optional, kind_.may_be_forbidden, options_.watches};
  // A custom resource can fail by itself, as when its conversion webhook is down.
  const std::string group = kind_.api_group();
  options.may_be_given_up = kind_.may_be_forbidden && !group.empty() && !group.ends_with(".k8s.io");
  options.first_page_patience = std::chrono::seconds(1);
  // Pods are brought up to date afterwards, through a nonce.
  options.starts_from_cache = options_.watches && (kind_.is<Pod>() || kind_.cached_list_suffices != nullptr);
  options.own_pod = options_.own_pod;
  options.deliver = options_.deliver;
  if (!kind_.is<Pod>()) options.nonce_above = std::numeric_limits<std::size_t>::max();
  // Most updates of a node are of parts of its status that scheduling does not read.
  if (kind_.is<Node>())
    options.is_alike = [](const Object& before, const Object& after) {
      return *std::get<NodePtr>(before) == *std::get<NodePtr>(after);
    };
  if (kind_.is_alike)
    options.is_alike = [this](const Object& before, const Object& after) {
      return kind_.is_alike(std::get<AnyObject>(before), std::get<AnyObject>(after));
    };
  options.report = [this](bool is_trouble, const std::string& message) {
    if (options_.watches || !is_trouble)
      return spdlog::log(is_trouble ? spdlog::level::warn : spdlog::level::info, "{}", message);
    if (!first_failure_) first_failure_ = message;
  };
  return options;
}

void KindWatcher::run() {
  TokenBucket turns(kWatchTurns);
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      if (stopped_) return;
      for (std::function<void()>& done : std::exchange(new_catch_ups_, {})) reflector_.catch_up(std::move(done));
    }
    const Time due = reflector_.advance(steady_time());
    if (!reflector_.is_listing()) page_memory_ = nullptr;
    if (const std::size_t bytes = std::exchange(event_bytes_, 0);
        bytes != 0 && bytes < kBytesOfFullTurn && !reflector_.is_listing()) {
      for (Duration wait; (wait = turns.take(std::chrono::steady_clock::now())) > Duration();)
        std::this_thread::sleep_for(wait);
    }
    if (std::exchange(has_read_cached_list_, false) && reflector_.is_listing())
      std::this_thread::sleep_for(kGatherListFor);
    reader_.run(due - steady_time());
  }
}

absl::Status KindWatcher::list_once() {
  bool is_listed = false;
  reflector_.catch_up([&] { is_listed = true; });
  for (Time due = reflector_.advance(steady_time()); !is_listed; due = reflector_.advance(steady_time())) {
    reader_.run(due - steady_time());
    if (first_failure_) return absl::UnavailableError(*first_failure_);
  }
  return absl::OkStatus();
}

void KindWatcher::when_listed(std::function<void()> done) {
  reflector_.when_listed([this, done = std::move(done)] {
    has_used_cached_list_ = reflector_.has_used_cached_list();
    done();
  });
}

void KindWatcher::catch_up(std::function<void()> done) {
  const std::lock_guard lock(mutex_);
  new_catch_ups_.push_back(std::move(done));
  reader_.wake();
}

void KindWatcher::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  reader_.wake();
}

std::string_view KindWatcher::accepted_types() const {
  return decoder_.list_type() != nullptr ? kProtobufOrJson : kJson;
}

ApiRequest KindWatcher::request_for_objects(std::string_view query, Duration timeout) const {
  const std::string only_running =
      kind_.is<Pod>() ? "&fieldSelector=" + url_escape("status.phase!=Succeeded,status.phase!=Failed") : "";
  return {.path = fmt::format("{}?{}{}", object_path(kind_.api_version, "", kind_.resource), query, only_running),
          .timeout = timeout,
          .accept = accepted_types()};
}

// While a kind is absent only discovery is asked, which every account may read.
void KindWatcher::read_version(ReadId id) { is_absent_ ? ask_discovery(id, absl::OkStatus()) : ask_for_version(id); }

// A list that selects one name reads a single key, however many objects there are. No object has this name.
void KindWatcher::ask_for_version(ReadId id) {
  const std::string path = object_path(kind_.api_version, kind_.namespaced ? "default" : "", kind_.resource) +
                           "?limit=1&fieldSelector=" + url_escape("metadata.name=berth-version-check");
  reader_.start(id, {.path = path, .timeout = kSmallReadTimeout}, [this, id](const ApiResponse& response) {
    if (kind_.optional && response.code == 404) return confirm_absence(id);
    // The server checks rights first, so a kind that it lacks may be forbidden too.
    if (kind_.optional && response.code == 403) return ask_discovery(id, response.status);
    take_version(id, response);
  });
}

// If the kind is served, `refusal` is the outcome, or with none the version is asked for.
void KindWatcher::ask_discovery(ReadId id, const absl::Status& refusal) {
  const std::string path = (kind_.api_version == "v1" ? "/api/" : "/apis/") + kind_.api_version;
  reader_.start(id, {.path = path, .timeout = kSmallReadTimeout}, [this, id, refusal](const ApiResponse& response) {
    if (!response.status.ok() && response.code != 404) return take_version(id, response);
    if (!response.status.ok() || response.body.find(json_string(kind_.resource)) == std::string::npos)
      return confirm_absence(id);
    set_absent(false);
    refusal.ok() ? ask_for_version(id) : take_version(id, {refusal});
  });
}

// A server that has just started does not serve CRDs yet. Its readiness page lists the start-up hooks still to finish.
void KindWatcher::confirm_absence(ReadId id) {
  const ApiResponse absent{absl::NotFoundError("the server does not have " + kind_.resource)};
  if (is_absent_) return take_version(id, absent);
  reader_.start(id, {.path = "/readyz", .timeout = kSmallReadTimeout}, [this, id, absent](const ApiResponse& response) {
    const bool has_started = response.body.find("[+]poststarthook") != std::string::npos &&
                             response.body.find("[-]poststarthook") == std::string::npos;
    set_absent(has_started || (response.code != 0 && response.code != 429 && response.code < 500));
    if (response.code == 500 && !is_absent_)
      return take_version(id, {absl::UnavailableError("the API server is not ready")});
    take_version(id, is_absent_ ? absent : response);
  });
}

void KindWatcher::set_absent(bool is_absent) {
  if (std::exchange(is_absent_, is_absent) == is_absent || !kind_.may_be_forbidden) return;
  auto notice = std::make_shared<UnservedKind>();
  notice->name = UnservedKind::name_for(kind_.api_version, kind_.resource);
  options_.deliver({{AnyObject(std::move(notice)), !is_absent}});
}

void KindWatcher::write_nonce(ReadId id, const Pod& pod) {
  std::random_device random;
  nlohmann::json metadata = {{"uid", pod.uid}};
  metadata["annotations"][kNonceAnnotation] = fmt::format("{:08x}{:08x}", random(), random());
  ApiRequest request{.method = "PATCH",
                     .path = object_path("v1", pod.ns(), "pods", pod.name) + "/status",
                     .body = json_text({{"metadata", metadata}}),
                     .content_type = kMergePatch,
                     .timeout = kSmallReadTimeout,
                     .accept = kMetadataOnly};
  reader_.start(id, std::move(request), [this, id](const ApiResponse& response) { take_version(id, response); });
}

void KindWatcher::take_version(ReadId id, const ApiResponse& response) {
  const auto version = read_if_ok(
      response.status, [&] { return version_in(Field(parse_server_json(parser_, response.body))["metadata"]); });
  reflector_.on_version(id, version, steady_time());
}

void KindWatcher::read_page(ReadId id, const std::string& token) {
  if (!page_memory_) page_memory_ = std::make_unique<PageMemory>();
  reader_.start_into(
      std::exchange(page_memory_->text, {}), id,
      request_for_objects(fmt::format("limit={}&continue={}", kPageSize, url_escape(token)), kPageTimeout),
      [this, id](ApiResponse response) { take_page(id, std::move(response)); });
}

std::vector<Sighting> KindWatcher::sightings_of(const Field& items) {
  std::vector<Sighting> sightings;
  items.for_each([&](const Field& item) { sightings.push_back(decoder_.sighting_of(item)); });
  return sightings;
}

ListPage KindWatcher::page_of(const Field& list) {
  return {version_in(list["metadata"]), sightings_of(list["items"]), list["metadata"]["continue"].text()};
}

void KindWatcher::take_page(ReadId id, ApiResponse response) {
  simdjson::dom::parser& parser = page_memory_->parser;
  absl::StatusOr<ListPage> page =
      read_if_ok(response.status, [&] { return page_of(parse_reply(parser, response.body, decoder_.list_type())); });
  if (std::string token = offered_token(parser, response); !token.empty()) {
    // The list's version has been compacted, and the server offers the rest at its current one. The watch brings
    // whatever has changed in between.
    spdlog::info("the list of {} has outlasted its continue token, and goes on at the current version", kind_.resource);
    page = ListPage{.next_token = std::move(token)};
  }
  page_memory_->text = std::move(response.body);
  reflector_.on_page(id, page, steady_time());
}

// A list of one object, with no selector, also says how many there are.
void KindWatcher::read_cached_list(ReadId id) {
  const std::string path = object_path(kind_.api_version, "", kind_.resource) + "?limit=1";
  const auto choose = [this, id](const ApiResponse& first_object) {
    const std::size_t bytes = size_of_long_list(first_object);
    if (bytes != 0 && bytes <= kMaxCachedListBytes) return stream_initial_events(id);
    reflector_.on_cached_list(id, absl::CancelledError("pages are better"));
  };
  reader_.start(id, {.path = path, .timeout = kSmallReadTimeout, .accept = accepted_types()}, choose);
}

// An estimate in bytes. Zero for a kind that fits one page, which is as quick to list consistently.
std::size_t KindWatcher::size_of_long_list(const ApiResponse& first_object) try {
  if (!first_object.status.ok()) return 0;
  const Field list = parse_reply(parser_, first_object.body, decoder_.list_type());
  const std::int32_t others = list["metadata"]["remainingItemCount"].int32();
  return others >= kPageSize ? others * first_object.body.size() : 0;
} catch (const InputError&) {
  return 0;
}

// A streaming list is a watch that begins with every object, and marks their end with a bookmark. A server refuses it
// if it is too old for it, or its etcd is.
void KindWatcher::stream_initial_events(ReadId id) {
  struct Progress {
    bool has_items = false;
    std::optional<ResourceVersion> version;
  };
  decoder_.begin_watch();
  const auto progress = std::make_shared<Progress>();
  const auto sink = [this, id, progress](std::string_view bytes) {
    has_read_cached_list_ = true;
    const auto on_item = [&](const Sighting& item) {
      progress->has_items = true;
      if (!progress->version) reflector_.on_cached_items(id, {item});
    };
    const auto on_end = [&](ResourceVersion version) { progress->version = progress->version.value_or(version); };
    return decoder_.add_watch_bytes(bytes, on_item, on_end).ok() && !progress->version;
  };
  const auto done = [this, id, progress](const ApiResponse& /*response*/) {
    if (progress->version) return reflector_.on_cached_list(id, ListPage{*progress->version});
    if (!progress->has_items) return stream_cached_list(id);
    spdlog::info("listing {} in pages, since their streaming list broke off", kind_.resource);
    reflector_.on_cached_list(id, absl::UnavailableError("the streaming list broke off"));
  };
  constexpr std::string_view kQuery =
      "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&resourceVersion=0&allowWatchBookmarks=true&watch=1";
  reader_.start(id, request_for_objects(kQuery, kSmallReadTimeout), done, sink);
}

void KindWatcher::stream_cached_list(ReadId id) {
  struct Progress {
    explicit Progress(const WireMember* wire_type) : stream(wire_type) {}

    ListStream stream;
    std::size_t bytes = 0;
    absl::Status status;
  };
  const auto progress = std::make_shared<Progress>(decoder_.list_type());
  const auto sink = [this, id, progress](std::string_view bytes) {
    has_read_cached_list_ = true;
    try {
      progress->stream.add(bytes, [&](const Field& items) { reflector_.on_cached_items(id, sightings_of(items)); });
    } catch (const InputError& error) {
      progress->status = absl::DataLossError(error.what());
    }
    progress->bytes += bytes.size();
    if (progress->bytes > kMaxCachedListBytes) progress->status = absl::ResourceExhaustedError("the list is too long");
    return progress->status.ok();
  };
  const auto done = [this, id, progress](const ApiResponse& response) {
    const absl::StatusOr<ListPage> list = read_if_ok(progress->status.ok() ? response.status : progress->status,
                                                     [&] { return page_of(progress->stream.finish()); });
    if (!list.ok())
      spdlog::info("listing {} in pages, since the server's cache failed: {}", kind_.resource,
                   std::string(list.status().message()));
    reflector_.on_cached_list(id, list);
  };
  reader_.start(id, request_for_objects("resourceVersion=0", kSmallReadTimeout), done, sink);
}

void KindWatcher::watch(ReadId id, ResourceVersion after) {
  decoder_.begin_watch();
  const auto ending = std::make_shared<absl::Status>();
  const auto sink = [this, id, ending](std::string_view bytes) {
    event_bytes_ += std::max(bytes.size(), kLeastBytesOfPiece);
    *ending = decoder_.add_watch_bytes(
        bytes, [&](const Sighting& sighting) { reflector_.on_event(id, sighting); },
        [&](ResourceVersion version) { reflector_.on_bookmark(id, version); });
    return ending->ok();
  };
  const auto done = [this, id, ending](const ApiResponse& response) {
    reflector_.on_watch_end(id, ending->ok() ? response.status : *ending, steady_time());
  };
  const std::string query =
      fmt::format("watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}", kWatchLength.count(), after);
  reader_.start(id, request_for_objects(query, kLongestWatchSilence), done, sink);
}

}  // namespace berth
