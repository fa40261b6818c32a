#pragma once

#include <curl/curl.h>

#include <set>

namespace berth {

// Lets a burst of HTTP/2 requests leave in full packets. Otherwise each frame is a packet, and wakes the server.
// For one thread. It must outlive the multi handle whose connections it follows.
class SocketCork {
 public:
  // Follows any connection that `easy` opens.
  void follow(CURL* easy);
  // In between, only full packets are sent.
  void hold();
  void release();

 private:
  static int opened(void* self, curl_socket_t socket, curlsocktype purpose);
  static int close_socket(void* self, curl_socket_t socket);
  void set(int corked) const;

  std::set<curl_socket_t> sockets_;
  bool held_ = false;
};

}  // namespace berth
