#include "kube/client/reader.h"

#include <absl/status/status.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kube/client/transfer.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxReadRepeats = 10;
constexpr Duration kLongestStream = std::chrono::hours(1);

}  // namespace

struct ApiReader::Exchange {
  ApiRequest request;
  Done done;
  Sink sink;
  std::unique_ptr<Transfer> transfer;  // Null while it waits to be sent.
  Clock::time_point send_at;
  Clock::time_point heard_at;
  int repeats = 0;
  std::string buffer;
};

ApiReader::ApiReader(const Connection& connection)
    : connection_(connection), pool_(std::make_shared<ConnectionPool>()), multi_(curl_multi_init()) {}

ApiReader::~ApiReader() {
  while (!exchanges_.empty()) cancel(exchanges_.begin()->first);
  curl_multi_cleanup(multi_);
}

void ApiReader::start(std::uint64_t id, ApiRequest request, Done done, Sink sink) {
  exchanges_[id] = std::make_unique<Exchange>(Exchange{std::move(request), std::move(done), std::move(sink)});
}

void ApiReader::start_into(std::string buffer, std::uint64_t id, ApiRequest request, Done done) {
  start(id, std::move(request), std::move(done));
  exchanges_[id]->buffer = std::move(buffer);
}

void ApiReader::cancel(std::uint64_t id) {
  const auto found = exchanges_.extract(id);
  if (found && found.mapped()->transfer) curl_multi_remove_handle(multi_, found.mapped()->transfer->handle());
}

void ApiReader::wake() { curl_multi_wakeup(multi_); }

void ApiReader::send(std::uint64_t id, Exchange& exchange) {
  const auto credentials = credentials_of(connection_);
  if (!credentials.ok()) return exchanges_.extract(id).mapped()->done({credentials.status()});
  exchange.heard_at = Clock::now();
  const Sink noting = [&exchange](std::string_view bytes) {
    const bool goes_on = exchange.sink(bytes);
    exchange.heard_at = Clock::now();  // Afterwards, since the sink may block.
    return goes_on;
  };
  exchange.transfer = std::make_unique<Transfer>(connection_, *credentials, exchange.request,
                                                 exchange.sink ? kLongestStream : exchange.request.timeout, pool_,
                                                 exchange.sink ? noting : nullptr);
  exchange.transfer->use_buffer(std::exchange(exchange.buffer, {}));
  // HTTP/1.1, so that giving up on a reply also gives up its connection.
  curl_easy_setopt(exchange.transfer->handle(), CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(exchange.transfer->handle(), CURLOPT_PIPEWAIT, 0L);
  curl_multi_add_handle(multi_, exchange.transfer->handle());
}

void ApiReader::end(std::uint64_t id, int curl_result) {
  const auto found = exchanges_.find(id);
  if (found == exchanges_.end()) return;
  Exchange& exchange = *found->second;
  curl_multi_remove_handle(multi_, exchange.transfer->handle());
  // Whatever silenced one connection has probably silenced the idle ones too.
  if (curl_result == CURLE_OPERATION_TIMEDOUT) pool_ = std::make_shared<ConnectionPool>();
  const std::optional<Duration> delay = exchange.transfer->retry_after();
  ApiResponse response = std::exchange(exchange.transfer, nullptr)->finish(static_cast<CURLcode>(curl_result));
  if (delay && ++exchange.repeats <= kMaxReadRepeats) {
    exchange.send_at = Clock::now() + *delay;
  } else {
    exchanges_.extract(found).mapped()->done(std::move(response));
  }
}

void ApiReader::run(Duration longest) {
  std::vector<std::uint64_t> due;
  for (const auto& [id, exchange] : exchanges_) {
    if (exchange->transfer) continue;
    longest = std::min<Duration>(longest, exchange->send_at - Clock::now());
    if (exchange->send_at <= Clock::now()) due.push_back(id);
  }
  for (const std::uint64_t id : due) {
    if (const auto found = exchanges_.find(id); found != exchanges_.end()) send(id, *found->second);
  }
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Duration>(longest, {}, std::chrono::seconds(1)));
  curl_multi_poll(multi_, nullptr, 0, static_cast<int>(wait.count()), nullptr);
  // Silence is judged as of now, since a sink that blocks keeps the others from being read.
  const Clock::time_point polled_at = Clock::now();
  int left = 0;
  curl_multi_perform(multi_, &left);
  std::map<CURL*, CURLcode> results;
  while (const CURLMsg* message = curl_multi_info_read(multi_, &left))
    results[message->easy_handle] = message->data.result;
  std::vector<std::pair<std::uint64_t, CURLcode>> ended;
  for (const auto& [id, exchange] : exchanges_) {
    if (!exchange->transfer) continue;
    if (const auto result = results.find(exchange->transfer->handle()); result != results.end()) {
      ended.emplace_back(id, result->second);
    } else if (exchange->sink && polled_at > exchange->heard_at + exchange->request.timeout) {
      ended.emplace_back(id, CURLE_OPERATION_TIMEDOUT);
    }
  }
  for (const auto& [id, result] : ended) end(id, result);
}

ApiResponse ApiReader::get(const std::string& path, Duration timeout) {
  std::optional<ApiResponse> response;
  start(0, {.path = path, .timeout = timeout}, [&](ApiResponse ended) { response = std::move(ended); });
  while (!response) run(timeout);
  return std::move(*response);
}

}  // namespace berth
