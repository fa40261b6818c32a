#include "kube/client/api_client.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "framework/support/check.h"
#include "kube/client/proxy.h"

namespace berth {
namespace {

// Answers the requests that reach it with the given statuses in turn. For 0 it closes the connection instead.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::vector<int> statuses) : statuses_(std::move(statuses)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    BERTH_CHECK(bind(listener_, reinterpret_cast<sockaddr*>(&address), size) == 0 && listen(listener_, 8) == 0 &&
                getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int caller = 0; (caller = accept(listener_, nullptr, nullptr)) >= 0; close(caller)) serve(caller);
    });
  }
  ~ScriptedServer() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  std::string url;
  std::atomic<std::size_t> requests = 0;

 private:
  void serve(int caller) {
    std::array<char, 4096> chunk{};
    std::string request;
    for (ssize_t got = 0; (got = read(caller, chunk.data(), chunk.size())) > 0;) {
      if (!request.append(chunk.data(), got).ends_with("\r\n\r\n{}")) continue;
      request.clear();
      const int status = statuses_.at(requests++);
      const std::string reply = "HTTP/1.1 " + std::to_string(status) + " X\r\nContent-Length: 0\r\n" +
                                (status == 503 ? "Retry-After: 1\r\n\r\n" : "\r\n");
      if (status == 0 || write(caller, reply.data(), reply.size()) < 0) return;
    }
  }

  std::vector<int> statuses_;
  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  std::thread thread_;
};

absl::StatusCode post(ApiClient& client) { return client.call({"POST", "/write", "{}"}).status.code(); }

TEST(WriteOutcome, ARefusalOfTheOnlyCopyIsFinal) {
  using enum absl::StatusCode;
  const ScriptedServer server({400, 403, 422, 404, 409, 500, 408});
  ApiClient client({server.url});
  for (const auto code :
       {kInvalidArgument, kPermissionDenied, kInvalidArgument, kNotFound, kAborted, kInternal, kUnknown})
    EXPECT_EQ(post(client), code);
}

TEST(WriteOutcome, ARefusalAfterRetryAfterIsUnknown) {
  const ScriptedServer server({503, 403});
  ApiClient client({server.url});
  EXPECT_EQ(post(client), absl::StatusCode::kUnknown);
  EXPECT_EQ(server.requests, 2);
}

TEST(WriteOutcome, ARefusalAfterCurlsOwnResendIsUnknown) {
  const ScriptedServer server({201, 0, 422});
  ApiClient client({server.url});
  EXPECT_EQ(post(client), absl::StatusCode::kOk);
  EXPECT_EQ(post(client), absl::StatusCode::kUnknown);
  EXPECT_EQ(server.requests, 3);
}

TEST(Proxy, LoopbackAndTheEntriesOfNoProxyGoDirect) {
  for (const char* host : {"localhost", "127.0.0.1", "127.9.9.9", "::1"}) EXPECT_TRUE(bypasses_proxy(host, "443", ""));
  for (const char* list : {"*", "example.com", ".example.com", "*.example.com", "a.test, API.example.com:6443"})
    EXPECT_TRUE(bypasses_proxy("api.example.com", "6443", list)) << list;
  for (const char* list : {"", "ample.com", ".api.example.com", "api.example.com:443", "0.0.0.0/0"})
    EXPECT_FALSE(bypasses_proxy("api.example.com", "6443", list)) << list;
  for (const char* list : {"192.0.2.130", "192.0.2.130:443", "192.0.2.128/25"})
    EXPECT_TRUE(bypasses_proxy("192.0.2.130", "443", list)) << list;
  for (const char* list : {"192.0.2.0/25", "2.130", "::/0", "192.0.2.130/33"})
    EXPECT_FALSE(bypasses_proxy("192.0.2.130", "443", list)) << list;
  for (const char* list : {"2001:db8::1", "[2001:db8::1]:443", "2001:db8::/32"})
    EXPECT_TRUE(bypasses_proxy("2001:db8::1", "443", list)) << list;
}

}  // namespace
}  // namespace berth
