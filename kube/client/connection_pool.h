#pragma once

#include <curl/curl.h>

namespace berth {

// The connections that a group of transfers share, on one thread. They are closed when the pool is destroyed.
//
// curl checks a connection's health only while it is idle, so it would keep a busy HTTP/2 connection that has gone
// silent for ever. Giving new transfers a new pool moves them to a new connection and lets the others run to their end.
class ConnectionPool {
 public:
  ConnectionPool() { curl_share_setopt(share_, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT); }
  ConnectionPool(const ConnectionPool&) = delete;
  ConnectionPool& operator=(const ConnectionPool&) = delete;
  ~ConnectionPool() { curl_share_cleanup(share_); }

  // The pool must outlive `easy`.
  void serve(CURL* easy) const { curl_easy_setopt(easy, CURLOPT_SHARE, share_); }

 private:
  CURLSH* share_ = curl_share_init();
};

}  // namespace berth
