#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "framework/plugin/handle.h"
#include "framework/plugin/plugin.h"
#include "plugins/devices/model.h"

namespace berth::devices {

// Writes pods' status.extendedResourceClaimStatus, without which the kubelet gives their containers no devices.
// All profiles share it, on the scheduler's thread.
class ExtendedStatusWriter final : public ClusterIndex {
 public:
  explicit ExtendedStatusWriter(Cluster& /*cluster*/) {}

  // Calls `done` once the view shows the status, so that the Binding names the version that has it, or with an error.
  void write(Handle& handle, const std::string& pod_uid, std::string claim_name,
             std::vector<ClaimSpec::Mapping> mappings, Done done);
  void cancel(const std::string& pod_uid) { waits_.erase(pod_uid); }
  void pod_changed(Handle& handle, const std::string& pod_uid);

 private:
  struct Wait {
    std::uint64_t serial = 0;
    std::string claim_name;
    std::vector<ClaimSpec::Mapping> mappings;
    Done done;
    std::string written_version;
  };

  void finish(const std::string& pod_uid, std::uint64_t serial, Status status);

  absl::flat_hash_map<std::string, Wait> waits_;  // By the pod's UID.
  std::uint64_t serials_ = 0;
};

}  // namespace berth::devices
