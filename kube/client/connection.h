#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kube/client/credentials.h"
#include "kube/client/rotating_file.h"

namespace berth {

// How to reach one API server.
struct Connection {
  std::string server;  // "https://host:6443", with no trailing slash.
  std::string ca_pem;  // Empty: the system's roots.
  std::string tls_server_name;
  std::string proxy_url;  // Empty: what the environment says.
  bool insecure = false;
  std::vector<std::string> headers;               // Whole lines, sent with every request.
  std::shared_ptr<CredentialSource> credentials;  // Null: anonymous.
  std::shared_ptr<RotatingFile> ca_file;          // If set, it is used in place of `ca_pem`.
  // May be null. Called on the client's threads after each exchange; `code` is 0 if there was no answer.
  std::function<void(std::string_view method, int code, std::chrono::microseconds took)> on_exchange;
  std::string ns;  // The context's namespace; may be empty.
};

// Reads `context`, or the current one, from `kubeconfig`. If that is empty, uses those files of $KUBECONFIG that exist
// and are not empty, else the pod's service account. `master` overrides the server's address, and is enough alone.
// Throws InputError.
[[nodiscard]] Connection load_connection(const std::string& kubeconfig, const std::string& master = {},
                                         const std::string& context = {});

// The namespace of the pod that this process runs in; empty outside a pod.
[[nodiscard]] std::string own_namespace();

}  // namespace berth
