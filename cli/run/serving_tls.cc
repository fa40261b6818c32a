#include "cli/run/serving_tls.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>
#include <vector>

#include "actors/random_id.h"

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

}  // namespace

std::string set_up_serving_tls(SSL_CTX& context, const ServingFlags& flags) {
  SSL_CTX_set_min_proto_version(&context, flags.min_version == "VersionTLS13" ? TLS1_3_VERSION : TLS1_2_VERSION);
  SSL_CTX_set_session_cache_mode(&context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(&context, SSL_OP_NO_TICKET);
  // A certificate that fails does not end the handshake: its caller is merely unknown.
  SSL_CTX_set_verify(&context, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  if (flags.cert_file.empty()) return use_self_signed(context) ? "" : "cannot make a self-signed certificate";
  if (SSL_CTX_use_certificate_chain_file(&context, flags.cert_file.c_str()) != 1)
    return "--tls-cert-file " + flags.cert_file + ": cannot be read as a PEM certificate";
  if (SSL_CTX_use_PrivateKey_file(&context, flags.key_file.c_str(), SSL_FILETYPE_PEM) != 1)
    return "--tls-private-key-file " + flags.key_file + ": cannot be read as the certificate's PEM key";
  return "";
}

void trust_client_authorities(SSL_CTX& context, const std::string& pem) {
  const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  while (const Certificate authority{PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free})
    X509_STORE_add_cert(SSL_CTX_get_cert_store(&context), authority.get());
}

std::optional<AccessReview::User> certified_user(const SSL& connection) {
  const X509* certificate = SSL_get0_peer_certificate(&connection);
  if (certificate == nullptr || SSL_get_verify_result(&connection) != X509_V_OK) return std::nullopt;
  const std::vector<std::string> names = entries_of(X509_get_subject_name(certificate), NID_commonName);
  if (names.empty()) return std::nullopt;
  AccessReview::User user{names.back(), entries_of(X509_get_subject_name(certificate), NID_organizationName)};
  user.groups.emplace_back("system:authenticated");
  return user;
}

}  // namespace berth
