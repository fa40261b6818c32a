#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "framework/ledger/ledger_state.h"

namespace berth {

struct Lease {
  std::string uid;  // Empty: not created yet.
  std::string resource_version;
  std::string holder;
  Duration duration{};
  Time acquired{};
  Time renewed{};
  std::int32_t transitions = 0;
  std::optional<Commitment> committed;  // Absent too if it was made in a Lease with another UID.
  std::string peer_address;             // The holder's.
  std::string json;                     // As stored, so that an update keeps what others have added.
  // Not stored. Set for a Lease that was just won, if the winner then made the marker: no leader has granted before.
  bool made_marker = false;
};

// Each call is answered once, later, within a time-out, on the thread that keeps the Lease.
class LeaseApi {
 public:
  using Reply = std::function<void(absl::StatusOr<Lease>)>;

  virtual ~LeaseApi() = default;
  // kNotFound if there is none.
  virtual void get(Reply reply) = 0;
  // Creates the Lease, or updates it with its UID and resourceVersion as preconditions. After an error it may yet land.
  virtual void put(const Lease& lease, Reply reply) = 0;
  // Creates an object beside the Lease that says that a leader has used it, and so outlasts the Lease's deletion.
  // kAborted if it exists.
  virtual void create_marker(std::function<void(absl::Status)> reply) = 0;
};

}  // namespace berth
