#pragma once

#include <array>
#include <string_view>

#include "framework/model/objects.h"

namespace berth {

struct KindInfo {
  std::string_view name;
  std::string_view api_version;
  std::string_view resource;
  bool namespaced = false;
};

// In the order of Kind.
inline constexpr std::array<KindInfo, kKindCount> kKinds = {{
    {"Pod", "v1", "pods", true},
    {"Node", "v1", "nodes"},
    {"Namespace", "v1", "namespaces"},
    {"Service", "v1", "services", true},
    {"ReplicaSet", "apps/v1", "replicasets", true},
    {"StatefulSet", "apps/v1", "statefulsets", true},
    {"ReplicationController", "v1", "replicationcontrollers", true},
    {"PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", true},
    {"PersistentVolume", "v1", "persistentvolumes"},
    {"PersistentVolumeClaim", "v1", "persistentvolumeclaims", true},
    {"StorageClass", "storage.k8s.io/v1", "storageclasses"},
    {"CSINode", "storage.k8s.io/v1", "csinodes"},
    {"CSIDriver", "storage.k8s.io/v1", "csidrivers"},
    {"CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities", true},
    {"VolumeAttachment", "storage.k8s.io/v1", "volumeattachments"},
    {"ResourcePolicy", kPolicyApiVersion, "resourcepolicies", true},
}};

inline const KindInfo& info_of(Kind kind) { return kKinds[static_cast<std::size_t>(kind)]; }

}  // namespace berth
