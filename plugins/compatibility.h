#pragma once

// Keeps plugins that were written against the first release's headers building. The installed CMake package includes
// this ahead of each of their files. Berth itself does not use it, and new code should not.

#include <array>
#include <cstdint>
#include <typeindex>
#include <variant>

#include "framework/plugin/registry.h"
#include "plugins/volumes/storage_writes.h"

// A build may leave ResourcePolicy's folder out.
#if __has_include("plugins/resource_policy/policy.h")
#include "plugins/resource_policy/policy.h"
#define BERTH_POLICY_KIND(X) X(ResourcePolicy)
#else
#define BERTH_POLICY_KIND(X)
#endif

// The kinds that Object once listed, after Pod and Node, each with its enumerator.
// clang-format off
#define BERTH_FIRST_KINDS(X)                                                                                 \
  X(Namespace) X(Service) X(ReplicaSet) X(StatefulSet) X(ReplicationController) X(DisruptionBudget)          \
  X(PersistentVolume) X(PersistentVolumeClaim) X(StorageClass) X(CsiNode) X(CsiDriver) X(CsiStorageCapacity) \
  X(VolumeAttachment) BERTH_POLICY_KIND(X)
// clang-format on

namespace berth {

inline constexpr EventType kPolicyChanged = kObjectChanged;

#define BERTH_ENUMERATOR(T) k##T,
enum class Kind : std::uint8_t { kPod, kNode, BERTH_FIRST_KINDS(BERTH_ENUMERATOR) kOther };
#undef BERTH_ENUMERATOR

inline constexpr auto kKindCount = static_cast<std::size_t>(Kind::kOther);

inline Kind kind_of(const Object& object) {
#define BERTH_TYPE(T) typeid(T),
  static const std::array<std::type_index, kKindCount> types = {typeid(Pod), typeid(Node),
                                                                BERTH_FIRST_KINDS(BERTH_TYPE)};
#undef BERTH_TYPE
  return static_cast<Kind>(std::ranges::find(types, type_of(object)) - types.begin());
}

}  // namespace berth

// Lets the variant's accessors reach those kinds inside an AnyObject.
#define BERTH_ACCESSORS(T)                                                                                \
  template <>                                                                                             \
  inline const berth::Ptr<berth::T>* get_if<berth::Ptr<berth::T>>(const berth::Object* object) noexcept { \
    return berth::find_ptr<berth::T>(object);                                                             \
  }                                                                                                       \
  template <>                                                                                             \
  inline bool holds_alternative<berth::Ptr<berth::T>>(const berth::Object& object) noexcept {             \
    return berth::find_ptr<berth::T>(&object) != nullptr;                                                 \
  }                                                                                                       \
  template <>                                                                                             \
  inline const berth::Ptr<berth::T>& get<berth::Ptr<berth::T>>(const berth::Object& object) {             \
    const berth::Ptr<berth::T>* held = berth::find_ptr<berth::T>(&object);                                \
    return held != nullptr ? *held : throw bad_variant_access();                                          \
  }
namespace std {
BERTH_FIRST_KINDS(BERTH_ACCESSORS)
}  // namespace std
#undef BERTH_ACCESSORS
#undef BERTH_FIRST_KINDS
#undef BERTH_POLICY_KIND
