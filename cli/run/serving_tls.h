#pragma once

using SSL_CTX = struct ssl_ctx_st;
using SSL = struct ssl_st;

#include <optional>
#include <string>

#include "cli/commands.h"
#include "kube/client/access_review.h"

namespace berth {

// Gives `context` the flags' certificate or a self-signed one. Returns what is wrong, or nothing.
std::string set_up_serving_tls(SSL_CTX& context, const ServingFlags& flags);
// From now on, accepts callers' certificates of these authorities. Thread-safe.
void trust_client_authorities(SSL_CTX& context, const std::string& pem);
// The caller that a verified client certificate names.
std::optional<AccessReview::User> certified_user(const SSL& connection);

}  // namespace berth
