#include "cli/run/endpoints.h"

#include <fmt/core.h>
#include <httplib.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "cli/run/serving_tls.h"
#include "framework/support/input_error.h"
#include "kube/files/file_text.h"

namespace berth {
namespace {

constexpr std::size_t kThreads = 8;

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
        http_([this](SSL_CTX& context) { return (problem_ = set_up_serving_tls(context, flags_)).empty(); }) {
    if (!problem_.empty()) throw InputError(problem_);
    if (!flags.client_ca_file.empty())
      trust_client_authorities(*http_.ssl_context(), read_small_file(flags.client_ca_file));
    http_.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    // One request a connection, so that idle callers cannot hold every thread.
    http_.set_keep_alive_max_count(1).set_keep_alive_timeout(2).set_read_timeout(2).set_payload_max_length(0);
    http_.set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    http_.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      serve(request, response);
      return httplib::Server::HandlerResponse::Handled;
    });
    if (!http_.bind_to_port(flags.bind_address, flags.secure_port)) {
      throw std::runtime_error(fmt::format("cannot listen on {}:{}; choose another --secure-port, or 0 for none",
                                           flags.bind_address, flags.secure_port));
    }
    listening_ = std::async(std::launch::async, [this] { return http_.listen_after_bind(); });
  }

  ~Server() {
    // Stopping does nothing until the server has started.
    do {
      http_.stop();
    } while (listening_.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready);
  }

  void look_up_client_authority() {
    if (flags_.skip_lookup || !flags_.client_ca_file.empty()) return;
    const absl::StatusOr<std::string> authority = review_.client_ca();
    if (authority.ok()) return trust_client_authorities(*http_.ssl_context(), *authority);
    spdlog::warn("client certificates will not be accepted on --secure-port: {}",
                 std::string(authority.status().message()));
  }

 private:
  [[nodiscard]] bool is_open(const std::string& path) const {
    return std::ranges::any_of(flags_.open_paths, [&](const std::string& open) {
      return open.ends_with('*') ? path.starts_with(open.substr(0, open.size() - 1)) : path == open;
    });
  }

  int authorize(const httplib::Request& request) {
    constexpr std::string_view kBearer = "Bearer ";
    const std::string header = request.get_header_value("Authorization");
    absl::StatusOr<AccessReview::User> user = AccessReview::User();
    if (const auto certified = certified_user(*request.ssl)) {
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
  std::string problem_;
  httplib::SSLServer http_;
  std::future<bool> listening_;
};

Endpoints::Endpoints(const ServingFlags& flags, const Connection& cluster, std::map<std::string, Route> routes)
    : server_(std::make_unique<Server>(flags, cluster, std::move(routes))) {}

Endpoints::~Endpoints() = default;
void Endpoints::look_up_client_authority() { server_->look_up_client_authority(); }

}  // namespace berth
