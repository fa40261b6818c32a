#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>

#include "actors/peer_address.h"
#include "framework/model/time.h"

namespace berth {

// Finds out whether a peer accepts TCP connections. CAF connects with blocking calls that can be neither timed out nor
// cancelled, and waits for them at shutdown, so it is given only numeric addresses that have just answered.
class PeerProbe {
 public:
  // Takes the numeric address that answered. Runs on the probe's own thread, and must not destroy the probe.
  using Done = std::function<void(absl::StatusOr<PeerAddress>)>;

  // `timeout` does not cover looking up the name.
  PeerProbe(PeerAddress address, Duration timeout, Done done);
  PeerProbe(const PeerProbe&) = delete;
  PeerProbe& operator=(const PeerProbe&) = delete;
  // Does not wait for the network. `done` does not run afterwards.
  ~PeerProbe();

 private:
  struct Receiver;
  std::shared_ptr<Receiver> receiver_;
};

}  // namespace berth
