#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

namespace berth {

// What proves this client's identity. Empty parts are not sent.
struct Credentials {
  std::string token;
  std::string cert_pem;
  std::string key_pem;

  bool operator==(const Credentials&) const = default;
};

// Thread-safe.
class CredentialSource {
 public:
  virtual ~CredentialSource() = default;
  // Reads files or runs a plugin when the last credentials are due for renewal.
  [[nodiscard]] virtual absl::StatusOr<std::shared_ptr<const Credentials>> current() = 0;
  // The server answered 401 to these, so they are due.
  virtual void refused(const Credentials& credentials) = 0;
};

// How to reach one API server.
struct Connection {
  std::string server;  // "https://host:6443", with no trailing slash.
  std::string ca_pem;  // Empty: the system's roots.
  std::string tls_server_name;
  std::string proxy_url;
  bool insecure = false;
  std::vector<std::string> headers;               // Whole lines, sent with every request.
  std::shared_ptr<CredentialSource> credentials;  // Null: anonymous.
};

// Reads the current context of `kubeconfig`. If that is empty, uses the files of $KUBECONFIG, else the pod's service
// account. `master` overrides the server's address, and is enough alone. Throws InputError.
[[nodiscard]] Connection load_connection(const std::string& kubeconfig, const std::string& master = {});

}  // namespace berth
