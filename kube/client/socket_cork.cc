#include "kube/client/socket_cork.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>

namespace berth {
namespace {

// More than these mean HTTP/1.1, where requests share no connection.
constexpr std::size_t kMostSharedSockets = 4;

}  // namespace

void SocketCork::follow(CURL* easy) {
  curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, opened);
  curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, this);
  curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
  curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, this);
}

void SocketCork::hold() {
  held_ = sockets_.size() <= kMostSharedSockets;
  if (held_) set(1);
}

void SocketCork::release() {
  if (std::exchange(held_, false)) set(0);
}

void SocketCork::set(int corked) const {
  for (const curl_socket_t socket : sockets_) setsockopt(socket, IPPROTO_TCP, TCP_CORK, &corked, sizeof corked);
}

int SocketCork::opened(void* self, curl_socket_t socket, curlsocktype /*purpose*/) {
  static_cast<SocketCork*>(self)->sockets_.insert(socket);
  return CURL_SOCKOPT_OK;
}

int SocketCork::close_socket(void* self, curl_socket_t socket) {
  static_cast<SocketCork*>(self)->sockets_.erase(socket);
  return close(socket);
}

}  // namespace berth
