#include "cli/run/endpoints.h"

#include <fmt/core.h>
#include <httplib.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "cli/run/caller_threads.h"
#include "cli/run/serving_tls.h"

namespace berth {
namespace {

// Lends httplib the threads of CallerThreads.
class CallerQueue final : public httplib::TaskQueue {
 public:
  explicit CallerQueue(CallerThreads& threads) : threads_(threads) {}

  void enqueue(std::function<void()> serve) override { threads_.start(std::move(serve)); }
  void shutdown() override { threads_.stop(); }

 private:
  CallerThreads& threads_;
};

// httplib does not say which socket a task serves, but OpenSSL does as it begins the handshake.
void report_sockets(SSL_CTX& context, CallerThreads& threads) {
  SSL_CTX_set_app_data(&context, &threads);
  SSL_CTX_set_info_callback(&context, [](const SSL* connection, int where, int /*result*/) {
    if ((where & SSL_CB_HANDSHAKE_START) == 0) return;
    if (auto* found = static_cast<CallerThreads*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(connection))))
      found->serving(SSL_get_fd(connection));
  });
}

Connection connection_for(const std::string& kubeconfig, const Connection& fallback) {
  return kubeconfig.empty() ? fallback : load_connection(kubeconfig);
}

}  // namespace

class Endpoints::Server {
 public:
  Server(const ServingFlags& flags, const Connection& cluster, std::map<std::string, Route> routes)
      : flags_(flags),
        routes_(std::move(routes)),
        review_(connection_for(flags.authentication_kubeconfig, cluster),
                connection_for(flags.authorization_kubeconfig, cluster)),
        tls_(flags),
        http_([this](SSL_CTX& context) {
          tls_.configure(context);
          report_sockets(context, threads_);
          return true;
        }) {
    if (!flags.client_ca_file.empty()) client_ca_file_.emplace(flags.client_ca_file);
    http_.new_task_queue = [this] { return new CallerQueue(threads_); };
    // One request a connection, so that a caller that has been served gives up its thread.
    http_.set_keep_alive_max_count(1).set_keep_alive_timeout(2).set_read_timeout(2).set_payload_max_length(0);
    http_.set_socket_options([this](int socket) {
      listener_ = socket;
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    http_.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      serve(request, response);
      return httplib::Server::HandlerResponse::Handled;
    });
    if (!bind_port()) {
      throw std::runtime_error(fmt::format("cannot listen on {}:{}; choose another --secure-port, or 0 for none",
                                           flags.bind_address, flags.secure_port));
    }
    ::listen(listener_, SOMAXCONN);  // httplib leaves room for only five callers to wait.
    listening_ = std::async(std::launch::async, [this] { return http_.listen_after_bind(); });
  }

  ~Server() {
    // Stopping does nothing until the server has started.
    do {
      http_.stop();
    } while (listening_.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready);
  }

 private:
  // An unspecified address of either family means both families, where the host has them.
  bool bind_port() {
    const std::string& address = flags_.bind_address;
    if (!address.empty() && address != "0.0.0.0" && address != "::")
      return http_.bind_to_port(address, flags_.secure_port);
    return http_.bind_to_port("::", flags_.secure_port) ||
           (errno != EADDRINUSE && http_.bind_to_port("0.0.0.0", flags_.secure_port));
  }

  std::string client_authorities() {
    if (client_ca_file_) return *client_ca_file_->content();
    const absl::StatusOr<std::string> found = flags_.skip_lookup ? std::string() : review_.client_ca();
    if (!found.ok() && !warned_of_lookup_.exchange(true))
      spdlog::warn("client certificates are not accepted on --secure-port: {}", std::string(found.status().message()));
    return found.value_or("");
  }

  [[nodiscard]] bool is_open(const std::string& path) const {
    return std::ranges::any_of(flags_.open_paths, [&](const std::string& open) {
      return open.ends_with('*') ? path.starts_with(open.substr(0, open.size() - 1)) : path == open;
    });
  }

  int authorize(const httplib::Request& request) {
    constexpr std::string_view kBearer = "Bearer ";
    const std::string header = request.get_header_value("Authorization");
    absl::StatusOr<AccessReview::User> user = AccessReview::User();
    if (const auto certified =
            has_client_certificate(*request.ssl) ? certified_user(*request.ssl, client_authorities()) : std::nullopt) {
      user = *certified;
    } else if (header.starts_with(kBearer)) {
      user = review_.user_of(header.substr(kBearer.size()));
    }
    const absl::StatusOr<bool> allowed = user.ok() ? review_.may_get(*user, request.path) : user.status();
    if (allowed.ok()) return *allowed ? 200 : 403;
    if (absl::IsUnauthenticated(allowed.status())) return 401;
    spdlog::warn("cannot review a request for {}: {}", request.path, std::string(allowed.status().message()));
    return 503;
  }

  void serve(const httplib::Request& request, httplib::Response& response) {
    const auto route = routes_.find(request.path);
    response.status = route == routes_.end()                                ? 404
                      : request.method != "GET" && request.method != "HEAD" ? 405
                      : is_open(request.path)                               ? 200
                                                                            : authorize(request);
    response.set_header("X-Content-Type-Options", "nosniff");
    if (response.status != 200) return;
    const absl::StatusOr<std::string> body = route->second.get(request.get_param_value("pod"));
    if (body.ok()) return response.set_content(*body, route->second.content_type);
    response.status = 503;
    response.set_content(std::string(body.status().message()), "text/plain");
  }

  ServingFlags flags_;
  std::map<std::string, Route> routes_;
  AccessReview review_;
  std::optional<RotatingFile> client_ca_file_;
  std::atomic<bool> warned_of_lookup_ = false;
  ServingTls tls_;
  CallerThreads threads_;
  int listener_ = -1;
  httplib::SSLServer http_;
  std::future<bool> listening_;
};

Endpoints::Endpoints(const ServingFlags& flags, const Connection& cluster, std::map<std::string, Route> routes)
    : server_(std::make_unique<Server>(flags, cluster, std::move(routes))) {}

Endpoints::~Endpoints() = default;

}  // namespace berth
