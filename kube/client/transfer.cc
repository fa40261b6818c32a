#include "kube/client/transfer.h"

#include <absl/status/status.h>
#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "framework/support/input_error.h"
#include "kube/client/proxy.h"
#include "kube/client/server_json.h"
#include "kube/client/url.h"
#include "kube/manifest/wire_types.h"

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
  if (http / 100 == 5) return kInternal;
  return http / 100 == 4 && http != 408 && http != 429 ? kInvalidArgument : kUnknown;
}

std::string message_in(const std::string& body, int http) {
  simdjson::dom::parser parser;
  std::string message;
  try {
    message = parse_reply(parser, body, &wire_status_type())["message"].text(body);
  } catch (const InputError&) {
    message = body;
  }
  return fmt::format("{} (HTTP {})", message.substr(0, 512), http);
}

}  // namespace

absl::StatusOr<Credentials> credentials_of(const Connection& connection) {
  return connection.credentials ? connection.credentials->current() : Credentials();
}

Transfer::Transfer(const Connection& connection, const Credentials& credentials, const ApiRequest& request,
                   Duration timeout, std::shared_ptr<const ConnectionPool> pool, Sink sink)
    : connection_(connection), method_(request.method), pool_(std::move(pool)), sink_(std::move(sink)) {
  pool_->serve(easy_);
  set_target(connection.server + request.path);
  const auto add_header = [&](const std::string& line) { headers_ = curl_slist_append(headers_, line.c_str()); };
  for (const char* line : {"User-Agent: berth", "Expect:"}) add_header(line);
  add_header("Accept: " + std::string(request.accept));
  std::ranges::for_each(connection.headers, add_header);
  if (!credentials.token.empty()) add_header("Authorization: Bearer " + credentials.token);
  set_blob(CURLOPT_SSLCERT_BLOB, credentials.cert_pem);
  set_blob(CURLOPT_SSLKEY_BLOB, credentials.key_pem);
  if (request.method != "GET") {
    add_header("Content-Type: " + std::string(request.content_type));
    curl_easy_setopt(easy_, CURLOPT_POSTFIELDS, request.body.data());
    curl_easy_setopt(easy_, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(easy_, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  }
  if (!connection.ca_pem.empty()) curl_easy_setopt(easy_, CURLOPT_CAPATH, nullptr);
  set_blob(CURLOPT_CAINFO_BLOB, connection.ca_file ? *connection.ca_file->content() : connection.ca_pem);
  // With both options set, curl does not read the environment itself.
  const std::string proxy =
      connection.proxy_url.empty() ? proxy_from_environment(connection.server) : connection.proxy_url;
  curl_easy_setopt(easy_, CURLOPT_PROXY, proxy.c_str());
  curl_easy_setopt(easy_, CURLOPT_NOPROXY, "");
  curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYPEER, connection.insecure ? 0L : 1L);
  curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYHOST, connection.insecure ? 0L : 2L);
  // Offered OpenSSL's whole list, an API server picks P-384, whose handshake takes several times as long.
  curl_easy_setopt(easy_, CURLOPT_SSL_EC_CURVES, "X25519:P-256:P-384:P-521");
  curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
  curl_easy_setopt(easy_, CURLOPT_PIPEWAIT, connection.server.starts_with("https:") ? 1L : 0L);
  curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy_, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(easy_, CURLOPT_TIMEOUT_MS, std::max<long>(timeout / std::chrono::milliseconds(1), 1));
  curl_easy_setopt(easy_, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
  curl_easy_setopt(easy_, CURLOPT_PREREQFUNCTION, count_sending);
  curl_easy_setopt(easy_, CURLOPT_PREREQDATA, this);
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
  Url parts(url);
  connect_to_ = curl_slist_append(nullptr, ("::" + parts.host() + ":" + parts.port()).c_str());
  parts.set_host(connection_.tls_server_name);
  curl_easy_setopt(easy_, CURLOPT_CONNECT_TO, connect_to_);
  curl_easy_setopt(easy_, CURLOPT_URL, parts.text().c_str());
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

int Transfer::count_sending(void* self, char* /*remote_ip*/, char* /*local_ip*/, int /*remote_port*/,
                            int /*local_port*/) {
  ++static_cast<Transfer*>(self)->times_sent_;
  return CURL_PREREQFUNC_OK;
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
  if (connection_.on_exchange) {
    // A stream lasts as long as it is wanted, so only the wait for its first byte counts.
    curl_off_t micros = 0;
    curl_easy_getinfo(easy_, sink_ ? CURLINFO_STARTTRANSFER_TIME_T : CURLINFO_TOTAL_TIME_T, &micros);
    connection_.on_exchange(method_, code(), std::chrono::microseconds(micros));
  }
  if (result != CURLE_OK) {
    const auto kind =
        result == CURLE_OPERATION_TIMEDOUT ? absl::StatusCode::kDeadlineExceeded : absl::StatusCode::kUnavailable;
    return {{kind, connection_.server + ": " + (error_[0] != '\0' ? error_.data() : curl_easy_strerror(result))}};
  }
  const int http = code();
  if (http == 401 && connection_.credentials) connection_.credentials->refused();
  return {http / 100 == 2 ? absl::OkStatus() : absl::Status(code_of(http), message_in(body_, http)), http,
          std::move(body_)};
}

}  // namespace berth
