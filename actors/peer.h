#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <utility>
#include <variant>

#include "actors/peer_address.h"
#include "actors/runtime.h"
#include "proto/peer_messages.h"

namespace berth {

// Requests and replies between processes, as Cap'n Proto bytes between remote actors.
class PeerServer {
 public:
  // Called at most once, on any thread.
  using Reply = std::function<void(const PeerMessage&)>;
  // Runs on an actor thread, one call at a time, and must not block.
  using Handler = std::function<void(PeerMessage, Reply)>;

  // Throws InputError for an address that needs TLS, and std::runtime_error if it cannot listen.
  PeerServer(Runtime& runtime, const PeerAddress& address, Handler handler);
  ~PeerServer();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Connects when it has to. A peer that does not answer delays neither other clients nor shutdown. Thread-safe.
class PeerClient {
 public:
  // Runs once, unless the client goes first. It runs on the network's thread, and must not block. A Refusal comes as
  // an error. After a time-out the peer may still act on the request.
  using Reply = std::function<void(absl::StatusOr<PeerMessage>)>;

  // Throws InputError for an address that needs TLS.
  PeerClient(Runtime& runtime, const PeerAddress& address);
  ~PeerClient();

  void call(const PeerMessage& request, Duration timeout, Reply reply);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// The reply of the kind that was expected.
template <class T>
absl::StatusOr<T> reply_as(absl::StatusOr<PeerMessage> reply) {
  if (!reply.ok()) return reply.status();
  if (T* expected = std::get_if<T>(&*reply)) return std::move(*expected);
  return absl::DataLossError("the peer sent the wrong kind of reply");
}

}  // namespace berth
