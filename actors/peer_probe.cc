#include "actors/peer_probe.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

namespace berth {
namespace {

// Returns 0, or the error's number.
int try_to_connect(const addrinfo& target, Duration timeout) {
  pollfd attempt{socket(target.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), POLLOUT, 0};
  if (attempt.fd < 0) return errno;
  int error = connect(attempt.fd, target.ai_addr, target.ai_addrlen) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    socklen_t size = sizeof error;
    error = ETIMEDOUT;
    if (poll(&attempt, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(timeout).count())) > 0)
      getsockopt(attempt.fd, SOL_SOCKET, SO_ERROR, &error, &size);
  }
  close(attempt.fd);
  return error;
}

absl::StatusOr<PeerAddress> first_address_that_answers(const PeerAddress& address, Duration timeout) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found))
    return absl::UnavailableError("cannot look up " + address.host + ": " + gai_strerror(failure));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found, freeaddrinfo);
  int count = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) ++count;
  int error = 0;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> numeric{};
    getnameinfo(each->ai_addr, each->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0, NI_NUMERICHOST);
    error = try_to_connect(*each, timeout / count);
    if (error == 0) return PeerAddress{numeric.data(), address.port};
  }
  return absl::UnavailableError("cannot connect to " + address.text() + ": " + std::generic_category().message(error));
}

}  // namespace

struct PeerProbe::Receiver {
  std::mutex mutex;
  Done done;
};

PeerProbe::PeerProbe(PeerAddress address, Duration timeout, Done done) : receiver_(std::make_shared<Receiver>()) {
  receiver_->done = std::move(done);
  std::thread([address = std::move(address), timeout, receiver = receiver_] {
    absl::StatusOr<PeerAddress> outcome = first_address_that_answers(address, timeout);
    const std::lock_guard lock(receiver->mutex);
    if (receiver->done) receiver->done(std::move(outcome));
  }).detach();
}

PeerProbe::~PeerProbe() {
  const std::lock_guard lock(receiver_->mutex);
  receiver_->done = nullptr;
}

}  // namespace berth
