#include "kube/client/api_client.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "kube/client/gather_pace.h"
#include "kube/client/request_window.h"
#include "kube/client/socket_cork.h"
#include "kube/client/transfer.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;

// By RequestQueue.
constexpr std::array<std::size_t, kRequestQueueCount> kMaxWaiting = {16, 1024, 1U << 15U, 1U << 15U, 1U << 15U};
constexpr std::size_t kMaxReadsUnderWay = 32;
constexpr auto kBindingQueue = static_cast<std::size_t>(RequestQueue::kBinding);
constexpr auto kEventQueue = static_cast<std::size_t>(RequestQueue::kEvent);
constexpr int kMaxRepeats = 10;
// With this many requests under way and more waiting, the server sets the pace, and answers are collected at intervals.
constexpr std::size_t kBusyFrom = 32;
// A Binding that takes this long may be held up by its own webhook, and no longer keeps others out of the window.
constexpr Duration kStuckAfter = std::chrono::seconds(2);
// Events give way to Bindings for at most this long.
constexpr Duration kLongestEventDelay = std::chrono::seconds(10);
// Events wait until no Binding has been under way for this long, so that they do not fill the gap between two batches.
constexpr Duration kQuietBeforeEvents = std::chrono::milliseconds(2);
// Once requests have waited this long with no answer to any of them, further ones get a new connection.
constexpr Duration kSuspectSilenceAfter = std::chrono::seconds(5);
// An idle connection of this age is replaced, so that load spreads over API servers that have joined since.
constexpr long kConnectionLifetimeSeconds = 3600;

// A refusal speaks only for the last copy of a write. An earlier copy may still land.
absl::Status outcome_of_resent_write(const absl::Status& last) {
  const bool is_refusal = absl::IsPermissionDenied(last) || absl::IsInvalidArgument(last) || absl::IsNotFound(last);
  return is_refusal ? absl::UnknownError(std::string(last.message()) + ", after it was sent again") : last;
}

}  // namespace

std::string url_escape(std::string_view text) {
  if (text.empty()) return "";
  return std::unique_ptr<char, void (*)(void*)>(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())),
                                                curl_free)
      .get();
}

std::string object_path(std::string_view api_version, std::string_view ns, std::string_view resource,
                        std::string_view name) {
  std::string path = fmt::format("/{}/{}", api_version == "v1" ? "api" : "apis", api_version);
  if (!ns.empty()) path += "/namespaces/" + url_escape(ns);
  path.append("/").append(resource);
  return name.empty() ? path : path + "/" + url_escape(name);
}

// One thread that sends the requests of its queues and runs their callbacks. send() and stop() are thread-safe.
class ApiClient::Sender {
 public:
  Sender(const Connection& connection, RateLimit limit)
      : connection_(connection), requests_(limit), events_(limit), is_adaptive_(limit.qps == 0), thread_([this] {
          run();
        }) {}
  ~Sender() {
    stop();
    pool_ = nullptr;
    curl_multi_cleanup(multi_);
  }

  void send(ApiRequest request, Done done) {
    std::list<Job> job;
    const auto queue = static_cast<std::size_t>(request.queue);
    job.push_back({std::move(request), std::move(done), queue, Clock::now()});
    std::list<Job> superseded;
    std::unique_lock lock(mutex_);
    if (stopped_ || waiting_[queue].size() >= kMaxWaiting[queue]) {
      const absl::Status refusal =
          stopped_ ? absl::CancelledError("stopped") : absl::ResourceExhaustedError("too many requests are waiting");
      lock.unlock();
      return job.front().finish({refusal});
    }
    if (const std::string& key = job.front().request.key; !key.empty()) {
      const auto [entry, is_new] = by_key_.try_emplace(key, job.begin());
      if (!is_new) superseded.splice(superseded.end(), waiting_[entry->second->queue], entry->second);
      entry->second = job.begin();
    }
    const bool was_empty = waiting_[queue].empty();
    waiting_[queue].splice(job.front().request.goes_first ? waiting_[queue].begin() : waiting_[queue].end(), job);
    lock.unlock();
    if (was_empty) curl_multi_wakeup(multi_);
    for (Job& each : superseded) each.finish({absl::CancelledError("superseded")});
  }

  void stop() {
    if (const std::lock_guard lock(mutex_); std::exchange(stopped_, true)) return;
    curl_multi_wakeup(multi_);
    thread_.join();
    for (auto& [handle, job] : under_way_) {
      curl_multi_remove_handle(multi_, handle);
      job->finish({absl::UnavailableError("stopped")});
    }
    under_way_.clear();
    for (auto& [due, job] : repeats_) job->finish({absl::UnavailableError("stopped")});
    for (std::list<Job>& queue : waiting_) {
      for (Job& job : queue) job.finish({absl::CancelledError("stopped")});
    }
  }

 private:
  struct Job {
    ApiRequest request;
    Done done;
    std::size_t queue = 0;
    Clock::time_point queued_at;
    Clock::time_point taken_at;
    Clock::time_point sent_at;  // Of its latest copy.
    int repeats = 0;
    int times_sent = 0;
    std::unique_ptr<Transfer> transfer;

    [[nodiscard]] Clock::time_point deadline() const { return taken_at + request.timeout; }
    void finish(ApiResponse response) const {
      if (done) done(std::move(response));
    }
  };

  void run() {
    GatherPace pace;
    std::size_t since_pause = 0;
    while (true) {
      if (const std::lock_guard lock(mutex_); stopped_) return;
      const Duration idle = start_some();
      const std::size_t answered = advance();
      since_pause += answered;
      if (is_window_full_ && under_way_.size() >= kBusyFrom) {
        std::this_thread::sleep_for(pace.next(since_pause, under_way_.size()));
        since_pause = advance();
      } else if (answered == 0) {
        since_pause = 0;
        curl_multi_poll(multi_, nullptr, 0,
                        static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(idle).count()), nullptr);
      }
    }
  }

  // Starts every request that the limits allow. Returns how long it may be until more can start.
  Duration start_some() {
    const Clock::time_point now = Clock::now();
    while (!repeats_.empty() && repeats_.begin()->first <= now)
      start(std::move(repeats_.extract(repeats_.begin()).mapped()));
    Duration idle = repeats_.empty() ? std::chrono::seconds(1) : repeats_.begin()->first - now;
    fresh_bindings_.erase(fresh_bindings_.begin(), fresh_bindings_.lower_bound(now - kStuckAfter));
    is_window_full_ = false;
    for (std::size_t queue = 0; queue < kRequestQueueCount; ++queue) {
      while (std::unique_ptr<Job> job = take(queue, now, idle)) {
        ++active_[queue];
        job->taken_at = now;
        if (queue == kBindingQueue) fresh_bindings_.insert(now);
        start(std::move(job));
      }
    }
    return idle;
  }

  [[nodiscard]] bool has_room_for(std::size_t queue) const {
    if (queue < kBindingQueue) return active_[queue] < kMaxReadsUnderWay;
    const std::size_t width = is_adaptive_ ? window_.width() : RequestWindow::kWidest;
    if (queue == kBindingQueue) return fresh_bindings_.size() < width && active_[queue] < RequestWindow::kWidest;
    return active_[queue] < (is_falling_behind(queue) ? width : std::max(width / 4, RequestWindow::kNarrowest));
  }
  [[nodiscard]] bool is_falling_behind(std::size_t queue) const {
    return 2 * waiting_[queue].size() > kMaxWaiting[queue];
  }

  // The queue's next request, or null if it must wait. Lowers `idle` to the wait for the rate limit.
  std::unique_ptr<Job> take(std::size_t queue, Clock::time_point now, Duration& idle) {
    const std::lock_guard lock(mutex_);
    if (active_[kBindingQueue] != 0 || !waiting_[kBindingQueue].empty()) bindings_busy_at_ = now;
    if (waiting_[queue].empty()) return nullptr;
    if (!has_room_for(queue)) {
      is_window_full_ |= queue >= kBindingQueue;
      return nullptr;
    }
    const bool yields = queue == kEventQueue && now < bindings_busy_at_ + kQuietBeforeEvents &&
                        now < waiting_[queue].front().queued_at + kLongestEventDelay && !is_falling_behind(queue);
    if (yields && active_[kBindingQueue] != 0) return nullptr;
    if (const Duration wait = yields ? kQuietBeforeEvents : (queue == kEventQueue ? events_ : requests_).take(now);
        wait > Duration()) {
      idle = std::min(idle, wait);
      return nullptr;
    }
    auto job = std::make_unique<Job>(std::move(waiting_[queue].front()));
    waiting_[queue].pop_front();
    by_key_.erase(job->request.key);
    return job;
  }

  void start(std::unique_ptr<Job> job) {
    const auto credentials = credentials_of(connection_);
    if (!credentials.ok()) return end(*job, {credentials.status()});
    const Clock::time_point now = Clock::now();
    if (under_way_in_pool_ != 0 && now > unanswered_since_ + kSuspectSilenceAfter) replace_pool();
    if (under_way_in_pool_++ == 0) unanswered_since_ = now;
    job->sent_at = now;
    job->transfer = std::make_unique<Transfer>(connection_, *credentials, job->request, job->deadline() - now, pool_);
    CURL* handle = job->transfer->handle();
    curl_easy_setopt(handle, CURLOPT_MAXLIFETIME_CONN, kConnectionLifetimeSeconds);
    cork_.follow(handle);
    curl_multi_add_handle(multi_, handle);
    under_way_.emplace(handle, std::move(job));
  }

  void replace_pool() {
    pool_ = std::make_shared<ConnectionPool>();
    under_way_in_pool_ = 0;
  }

  void note_ending(const Transfer& transfer, CURLcode result) {
    if (transfer.pool() != pool_.get()) return;
    --under_way_in_pool_;
    unanswered_since_ = Clock::now();
    if (result == CURLE_OPERATION_TIMEDOUT) replace_pool();
  }

  // Sends and receives what it can, and returns the number of exchanges that ended.
  std::size_t advance() {
    std::vector<std::pair<std::unique_ptr<Job>, ApiResponse>> answered;
    std::size_t ended = 0;
    int left = 0;
    if (under_way_.size() > 1) cork_.hold();
    curl_multi_perform(multi_, &left);
    cork_.release();
    for (const CURLMsg* message = nullptr; (message = curl_multi_info_read(multi_, &left)) != nullptr; ++ended) {
      const CURLcode result = message->data.result;
      std::unique_ptr<Job> job = std::move(under_way_.extract(message->easy_handle).mapped());
      curl_multi_remove_handle(multi_, job->transfer->handle());
      note_ending(*job->transfer, result);
      job->times_sent += job->transfer->times_sent();
      const std::optional<Duration> delay = job->transfer->retry_after();
      ApiResponse response = std::exchange(job->transfer, nullptr)->finish(result);
      // A budget's refusal says nothing about load, and may last for long. Repeating it would block the queue.
      const bool is_of_budget = response.code == 429 && absl::StrContains(response.body, "DisruptionBudget");
      if (!is_of_budget) adjust_window(*job, response);
      if (delay && !is_of_budget && ++job->repeats <= kMaxRepeats && Clock::now() + *delay < job->deadline()) {
        repeats_.emplace(Clock::now() + *delay, std::move(job));
      } else {
        answered.emplace_back(std::move(job), std::move(response));
      }
    }
    // The callbacks run back to back, so that the thread that they post to wakes only once.
    for (auto& [job, response] : answered) end(*job, std::move(response));
    return ended;
  }

  // Other failures are left out, since a refusal is quicker than any write.
  void adjust_window(const Job& job, const ApiResponse& response) {
    if (job.queue < kBindingQueue) return;
    if (response.status.ok()) return window_.answered(job.queue, job.sent_at, Clock::now(), is_window_full_);
    if (response.code == 429 || response.code == 503 || response.code == 504 ||
        absl::IsDeadlineExceeded(response.status))
      window_.turned_away(job.sent_at, Clock::now());
  }

  void end(const Job& job, ApiResponse response) {
    --active_[job.queue];
    if (const auto fresh = fresh_bindings_.find(job.taken_at);
        job.queue == kBindingQueue && fresh != fresh_bindings_.end())
      fresh_bindings_.erase(fresh);
    if ((job.times_sent > 1 || job.repeats > 0) && job.request.method != "GET")
      response.status = outcome_of_resent_write(response.status);
    job.finish(std::move(response));
  }

  const Connection& connection_;
  SocketCork cork_;
  CURLM* multi_ = curl_multi_init();
  std::mutex mutex_;  // For the next three.
  bool stopped_ = false;
  std::array<std::list<Job>, kRequestQueueCount> waiting_;
  absl::flat_hash_map<std::string, std::list<Job>::iterator> by_key_;
  TokenBucket requests_;
  TokenBucket events_;
  bool is_adaptive_;
  RequestWindow window_;
  bool is_window_full_ = false;                           // Writes wait for others to end.
  std::multiset<Clock::time_point> fresh_bindings_;       // When each that is under way, and not stuck, left its queue.
  std::array<std::size_t, kRequestQueueCount> active_{};  // Under way, or to be repeated.
  absl::flat_hash_map<CURL*, std::unique_ptr<Job>> under_way_;
  std::multimap<Clock::time_point, std::unique_ptr<Job>> repeats_;
  Clock::time_point bindings_busy_at_;
  std::shared_ptr<const ConnectionPool> pool_ = std::make_shared<ConnectionPool>();  // For new requests.
  std::size_t under_way_in_pool_ = 0;
  Clock::time_point unanswered_since_;
  std::thread thread_;
};

ApiClient::ApiClient(Connection connection, RateLimit limit)
    : connection_(std::move(connection)),
      lease_sender_(std::make_unique<Sender>(connection_, RateLimit())),
      sender_(std::make_unique<Sender>(connection_, limit)) {}

ApiClient::~ApiClient() { stop(); }
ApiClient::Sender& ApiClient::sender_for(RequestQueue queue) const {
  return queue == RequestQueue::kLease ? *lease_sender_ : *sender_;
}

void ApiClient::send(ApiRequest request, Done done) {
  Sender& sender = sender_for(request.queue);
  sender.send(std::move(request), std::move(done));
}

ApiResponse ApiClient::call(ApiRequest request) {
  const auto answer = std::make_shared<std::promise<ApiResponse>>();
  std::future<ApiResponse> response = answer->get_future();
  send(std::move(request), [answer](ApiResponse each) { answer->set_value(std::move(each)); });
  return response.get();
}

void ApiClient::stop() {
  lease_sender_->stop();
  sender_->stop();
}

}  // namespace berth
