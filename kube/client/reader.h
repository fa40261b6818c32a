#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "kube/client/api_client.h"

namespace berth {

class ConnectionPool;

// Runs lists, watches and the requests around them on its caller's thread, apart from the client's queues and its
// rate limit. Each uses a connection of its own, so a stream that is not read holds up nothing else.
class ApiReader {
 public:
  // Takes a successful reply's bytes as they come; false ends the exchange.
  using Sink = std::function<bool(std::string_view)>;
  using Done = std::function<void(ApiResponse)>;

  // `connection` must outlive it.
  explicit ApiReader(const Connection& connection);
  ApiReader(const ApiReader&) = delete;
  ApiReader& operator=(const ApiReader&) = delete;
  ~ApiReader();

  // `id` must not be in use. `done` runs once, from run(), and may start requests. With a sink the reply is streamed,
  // and the request's time-out is the longest silence. Retry-After is honoured.
  void start(std::uint64_t id, ApiRequest request, Done done, Sink sink = nullptr);
  // As start(), but the reply is collected in the memory of `buffer`, which may be an earlier reply's body.
  void start_into(std::string buffer, std::uint64_t id, ApiRequest request, Done done);
  // `done` will not run. Not from a sink.
  void cancel(std::uint64_t id);
  // Waits at most `longest` for news, and passes on whatever has come.
  void run(Duration longest);
  // From any thread: ends the wait of the present or next run().
  void wake();

  // Sends a GET, and runs until it has ended.
  ApiResponse get(const std::string& path, Duration timeout);

 private:
  struct Exchange;

  void send(std::uint64_t id, Exchange& exchange);
  void end(std::uint64_t id, int curl_result);

  const Connection& connection_;
  std::shared_ptr<const ConnectionPool> pool_;
  void* multi_;
  std::map<std::uint64_t, std::unique_ptr<Exchange>> exchanges_;
};

}  // namespace berth
