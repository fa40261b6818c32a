#include "kube/client/access_review.h"

#include <absl/status/status.h>
#include <nlohmann/json.hpp>

#include "framework/json/json_text.h"

namespace berth {
namespace {

using nlohmann::json;

constexpr Duration kRememberFor = std::chrono::seconds(10);
constexpr Duration kTimeout = std::chrono::seconds(10);

template <class T>
T value_at(const std::string& body, const char* pointer, T fallback) {
  const json object = json::parse(body, nullptr, false);
  return object.is_object() ? object.value(json::json_pointer(pointer), fallback) : fallback;
}

}  // namespace

absl::StatusOr<std::string> AccessReview::ask(ApiClient& api, ApiRequest request) {
  const auto now = std::chrono::steady_clock::now();
  const std::string question = request.path + request.body;
  if (const std::lock_guard lock(mutex_); answers_[question].expires > now) return answers_[question].body;
  request.timeout = kTimeout;
  const ApiResponse response = api.call(std::move(request));
  if (!response.status.ok()) return absl::UnavailableError(response.status.message());
  const std::lock_guard lock(mutex_);
  answers_[question] = {now + kRememberFor, response.body};
  return response.body;
}

absl::StatusOr<AccessReview::User> AccessReview::user_of(const std::string& token) {
  const auto answer =
      ask(tokens_, {"POST", "/apis/authentication.k8s.io/v1/tokenreviews", json_text({{"spec", {{"token", token}}}})});
  if (!answer.ok()) return answer.status();
  if (!value_at(*answer, "/status/authenticated", false)) return absl::UnauthenticatedError("the token is not valid");
  return User{value_at<std::string>(*answer, "/status/user/username", ""),
              value_at<std::vector<std::string>>(*answer, "/status/user/groups", {}),
              value_at<std::string>(*answer, "/status/user/uid", ""),
              value_at(*answer, "/status/user/extra", json::object()).dump()};
}

absl::StatusOr<bool> AccessReview::may_get(const User& user, const std::string& path) {
  const json spec = {{"user", user.name},
                     {"groups", user.groups},
                     {"uid", user.uid},
                     {"extra", json::parse(user.extra_json)},
                     {"nonResourceAttributes", {{"verb", "get"}, {"path", path}}}};
  const auto answer =
      ask(access_, {"POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", json_text({{"spec", spec}})});
  return answer.ok() ? absl::StatusOr<bool>(value_at(*answer, "/status/allowed", false)) : answer.status();
}

absl::StatusOr<std::string> AccessReview::client_ca() {
  const auto answer =
      ask(tokens_, {.path = object_path("v1", "kube-system", "configmaps", "extension-apiserver-authentication")});
  if (!answer.ok()) return answer.status();
  return value_at<std::string>(*answer, "/data/client-ca-file", "");
}

}  // namespace berth
