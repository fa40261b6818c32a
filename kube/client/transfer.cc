#include "kube/client/transfer.h"

#include <absl/status/status.h>
#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kMaxReplyBytes = std::size_t{1} << 30U;

absl::StatusCode code_of(int http) {
  using enum absl::StatusCode;
  if (http / 100 == 2) return kOk;
  if (http == 401 || http == 403) return kPermissionDenied;
  if (http == 404) return kNotFound;
  if (http == 409) return kAborted;
  if (http == 410) return kOutOfRange;
  return http / 100 == 4 && http != 408 && http != 429 ? kInvalidArgument : kUnavailable;
}

std::string message_in(const std::string& body, int http) {
  simdjson::dom::parser parser;
  std::string_view message;
  if (parser.parse(body)["message"].get(message) != simdjson::SUCCESS) message = body;
  return fmt::format("{} (HTTP {})", message.substr(0, 512), http);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Credentials>> credentials_of(const Connection& connection) {
  return connection.credentials ? connection.credentials->current() : std::shared_ptr<const Credentials>();
}

Transfer::Transfer(const Connection& connection, std::shared_ptr<const Credentials> credentials,
                   const ApiRequest& request, Duration timeout, Sink sink)
    : connection_(connection), credentials_(std::move(credentials)), sink_(std::move(sink)) {
  set_target(connection.server + request.path);
  const auto add_header = [&](const std::string& line) { headers_ = curl_slist_append(headers_, line.c_str()); };
  for (const char* line : {"User-Agent: berth", "Expect:"}) add_header(line);
  add_header("Accept: " + std::string(request.accept));
  std::ranges::for_each(connection.headers, add_header);
  if (credentials_) {
    if (!credentials_->token.empty()) add_header("Authorization: Bearer " + credentials_->token);
    set_blob(CURLOPT_SSLCERT_BLOB, credentials_->cert_pem);
    set_blob(CURLOPT_SSLKEY_BLOB, credentials_->key_pem);
  }
  if (request.method != "GET") {
    add_header("Content-Type: " + std::string(request.content_type));
    curl_easy_setopt(easy_, CURLOPT_POSTFIELDS, request.body.data());
    curl_easy_setopt(easy_, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(easy_, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  }
  if (!connection.ca_pem.empty()) curl_easy_setopt(easy_, CURLOPT_CAPATH, nullptr);
  set_blob(CURLOPT_CAINFO_BLOB, connection.ca_pem);
  if (!connection.proxy_url.empty()) curl_easy_setopt(easy_, CURLOPT_PROXY, connection.proxy_url.c_str());
  curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYPEER, connection.insecure ? 0L : 1L);
  curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYHOST, connection.insecure ? 0L : 2L);
  curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
  curl_easy_setopt(easy_, CURLOPT_PIPEWAIT, connection.server.starts_with("https:") ? 1L : 0L);
  curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy_, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(easy_, CURLOPT_TIMEOUT_MS, std::max<long>(timeout / std::chrono::milliseconds(1), 1));
  curl_easy_setopt(easy_, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
}

Transfer::~Transfer() {
  curl_easy_cleanup(easy_);
  curl_slist_free_all(headers_);
  curl_slist_free_all(connect_to_);
}

// curl verifies the name in the URL, so another TLS name goes there and the real host is only dialled.
void Transfer::set_target(const std::string& url) {
  curl_easy_setopt(easy_, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy_, CURLOPT_URL, url.c_str());
  if (connection_.tls_server_name.empty()) return;
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parts.get(), which, &text, CURLU_DEFAULT_PORT);
    return std::string(text != nullptr ? std::unique_ptr<char, void (*)(void*)>(text, curl_free).get() : "");
  };
  curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), 0);
  connect_to_ = curl_slist_append(nullptr, ("::" + part(CURLUPART_HOST) + ":" + part(CURLUPART_PORT)).c_str());
  curl_url_set(parts.get(), CURLUPART_HOST, connection_.tls_server_name.c_str(), 0);
  curl_easy_setopt(easy_, CURLOPT_CONNECT_TO, connect_to_);
  curl_easy_setopt(easy_, CURLOPT_URL, part(CURLUPART_URL).c_str());
}

void Transfer::set_blob(CURLoption option, const std::string& pem) {
  curl_blob blob{const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_COPY};
  if (!pem.empty()) curl_easy_setopt(easy_, option, &blob);
}

std::size_t Transfer::receive(char* bytes, std::size_t /*size*/, std::size_t count, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  if (transfer.sink_ && transfer.code() == 200) return transfer.sink_({bytes, count}) ? count : 0;
  return transfer.body_.append(bytes, count).size() <= kMaxReplyBytes ? count : 0;
}

int Transfer::code() const {
  long http = 0;
  curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &http);
  return static_cast<int>(http);
}

std::optional<Duration> Transfer::retry_after() const {
  curl_off_t seconds = 0;
  curl_easy_getinfo(easy_, CURLINFO_RETRY_AFTER, &seconds);
  if (code() != 429 && (code() < 500 || seconds <= 0)) return std::nullopt;
  return std::chrono::seconds(std::clamp<curl_off_t>(seconds, 1, 60));
}

ApiResponse Transfer::finish(CURLcode result) {
  if (result != CURLE_OK) {
    const auto kind =
        result == CURLE_OPERATION_TIMEDOUT ? absl::StatusCode::kDeadlineExceeded : absl::StatusCode::kUnavailable;
    return {{kind, connection_.server + ": " + (error_[0] != '\0' ? error_.data() : curl_easy_strerror(result))}};
  }
  const int http = code();
  if (http == 401 && credentials_) connection_.credentials->refused(*credentials_);
  return {http / 100 == 2 ? absl::OkStatus() : absl::Status(code_of(http), message_in(body_, http)), http,
          std::move(body_)};
}

}  // namespace berth
