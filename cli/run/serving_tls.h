#pragma once

using SSL_CTX = struct ssl_ctx_st;
using SSL = struct ssl_st;

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cli/commands.h"
#include "kube/client/access_review.h"
#include "kube/client/rotating_file.h"

namespace berth {

// The secure port's certificate: a self-signed one, or the flags' files, which are read again when they change.
// Thread-safe.
class ServingTls {
 public:
  // Throws InputError if the files cannot be used.
  explicit ServingTls(const ServingFlags& flags);

  // Sets up a server's context, which this must outlive.
  void configure(SSL_CTX& context);

 private:
  // A context that holds the current certificate. While a new certificate and key do not match, as in the middle of
  // their rotation, the last pair stays in use.
  std::shared_ptr<SSL_CTX> current();

  int min_version_;
  std::optional<RotatingFile> cert_file_;
  std::optional<RotatingFile> key_file_;
  std::mutex mutex_;
  std::string pem_;  // The certificate and key that were last tried.
  std::shared_ptr<SSL_CTX> current_;
};

[[nodiscard]] bool has_client_certificate(const SSL& connection);
// The caller that the connection's client certificate names, if one of `authorities_pem` vouches for it.
[[nodiscard]] std::optional<AccessReview::User> certified_user(const SSL& connection,
                                                               const std::string& authorities_pem);

}  // namespace berth
