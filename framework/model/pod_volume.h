#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace berth {

// Where a volume's data lives, inline in a pod or in a PersistentVolume.
struct DiskSource {
  enum class Type : std::uint8_t {
    kOther,
    kCsi,
    kGcePd,
    kAwsEbs,
    kAzureDisk,
    kAzureFile,
    kCinder,
    kVsphere,
    kPortworx,
    kIscsi,
    kRbd
  };

  Type type = Type::kOther;
  std::string id;      // volumeHandle, pdName, volumeID, diskURI, shareName, volumePath, iqn or the RBD image.
  std::string driver;  // CSI only.
  std::string pool;    // RBD only, as are the monitors.
  std::vector<std::string> monitors;
  bool read_only = false;

  bool operator==(const DiskSource&) const = default;
};

// A volume in a pod's spec, of a kind that bears on scheduling.
struct PodVolume {
  enum class Type : std::uint8_t { kClaim, kEphemeral, kInline };

  Type type = Type::kClaim;
  std::string name;  // kClaim: the claim's name. Otherwise the volume's; an ephemeral claim is called POD-NAME.
  DiskSource disk;   // kInline only.

  bool operator==(const PodVolume&) const = default;
};

}  // namespace berth
