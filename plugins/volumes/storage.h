#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/meta.h"
#include "framework/model/pod_volume.h"

// The storage kinds, with the fields that scheduling reads. storage_kinds.cc registers and decodes them.
namespace berth {

inline constexpr std::string_view kSelectedNodeAnnotation = "volume.kubernetes.io/selected-node";
inline constexpr std::string_view kBindCompletedAnnotation = "pv.kubernetes.io/bind-completed";
inline constexpr std::string_view kMigratedPluginsAnnotation = "storage.alpha.kubernetes.io/migrated-plugins";

enum AccessMode : std::uint8_t { kReadWriteOnce = 1, kReadOnlyMany = 2, kReadWriteMany = 4, kReadWriteOncePod = 8 };

struct ClaimRef {
  std::string ns;
  std::string name;
  std::string uid;

  bool operator==(const ClaimRef&) const = default;
};

struct PersistentVolume : Meta {
  std::int64_t capacity_bytes = 0;
  std::uint8_t access_modes = 0;
  bool block_mode = false;
  std::string storage_class;  // The beta annotation wins over the field, here and in claims.
  std::string attributes_class;
  std::string phase;
  std::optional<ClaimRef> claim;
  std::optional<NodeSelector> node_affinity;
  DiskSource disk;
  bool is_local = false;  // Its source is `local` or `hostPath`.
};

struct PersistentVolumeClaim : Meta {
  std::int64_t request_bytes = 0;
  std::uint8_t access_modes = 0;
  bool block_mode = false;
  std::string storage_class;
  std::string attributes_class;
  std::string phase;
  std::string volume_name;
  LabelSelector selector;  // Empty when the claim has none.
  std::string controller_uid;
};

struct StorageClass : Meta {
  std::string provisioner;
  bool waits_for_first_consumer = false;
  std::vector<LabelSelector> allowed_topologies;  // Any one must match; none allows every node.
};

struct CsiNode : Meta {
  struct Driver {
    std::string name;
    std::optional<std::int32_t> volume_limit;
  };
  std::vector<Driver> drivers;
};

struct CsiDriver : Meta {
  bool reports_capacity = false;
  bool must_be_installed = false;  // preventPodSchedulingIfMissing.
};

struct CsiStorageCapacity : Meta {
  std::string storage_class;
  LabelSelector node_topology = LabelSelector::nothing();
  std::optional<std::int64_t> capacity_bytes;
  std::optional<std::int64_t> maximum_volume_bytes;
};

struct VolumeAttachment : Meta {
  std::string attacher;
  std::string node_name;
  std::string volume_name;
};

}  // namespace berth
