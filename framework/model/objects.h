#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "framework/model/meta.h"
#include "framework/model/node.h"
#include "framework/model/pod.h"
#include "framework/model/policy.h"
#include "framework/model/storage.h"

namespace berth {

struct Namespace : Meta {};

struct Service : Meta {
  LabelSelector selector = LabelSelector::nothing();
};

// The three controllers whose selectors give pods their default spreading.
struct ReplicaSet : Meta {
  LabelSelector selector;
};
struct StatefulSet : Meta {
  LabelSelector selector;
};
struct ReplicationController : Meta {
  LabelSelector selector;
};

struct DisruptionBudget : Meta {
  LabelSelector selector = LabelSelector::nothing();
  std::int32_t disruptions_allowed = 0;
  std::vector<std::string> disrupted_pods;
};

template <class T>
using Ptr = std::shared_ptr<const T>;

// Any object that scheduling reads. The alternatives are in the order of Kind.
using Object = std::variant<PodPtr, NodePtr, Ptr<Namespace>, Ptr<Service>, Ptr<ReplicaSet>, Ptr<StatefulSet>,
                            Ptr<ReplicationController>, Ptr<DisruptionBudget>, Ptr<PersistentVolume>,
                            Ptr<PersistentVolumeClaim>, Ptr<StorageClass>, Ptr<CsiNode>, Ptr<CsiDriver>,
                            Ptr<CsiStorageCapacity>, Ptr<VolumeAttachment>, Ptr<ResourcePolicy>>;

enum class Kind : std::uint8_t {
  kPod,
  kNode,
  kNamespace,
  kService,
  kReplicaSet,
  kStatefulSet,
  kReplicationController,
  kDisruptionBudget,
  kPersistentVolume,
  kPersistentVolumeClaim,
  kStorageClass,
  kCsiNode,
  kCsiDriver,
  kCsiStorageCapacity,
  kVolumeAttachment,
  kResourcePolicy,
};

inline constexpr std::size_t kKindCount = std::variant_size_v<Object>;

inline Kind kind_of(const Object& object) { return static_cast<Kind>(object.index()); }

// An object appeared, changed or went. A deletion carries the last version seen. When a name is reused, the old
// object's deletion comes first.
struct Change {
  Object object;
  bool deleted = false;
};

}  // namespace berth
