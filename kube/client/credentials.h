#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "framework/model/time.h"

namespace berth {

// What proves this client's identity. Empty parts are not sent.
struct Credentials {
  std::string token;
  std::string cert_pem;
  std::string key_pem;
};

// Thread-safe.
class CredentialSource {
 public:
  struct Fetched {
    Credentials credentials;
    Time due = kNever;
  };

  // `fetch` throws InputError.
  explicit CredentialSource(std::function<Fetched()> fetch) : fetch_(std::move(fetch)) {}

  // Reads files or runs a plugin when the last credentials are due for renewal.
  [[nodiscard]] absl::StatusOr<Credentials> current();
  // Says that the server answered 401, so that the credentials are renewed early.
  void refused();

 private:
  std::function<Fetched()> fetch_;
  std::mutex mutex_;
  absl::StatusOr<Credentials> last_;
  Time fetched_at_{};
  Time due_{};
};

// Each part is given directly or in a file, which is read again as it rotates.
struct StoredCredentials {
  Credentials given;
  std::string token_file;
  std::string cert_file;
  std::string key_file;
};

// A client-go credential plugin.
struct ExecPlugin {
  std::vector<std::string> argv;
  std::vector<std::string> environment;  // NAME=VALUE, added to the process's own.
};

// Throws InputError if a file cannot be read now.
std::shared_ptr<CredentialSource> credentials_from(StoredCredentials stored);
std::shared_ptr<CredentialSource> credentials_from(ExecPlugin plugin);

}  // namespace berth
