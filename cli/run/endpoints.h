#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "cli/commands.h"
#include "kube/client/connection.h"

namespace berth {

// Serves routes over HTTPS, to callers whom the API server vouches for.
class Endpoints {
 public:
  struct Route {
    const char* content_type = "text/plain";
    // Takes the query's `pod`. An error is served as 503. Called on any thread.
    std::function<absl::StatusOr<std::string>(const std::string& pod)> get;
  };

  // `cluster` answers reviews unless the flags name another. Throws InputError or std::runtime_error.
  Endpoints(const ServingFlags& flags, const Connection& cluster, std::map<std::string, Route> routes);
  ~Endpoints();

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace berth
