#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "framework/model/time.h"
#include "kube/client/connection.h"
#include "kube/client/token_bucket.h"

namespace berth {

// Requests wait in one of these bounded queues. Under the rate limit, an earlier queue goes first.
enum class RequestQueue : std::uint8_t {
  kLease,    // Has its own thread and connection and no rate limit, so it waits for no other queue.
  kRead,     // Single reads and access reviews.
  kBinding,  // Bindings, fences, evictions and volume writes.
  kStatus,   // Conditions, annotations and policy status.
  kEvent,    // Has a rate limit of its own, and for a while gives way to Bindings.
};

inline constexpr std::size_t kRequestQueueCount = 5;
inline constexpr std::string_view kJson = "application/json";
inline constexpr std::string_view kMergePatch = "application/merge-patch+json";
inline constexpr std::string_view kStrategicMergePatch = "application/strategic-merge-patch+json";

// For a write whose answer, the whole object otherwise, is not read.
inline constexpr std::string_view kMetadataOnly =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

struct ApiRequest {
  std::string method = "GET";
  std::string path;  // With any query. See object_path().
  std::string body;
  std::string_view content_type = kJson;  // A constant.
  RequestQueue queue = RequestQueue::kRead;
  // Runs from when the request leaves its queue, and covers the repeats that Retry-After asks for.
  Duration timeout = std::chrono::seconds(30);
  // If not empty, takes the place of a request with the same key that still waits, in any queue.
  std::string key;
  std::string_view accept = kJson;  // A constant.
  bool goes_first = false;          // Joins the front of its queue.
};

// `status` is ok for 2xx, kAborted for 409 and kOutOfRange for 410. These codes say that a write has not landed and
// never will, because it was refused the only time that it was sent, or was never sent:
//   kPermissionDenied   401, 403, or no credentials
//   kNotFound           404
//   kInvalidArgument    any other 4xx but 408 and 429
//   kCancelled          superseded, or the client stopped
//   kResourceExhausted  its queue was full
// After these a write may have landed, or may yet:
//   kDeadlineExceeded, kUnavailable  no answer
//   kInternal           5xx
//   kUnknown            408, 429, or a refusal of a write that was sent more than once
struct ApiResponse {
  absl::Status status;  // Carries the server's own message.
  int code = 0;         // HTTP; 0 without an answer.
  std::string body;
};

// "/apis/coordination.k8s.io/v1/namespaces/NS/leases/NAME" from ("coordination.k8s.io/v1", NS, "leases", NAME).
// `ns` and `name` are escaped, and either may be empty.
[[nodiscard]] std::string object_path(std::string_view api_version, std::string_view ns, std::string_view resource,
                                      std::string_view name = {});

// For a path segment or a query value.
[[nodiscard]] std::string url_escape(std::string_view text);

// Sends requests to an API server, many at a time over HTTP/2. Thread-safe.
class ApiClient {
 public:
  using Done = std::function<void(ApiResponse)>;

  explicit ApiClient(Connection connection, RateLimit limit = {});
  // Calls stop().
  ~ApiClient();

  // Never blocks. `done` may be null; otherwise it runs exactly once and must not block. It runs on a client thread,
  // or inside a call of send() for a request that is refused or superseded. It may send.
  void send(ApiRequest request, Done done);
  // Sends and waits. Not from a `done`.
  [[nodiscard]] ApiResponse call(ApiRequest request);
  // Ends every request at once; later ones get kCancelled. Repeatable. Not from a `done`.
  void stop();

  [[nodiscard]] const Connection& connection() const { return connection_; }

 private:
  class Sender;

  [[nodiscard]] Sender& sender_for(RequestQueue queue) const;

  Connection connection_;
  std::unique_ptr<Sender> lease_sender_;
  std::unique_ptr<Sender> sender_;
};

}  // namespace berth
