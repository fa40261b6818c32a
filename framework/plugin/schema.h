#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <typeindex>
#include <utility>
#include <vector>

#include "framework/config/release.h"
#include "framework/model/objects.h"
#include "framework/plugin/cluster_event.h"
#include "framework/support/input_error.h"

namespace berth {

class Cluster;
class Field;

// How the API server serves a kind, and what its changes mean to the queue.
struct KindSpec {
  std::string api_version;  // "example.com/v1"
  std::string name;         // "Rack"
  std::string resource;     // "racks"
  bool namespaced = false;
  // The server may lack the kind, as it does until a CRD is installed. There are then no such objects.
  bool optional = false;
  // Whether a live object that cannot be decoded reaches the view, with Meta::unreadable set. If not, it is only
  // logged, and the view keeps the last version that could be read.
  bool keeps_unreadable = true;
  // What a change raises.
  EventMask events = kObjectChanged;
  // The `event` label of the queue's metrics for a pod that such a change wakes. A literal.
  std::string_view event_name = "ObjectChange";
  // If this account has never been allowed to list the kind, scheduling goes on as if there were no such objects.
  // Otherwise nothing is scheduled until it may. Set it only where missing objects cannot make a placement unsafe.
  // A custom resource with this set is also done without while its lists keep failing.
  bool may_be_forbidden = false;
  // If set, the first list may come from the API server's cache, which is quicker and may lag. A new leader then asks
  // this about each pod that has been bound or may still be: does the view show what counts against the pod's node? If
  // not, it lists the kind consistently before it schedules.
  bool (*cached_list_suffices)(const Cluster& cluster, const Pod& pod) = nullptr;
};

// A kind that Berth can read.
struct KindInfo : KindSpec {
  std::type_index type = typeid(void);
  // Null for Pod and Node. Throws InputError, unless `lenient`: the object then has what was decoded before the
  // fault, and Meta::unreadable says what the fault was. Called on any thread.
  std::function<AnyObject(const Field& object, Meta meta, bool lenient)> decode;
  // May be null. True if the two versions differ in nothing that is read, so that the second need not be delivered.
  std::function<bool(const AnyObject& before, const AnyObject& after)> is_alike;

  template <class T>
  [[nodiscard]] bool is() const {
    return type == typeid(T);
  }
  // Empty for the core group.
  [[nodiscard]] std::string api_group() const;
};

// Fills in everything but the metadata, which is there already. Throws InputError, usually through Field::reject.
template <class T>
using DecodeKind = std::function<void(const Field& object, T& decoded)>;
template <class T>
using CompareKind = std::function<bool(const T& before, const T& after)>;

template <std::derived_from<Meta> T>
KindInfo make_kind(KindSpec spec, DecodeKind<T> decode, CompareKind<T> is_alike = nullptr) {
  KindInfo kind{std::move(spec), typeid(T)};
  kind.decode = [decode = std::move(decode)](const Field& object, Meta meta, bool lenient) -> AnyObject {
    auto decoded = std::make_shared<T>();
    static_cast<Meta&>(*decoded) = std::move(meta);
    try {
      decode(object, *decoded);
    } catch (const InputError& error) {
      if (!lenient) throw;
      decoded->unreadable = error.what();
    }
    return decoded;
  };
  if (!is_alike) return kind;
  kind.is_alike = [is_alike = std::move(is_alike)](const AnyObject& before, const AnyObject& after) {
    return before.meta().unreadable == after.meta().unreadable && is_alike(**before.as<T>(), **after.as<T>());
  };
  return kind;
}

// Where a pod's extra field is kept.
enum class FieldScope : std::uint8_t {
  kShape,  // In PodShape::fields: for a value that replicas have in common. Pods that differ in it share no work.
  kPod,    // In Pod::fields: a filter that depends on it must read Reads::kAnything or set is_pod_specific.
};

// A field of pods or nodes that the core does not decode, such as "spec.runtimeClassName". All that follows
// "metadata.annotations." or "metadata.labels." is one key, dots included.
struct ExtraField {
  std::string path;
  FieldScope scope = FieldScope::kShape;

  bool operator==(const ExtraField&) const = default;
};

// One rule of an RBAC role.
struct Right {
  std::string api_group;  // Empty for the core group.
  std::string resource;   // With any subresource: "pods/status".
  std::vector<std::string> verbs;
  std::vector<std::string> resource_names;  // Empty for all.
  // If not empty, the right is needed only in the namespace that this flag names, and only if the flag is given.
  std::string namespace_flag;
};

// What one configuration reads from a cluster and may write to it: the core's part, and that of the enabled plugins.
// Immutable once built, so threads may share it.
struct Schema {
  // The core's part alone.
  static Schema core();

  // Each is null if there is no such kind.
  [[nodiscard]] const KindInfo* find(std::type_index type) const;
  [[nodiscard]] const KindInfo* find(std::string_view api_version, std::string_view name) const;
  template <class T>
  [[nodiscard]] const KindInfo* find() const {
    return find(typeid(T));
  }

  std::vector<KindInfo> kinds;  // Pod and Node come first.
  std::vector<ExtraField> pod_fields;
  std::vector<ExtraField> node_fields;
  std::vector<Right> rights;  // Beyond listing and watching the kinds.
  bool keeps_json = false;    // Whether to fill Pod::json and Node::json, which extenders need.
  KubernetesRelease release;  // Whose rules decide how much a pod requests while it is resized.
};

}  // namespace berth
