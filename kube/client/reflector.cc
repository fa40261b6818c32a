#include "kube/client/reflector.h"

#include <absl/status/statusor.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "kube/client/object_cache.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

constexpr std::size_t kChangesPerBatch = 512;
constexpr Duration kGatherFor = std::chrono::milliseconds(40);
constexpr Duration kListTimeout = seconds(120);
constexpr seconds kWatchLength(480);
// The server sends a bookmark about once a minute.
constexpr Duration kLongestSilence = seconds(90);
constexpr Duration kLookForCrdEvery = seconds(2);
constexpr Duration kFirstBackoff = std::chrono::milliseconds(100);
constexpr Duration kLongestBackoff = seconds(5);

}  // namespace

Reflector::Reflector(const Connection& connection, const Schema& schema, const KindInfo& kind, Deliver deliver,
                     std::function<bool()> can_wait)
    : kind_(kind),
      reader_(connection),
      cache_(std::make_unique<ObjectCache>(schema, kind)),
      deliver_(std::move(deliver)),
      can_wait_(std::move(can_wait)) {}

Reflector::~Reflector() = default;

std::string Reflector::path(std::string_view query) const {
  const std::string only_running =
      kind_.is<Pod>() ? "&fieldSelector=" + url_escape("status.phase!=Succeeded,status.phase!=Failed") : "";
  return fmt::format("{}?{}{}", object_path(kind_.api_version, "", kind_.resource), query, only_running);
}

void Reflector::deliver() {
  if (std::vector<Change> changes = cache_->take_changes(); !changes.empty()) deliver_(std::move(changes));
}

absl::Status Reflector::list_pages() {
  for (std::string next; true;) {
    const ApiResponse page = reader_.get(path("limit=500&continue=" + url_escape(next)), kListTimeout);
    absl::StatusOr<std::string> token = page.status.ok() ? cache_->add_page(page.body) : page.status;
    deliver();
    if (!token.ok() || token->empty()) return token.status();
    next = std::move(*token);
  }
}

absl::Status Reflector::list() {
  cache_->begin_list();
  // Discovery is open to all, so it tells a missing CRD from one that this account may not read.
  if (kind_.optional) {
    const ApiResponse group = reader_.get("/apis/" + kind_.api_version, kListTimeout);
    if (!group.status.ok() && !absl::IsNotFound(group.status)) return group.status;
    is_served_ = group.status.ok() && group.body.find('"' + kind_.resource + '"') != std::string::npos;
    // A server that has just started leaves CRDs out of discovery, and is not ready until it has them.
    if (absl::Status ready = is_served_ ? absl::OkStatus() : reader_.get("/readyz", kListTimeout).status;
        absl::IsUnavailable(ready) || absl::IsCancelled(ready))
      return ready;
  }
  if (absl::Status listed = is_served_ ? list_pages() : absl::OkStatus(); !listed.ok()) return listed;
  cache_->end_list();
  deliver();
  return absl::OkStatus();
}

absl::Status Reflector::watch() {
  absl::Status ending;
  cache_->begin_watch();
  const auto sink = [&](std::string_view bytes) {
    ending = cache_->add_watch_bytes(bytes);
    if (bytes.empty() || cache_->waiting_changes() >= kChangesPerBatch) deliver();
    if (bytes.empty() && can_wait_ && can_wait_()) std::this_thread::sleep_for(kGatherFor);
    return ending.ok();
  };
  const std::string query = fmt::format("watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                                        kWatchLength.count(), url_escape(cache_->resource_version()));
  const ApiResponse response = reader_.get(path(query), kWatchLength + kLongestSilence, sink, kLongestSilence);
  deliver();
  if (response.code == 504 || response.code == 404) return absl::OutOfRangeError(response.status.message());
  return ending.ok() ? response.status : ending;
}

void Reflector::run() {
  std::vector<std::function<void()>> waiting;
  bool is_listed = false;
  for (Duration backoff = kFirstBackoff; true;) {
    {
      const std::lock_guard lock(mutex_);
      if (stopped_) return;
      reader_.resume();
      is_listed &= waiting_.empty();
      std::ranges::move(std::exchange(waiting_, {}), std::back_inserter(waiting));
    }
    const Clock::time_point began = Clock::now();
    const bool lists = !is_listed;
    const absl::Status status = lists ? list() : watch();
    is_listed = lists ? status.ok() && is_served_ : !absl::IsOutOfRange(status);
    if (lists && status.ok()) {
      for (const auto& done : std::exchange(waiting, {})) done();
      if (!is_served_) reader_.sleep(kLookForCrdEvery);
      continue;
    }
    if (absl::IsCancelled(status)) continue;
    if (!status.ok())
      spdlog::log(absl::IsOutOfRange(status) ? spdlog::level::debug : spdlog::level::warn, "{} {}: {}",
                  lists ? "listing" : "watching", kind_.resource, std::string(status.message()));
    backoff = !lists && Clock::now() - began > kLongestBackoff ? kFirstBackoff : std::min(2 * backoff, kLongestBackoff);
    reader_.sleep(backoff);
  }
}

void Reflector::relist(std::function<void()> done) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(done));
  reader_.interrupt();
}

void Reflector::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  reader_.interrupt();
}

}  // namespace berth
