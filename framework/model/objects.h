#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <typeindex>
#include <utility>
#include <variant>
#include <vector>

#include "framework/model/meta.h"
#include "framework/model/node.h"
#include "framework/model/pod.h"

namespace berth {

struct Namespace : Meta {};

struct Service : Meta {
  LabelSelector selector = LabelSelector::nothing();
};

// The three controllers whose selectors give pods their default spreading. With `names_node`, the template has a
// nodeName, so no scheduler places their pods.
struct ReplicaSet : Meta {
  LabelSelector selector;
  std::int32_t replicas = 0;
  bool names_node = false;
};
struct StatefulSet : Meta {
  LabelSelector selector;
  std::int32_t replicas = 0;
  bool names_node = false;
  std::string update_revision;  // The revision that its new pods get. May be empty.
};
struct ReplicationController : Meta {
  LabelSelector selector;
  std::int32_t replicas = 0;
  bool names_node = false;
};

// On a ReplicaSet: the replicas of its Deployment, which a rollout divides between several sets.
inline constexpr std::string_view kDesiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas";
// On a ReplicaSet: a number that is highest for the set that its Deployment rolls out to.
inline constexpr std::string_view kRevisionAnnotation = "deployment.kubernetes.io/revision";

struct DisruptionBudget : Meta {
  LabelSelector selector = LabelSelector::nothing();
  std::int32_t disruptions_allowed = 0;
  std::vector<std::string> disrupted_pods;
};

template <class T>
using Ptr = std::shared_ptr<const T>;

// Shares an object of any kind but Pod and Node. Its C++ type identifies its kind.
class AnyObject {
 public:
  template <std::derived_from<Meta> T>
  AnyObject(std::shared_ptr<T> object)  // NOLINT(google-explicit-constructor)
      : boxed_(std::make_shared<const Boxed<std::remove_const_t<T>>>(std::move(object))) {}

  [[nodiscard]] std::type_index type() const { return boxed_->type; }
  [[nodiscard]] const Meta& meta() const { return *boxed_->meta; }
  // Null if the object is of another kind.
  template <class T>
  [[nodiscard]] const Ptr<T>* as() const {
    return boxed_->type == typeid(T) ? &static_cast<const Boxed<T>&>(*boxed_).object : nullptr;
  }
  // True for two references to one version of one object.
  bool operator==(const AnyObject& other) const { return boxed_->meta == other.boxed_->meta; }

 private:
  struct Header {
    std::type_index type;
    const Meta* meta;
  };
  template <class T>
  struct Boxed : Header {
    explicit Boxed(Ptr<T> object) : Header{typeid(T), object.get()}, object(std::move(object)) {}
    Ptr<T> object;
  };

  std::shared_ptr<const Header> boxed_;
};

// Any object that scheduling reads. It is immutable, so threads may share it.
using Object = std::variant<PodPtr, NodePtr, AnyObject>;

// The object's own pointer, or null if `object` is null or of another kind.
template <class T>
const Ptr<T>* find_ptr(const Object* object) {
  if constexpr (std::derived_from<T, Meta>) {
    const AnyObject* any = std::get_if<AnyObject>(object);
    return any != nullptr ? any->as<T>() : nullptr;
  } else {
    return std::get_if<Ptr<T>>(object);
  }
}

// Null if `object` is null or of another kind.
template <class T>
const T* object_as(const Object* object) {
  const Ptr<T>* found = find_ptr<T>(object);
  return found != nullptr ? found->get() : nullptr;
}

// Null if `object` is of another kind.
template <class T>
Ptr<T> object_ptr(const Object& object) {
  const Ptr<T>* found = find_ptr<T>(&object);
  return found != nullptr ? *found : nullptr;
}

inline std::type_index type_of(const Object& object) {
  if (const auto* any = std::get_if<AnyObject>(&object)) return any->type();
  return std::holds_alternative<PodPtr>(object) ? typeid(Pod) : typeid(Node);
}

// An object appeared, changed or went. A deletion carries the last version seen. When a name is reused, the old
// object's deletion comes first.
struct Change {
  Object object;
  bool deleted = false;
};

}  // namespace berth
