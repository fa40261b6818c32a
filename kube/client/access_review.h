#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "framework/support/recent_cache.h"
#include "kube/client/api_client.h"

namespace berth {

// Asks the API server who a caller is and what it may read, and remembers the answers for a while. Thread-safe.
class AccessReview {
 public:
  struct User {
    std::string name = "system:anonymous";
    std::vector<std::string> groups = {"system:unauthenticated"};
    std::string uid;
    std::string extra_json = "{}";
  };

  AccessReview(Connection authentication, Connection authorization)
      : tokens_(std::move(authentication), kLimit), access_(std::move(authorization), kLimit) {}

  // kUnauthenticated for a token that the server does not accept.
  absl::StatusOr<User> user_of(const std::string& token);
  absl::StatusOr<bool> may_get(const User& user, const std::string& path);
  // The authority of the cluster's client certificates.
  absl::StatusOr<std::string> client_ca();

 private:
  static constexpr RateLimit kLimit{50, 100};
  struct Answer {
    std::chrono::steady_clock::time_point expires;
    std::string body;
  };

  absl::StatusOr<std::string> ask(ApiClient& api, ApiRequest request);

  ApiClient tokens_;
  ApiClient access_;
  std::mutex mutex_;
  RecentCache<std::string, Answer> answers_{256};
};

}  // namespace berth
