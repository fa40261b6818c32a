#pragma once

#include <absl/status/statusor.h>
#include <curl/curl.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "kube/client/api_client.h"
#include "kube/client/connection_pool.h"

namespace berth {

// One HTTP exchange, for a curl multi handle to run.
class Transfer {
 public:
  // Takes a successful reply's bytes as they come; false ends the exchange.
  using Sink = std::function<bool(std::string_view)>;

  // `connection` and `request` must outlive it. Without a sink, the reply is collected.
  Transfer(const Connection& connection, const Credentials& credentials, const ApiRequest& request, Duration timeout,
           std::shared_ptr<const ConnectionPool> pool, Sink sink = nullptr);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  // Collects the reply in this string's memory. Call it before the exchange runs.
  void use_buffer(std::string buffer) { (body_ = std::move(buffer)).clear(); }
  [[nodiscard]] CURL* handle() const { return easy_; }
  [[nodiscard]] const ConnectionPool* pool() const { return pool_.get(); }
  // How often the request was sent. curl sends it again by itself if a reused connection turns out to be closed.
  [[nodiscard]] int times_sent() const { return times_sent_; }
  // Call it once, with curl's result.
  [[nodiscard]] ApiResponse finish(CURLcode result);
  // Set if the server turned the request away and said when to repeat it.
  [[nodiscard]] std::optional<Duration> retry_after() const;

 private:
  static std::size_t receive(char* bytes, std::size_t size, std::size_t count, void* self);
  static int count_sending(void* self, char* remote_ip, char* local_ip, int remote_port, int local_port);
  void set_target(const std::string& url);
  void set_blob(CURLoption option, const std::string& pem);
  [[nodiscard]] int code() const;

  const Connection& connection_;
  std::string_view method_;
  std::shared_ptr<const ConnectionPool> pool_;
  Sink sink_;
  int times_sent_ = 0;
  CURL* easy_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
  curl_slist* connect_to_ = nullptr;
  std::string body_;
  std::array<char, CURL_ERROR_SIZE> error_{};
};

// Empty for an anonymous connection.
absl::StatusOr<Credentials> credentials_of(const Connection& connection);

}  // namespace berth
