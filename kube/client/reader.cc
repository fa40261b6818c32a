#include "kube/client/reader.h"

#include <absl/status/status.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <thread>
#include <utility>

#include "kube/client/transfer.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;
constexpr int kMaxReadRepeats = 10;

void wait_on(CURLM* multi, Duration longest) {
  curl_multi_poll(multi, nullptr, 0,
                  static_cast<int>(std::clamp<std::int64_t>(longest / std::chrono::milliseconds(1), 1, 1000)), nullptr);
}

}  // namespace

ApiReader::ApiReader(const Connection& connection) : connection_(connection), multi_(curl_multi_init()) {}
ApiReader::~ApiReader() { curl_multi_cleanup(multi_); }

void ApiReader::interrupt() {
  interrupted_ = true;
  curl_multi_wakeup(multi_);
}

bool ApiReader::sleep(Duration duration) {
  for (const auto end = Clock::now() + duration; !interrupted_ && Clock::now() < end;)
    wait_on(multi_, end - Clock::now());
  return !interrupted_;
}

ApiResponse ApiReader::get(const std::string& path, Duration timeout, const Sink& sink, Duration silence) {
  const ApiRequest request{.path = path};
  for (int repeats = 0; !interrupted_; ++repeats) {
    auto credentials = credentials_of(connection_);
    if (!credentials.ok()) return {credentials.status()};
    Clock::time_point heard = Clock::now();

    const Sink noting = [&](std::string_view bytes) {
      const bool goes_on = sink(bytes);

      heard = Clock::now();
      return goes_on;
    };
    Transfer transfer(connection_, std::move(*credentials), request, timeout, sink ? noting : nullptr);
    // HTTP/1.1, so that giving up on a silent reply also gives up its connection.
    curl_easy_setopt(transfer.handle(), CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    curl_multi_add_handle(multi_, transfer.handle());
    int running = 1;
    while (curl_multi_perform(multi_, &running) == CURLM_OK && running != 0 && !interrupted_ &&
           Clock::now() < heard + silence) {
      if (sink) sink({});

      wait_on(multi_, silence);
    }
    const CURLMsg* message = curl_multi_info_read(multi_, &running);
    const CURLcode result = message != nullptr ? message->data.result : CURLE_OPERATION_TIMEDOUT;
    curl_multi_remove_handle(multi_, transfer.handle());
    const std::optional<Duration> delay = transfer.retry_after();
    if (!interrupted_ && (!delay || repeats == kMaxReadRepeats)) return transfer.finish(result);
    sleep(delay.value_or(Duration()));
  }
  return {absl::CancelledError("interrupted")};
}

}  // namespace berth
