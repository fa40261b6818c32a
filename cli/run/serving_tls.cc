#include "cli/run/serving_tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <utility>
#include <vector>

#include "actors/random_id.h"
#include "framework/support/input_error.h"

namespace berth {
namespace {

using Certificate = std::unique_ptr<X509, void (*)(X509*)>;

bool use_self_signed(SSL_CTX& context) {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const Certificate certificate(X509_new(), X509_free);
  X509* made = certificate.get();
  X509_set_version(made, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), random_id());
  X509_gmtime_adj(X509_getm_notBefore(made), -3600);
  X509_time_adj_ex(X509_getm_notAfter(made), 3650, 0, nullptr);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("localhost"), -1, -1, 0);
  X509_set_issuer_name(made, X509_get_subject_name(made));
  return X509_set_pubkey(made, key.get()) == 1 && X509_sign(made, key.get(), EVP_sha256()) > 0 &&
         SSL_CTX_use_certificate(&context, made) == 1 && SSL_CTX_use_PrivateKey(&context, key.get()) == 1;
}

std::vector<std::string> entries_of(const X509_NAME* name, int kind) {
  std::vector<std::string> values;
  for (int at = -1; (at = X509_NAME_get_index_by_NID(name, kind, at)) >= 0;) {
    const ASN1_STRING* value = X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, at));
    values.emplace_back(reinterpret_cast<const char*>(ASN1_STRING_get0_data(value)), ASN1_STRING_length(value));
  }
  return values;
}

std::unique_ptr<BIO, int (*)(BIO*)> reader_of(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

std::vector<Certificate> certificates_in(const std::string& pem) {
  std::vector<Certificate> all;
  const auto text = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr)) all.emplace_back(next, X509_free);
  ERR_clear_error();  // Reaching the end counts as an error, which would fail the thread's connection.
  return all;
}

std::shared_ptr<SSL_CTX> new_server_context() { return {SSL_CTX_new(TLS_server_method()), SSL_CTX_free}; }

// Null unless the key belongs to the first certificate.
std::shared_ptr<SSL_CTX> context_with(const std::string& chain_pem, const std::string& key_pem) {
  std::shared_ptr<SSL_CTX> context = new_server_context();
  const std::vector<Certificate> chain = certificates_in(chain_pem);
  const auto no_password = [](char*, int, int, void*) { return 0; };
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(reader_of(key_pem).get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  const bool is_usable =
      !chain.empty() && key && SSL_CTX_use_cert_and_key(context.get(), chain[0].get(), key.get(), nullptr, 1) == 1;
  for (std::size_t i = 1; is_usable && i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context.get(), chain[i].get());
  ERR_clear_error();
  return is_usable ? context : nullptr;
}

bool is_vouched_for(const SSL& connection, const std::string& authorities_pem) {
  const std::unique_ptr<X509_STORE, void (*)(X509_STORE*)> store(X509_STORE_new(), X509_STORE_free);
  for (const Certificate& authority : certificates_in(authorities_pem))
    X509_STORE_add_cert(store.get(), authority.get());
  const std::unique_ptr<X509_STORE_CTX, void (*)(X509_STORE_CTX*)> check(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  const bool is_trusted = X509_STORE_CTX_init(check.get(), store.get(), SSL_get0_peer_certificate(&connection),
                                              SSL_get_peer_cert_chain(&connection)) == 1 &&
                          X509_STORE_CTX_set_default(check.get(), "ssl_client") == 1 &&
                          X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  return is_trusted;
}

}  // namespace

ServingTls::ServingTls(const ServingFlags& flags)
    : min_version_(flags.min_version == "VersionTLS13" ? TLS1_3_VERSION : TLS1_2_VERSION) {
  if (flags.cert_file.empty()) {
    current_ = new_server_context();
    if (!use_self_signed(*current_)) throw InputError("cannot make a self-signed certificate");
    return;
  }
  if (certificates_in(*cert_file_.emplace(flags.cert_file).content()).empty())
    throw InputError("--tls-cert-file " + flags.cert_file + ": cannot be read as a PEM certificate");
  if (flags.key_file.empty()) throw InputError("--tls-cert-file needs --tls-private-key-file");
  key_file_.emplace(flags.key_file);
  if (!current())
    throw InputError("--tls-private-key-file " + flags.key_file + ": cannot be read as the certificate's PEM key");
}

void ServingTls::configure(SSL_CTX& context) {
  SSL_CTX_set_min_proto_version(&context, min_version_);
  SSL_CTX_set_session_cache_mode(&context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(&context, SSL_OP_NO_TICKET);
  // The handshake only proves that a caller holds its certificate's key. certified_user() judges the certificate.
  SSL_CTX_set_verify(&context, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  const auto choose_certificate = [](SSL* connection, int* /*alert*/, void* self) {
    SSL_set_SSL_CTX(connection, static_cast<ServingTls*>(self)->current().get());
    return SSL_CLIENT_HELLO_SUCCESS;
  };
  SSL_CTX_set_client_hello_cb(&context, choose_certificate, this);
}

std::shared_ptr<SSL_CTX> ServingTls::current() {
  const std::lock_guard lock(mutex_);
  if (!cert_file_) return current_;
  const auto chain = cert_file_->content();
  const auto key = key_file_->content();
  if (std::exchange(pem_, *chain + *key) == *chain + *key) return current_;
  if (std::shared_ptr<SSL_CTX> renewed = context_with(*chain, *key)) return current_ = std::move(renewed);
  if (current_)
    spdlog::warn("the serving certificate and key have changed and do not match; the last pair stays in use");
  return current_;
}

bool has_client_certificate(const SSL& connection) { return SSL_get0_peer_certificate(&connection) != nullptr; }

std::optional<AccessReview::User> certified_user(const SSL& connection, const std::string& authorities_pem) {
  const X509* certificate = SSL_get0_peer_certificate(&connection);
  if (certificate == nullptr || !is_vouched_for(connection, authorities_pem)) return std::nullopt;
  const std::vector<std::string> names = entries_of(X509_get_subject_name(certificate), NID_commonName);
  if (names.empty()) return std::nullopt;
  AccessReview::User user{names.back(), entries_of(X509_get_subject_name(certificate), NID_organizationName)};
  user.groups.emplace_back("system:authenticated");
  return user;
}

}  // namespace berth
