#pragma once

namespace berth {

// OpenSSL keeps one queue of errors for each thread, and takes any entry in it for a failure of the connection at hand.
// CAF 0.17 serves all connections in one loop and never empties that queue, so one broken connection would close all
// the others. After this call, each new connection of the process empties the queue before it reads or writes.
void keep_tls_errors_apart();

}  // namespace berth
