#include "actors/tls_errors.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstddef>

namespace berth {
namespace {

// A connection that has failed counts as unfinished again, so its own error survives the alert that it then writes.
long before_and_after_io(BIO* socket, int operation, const char* /*data*/, std::size_t /*size*/, int /*number*/,
                         long /*long_number*/, int result, std::size_t* /*processed*/) {
  const bool is_before_transfer = operation == BIO_CB_READ || operation == BIO_CB_WRITE;
  if (is_before_transfer && SSL_is_init_finished(reinterpret_cast<SSL*>(BIO_get_callback_arg(socket))) == 1)
    ERR_clear_error();
  return result;
}

void on_progress(const SSL* connection, int step, int /*result*/) {
  if (step != SSL_CB_HANDSHAKE_DONE) return;
  BIO* socket = SSL_get_rbio(connection);
  BIO_set_callback_arg(socket, reinterpret_cast<char*>(const_cast<SSL*>(connection)));
  BIO_set_callback_ex(socket, before_and_after_io);
}

void on_new_connection(void* connection, void* /*data*/, CRYPTO_EX_DATA* /*all_data*/, int /*index*/, long /*number*/,
                       void* /*argument*/) {
  SSL_set_info_callback(static_cast<SSL*>(connection), on_progress);
}

}  // namespace

// CAF does not expose its connections. OpenSSL announces each new one to those who have asked for a slot of data in it.
void keep_tls_errors_apart() {
  [[maybe_unused]] static const int kSlot = SSL_get_ex_new_index(0, nullptr, on_new_connection, nullptr, nullptr);
}

}  // namespace berth
