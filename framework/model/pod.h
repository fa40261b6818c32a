#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/labels.h"
#include "framework/model/node.h"
#include "framework/model/pod_volume.h"
#include "framework/model/resources.h"
#include "framework/model/time.h"

namespace berth {

inline constexpr std::string_view kDefaultSchedulerName = "default-scheduler";
inline constexpr std::int32_t kClusterCriticalPriority = 2'000'000'000;
inline constexpr std::int32_t kNodeCriticalPriority = 2'000'001'000;

struct Toleration {
  enum class Comparison : std::uint8_t { kNone, kGreater, kLess };

  std::string key;  // Empty: any key.
  std::string value;
  bool any_value = false;  // Operator Exists.
  TaintEffect effect = TaintEffect::kAny;
  Comparison comparison = Comparison::kNone;  // Operators Gt and Lt: how the taint's value must compare with `value`.

  [[nodiscard]] bool tolerates(const Taint& taint) const {
    return (effect == TaintEffect::kAny || effect == taint.effect) && (key.empty() || key == taint.key) &&
           (any_value || (comparison == Comparison::kNone ? value == taint.value : accepts_number(taint.value)));
  }
  [[nodiscard]] bool accepts_number(const std::string& taint_value) const;
  bool operator==(const Toleration&) const = default;
};

struct PreferredNodeTerm {
  std::int32_t weight = 0;
  NodeSelectorTerm term;

  bool operator==(const PreferredNodeTerm&) const = default;
};

struct NodeAffinity {
  std::optional<NodeSelector> required;
  std::vector<PreferredNodeTerm> preferred;

  bool operator==(const NodeAffinity&) const = default;
};

// matchLabelKeys are already merged into `selector`. With neither namespaces nor a namespace selector in the
// manifest, `namespaces` has the owner's own.
struct PodAffinityTerm {
  LabelSelector selector;
  std::vector<std::string> namespaces;
  LabelSelector namespace_selector = LabelSelector::nothing();
  std::string topology_key;
  std::int32_t weight = 0;  // Only for preferred affinity.

  bool operator==(const PodAffinityTerm&) const = default;
};

struct PodAffinity {
  std::vector<PodAffinityTerm> required;
  std::vector<PodAffinityTerm> preferred;

  [[nodiscard]] bool empty() const { return required.empty() && preferred.empty(); }
  bool operator==(const PodAffinity&) const = default;
};

struct SpreadConstraint {
  std::string topology_key;
  LabelSelector selector;  // With matchLabelKeys merged in.
  std::int32_t max_skew = 1;
  std::int32_t min_domains = 1;
  bool hard = true;  // DoNotSchedule.
  bool honor_node_affinity = true;
  bool honor_taints = false;

  bool operator==(const SpreadConstraint&) const = default;
};

struct HostPort {
  std::string ip = "0.0.0.0";
  std::string protocol = "TCP";
  std::int32_t port = 0;

  bool operator==(const HostPort&) const = default;
};

// The owner reference marked `controller`; `kind` is empty without one.
struct ControllerRef {
  std::string api_version;
  std::string kind;
  std::string name;
  std::string uid;

  bool operator==(const ControllerRef&) const = default;
};

// One container's request for a resource that is named DOMAIN/NAME.
struct ExtendedRequest {
  std::string container;
  std::string resource;
  std::int64_t amount = 0;
  std::int32_t container_index = 0;  // Init containers come first.
  std::int32_t request_index = 0;    // Among all of the container's requests, in order of name.
  bool ends_early = false;           // Of an init container that is not a sidecar.

  bool operator==(const ExtendedRequest&) const = default;
};

// Everything that decides where a pod may go. Replicas share one instance, and so share the work that is done for it.
struct PodShape {
  std::string ns;
  Labels labels;
  ControllerRef controller;
  std::string scheduler_name{kDefaultSchedulerName};
  std::int32_t priority = 0;
  bool never_preempts = false;
  bool has_resource_claims = false;
  Demand demand;
  std::vector<std::string> extended_resources;     // Named by any container's requests or limits; for extenders.
  std::vector<ExtendedRequest> extended_requests;  // Those above zero.
  std::vector<std::string> images;                 // One for each container and init container.
  std::int32_t container_count = 1;                // Init containers included.
  std::vector<HostPort> host_ports;
  std::vector<Toleration> tolerations;
  Labels node_selector;
  NodeAffinity node_affinity;
  PodAffinity affinity;
  PodAffinity anti_affinity;
  std::vector<SpreadConstraint> spread;
  std::vector<PodVolume> volumes;  // Only claims and disks: the kinds that bear on scheduling.

  std::string unreadable;  // If not empty, why the pod could not be decoded. It is then never scheduled.
  Labels fields;           // JSON text by path, for the fields that plugins asked for with Registry::read_pod_field.
  std::vector<std::string> volume_images;      // One for each image volume.
  std::vector<std::string> required_features;  // What the node must list in status.declaredFeatures.
  std::vector<std::string> local_volumes;      // The names of its hostPath volumes, and of emptyDir ones on disk.

  bool operator==(const PodShape&) const = default;
};

using ShapePtr = std::shared_ptr<const PodShape>;

// A PodScheduled condition whose status is False.
struct PendingCondition {
  std::string reason;
  std::string message;
  std::int64_t observed_generation = 0;

  Time since{};  // The stored lastTransitionTime. Comparisons ignore it.

  bool operator==(const PendingCondition& other) const {
    return reason == other.reason && message == other.message && observed_generation == other.observed_generation;
  }
};

// One version of a pod. Immutable once shared.
struct Pod {
  ShapePtr shape;
  std::string name;
  std::string uid;  // Never empty: pods from files get one.
  std::string resource_version;
  std::int64_t generation = 0;
  Time created{};
  Time started = kNever;
  std::string node_name;
  std::string nominated_node;
  Labels annotations;
  std::vector<std::string> scheduling_gates;
  std::shared_ptr<const PendingCondition> pending;
  bool terminating = false;
  bool finished = false;   // Succeeded or Failed.
  bool preempted = false;  // DisruptionTarget is true, with reason PreemptionByScheduler.
  std::string json;        // The whole object, kept only when an extender needs it.
  Labels fields;           // As PodShape::fields, for those with FieldScope::kPod.
  bool ready = false;      // The Ready condition is true.

  [[nodiscard]] const std::string& ns() const { return shape->ns; }
  [[nodiscard]] const Labels& labels() const { return shape->labels; }
  [[nodiscard]] std::int32_t priority() const { return shape->priority; }
  [[nodiscard]] const Resources& requests() const { return shape->demand.requests; }
  [[nodiscard]] std::string key() const { return shape->ns + '/' + name; }
};

using PodPtr = std::shared_ptr<const Pod>;

// A DaemonSet's pod or a static one. It comes and goes with its node, and is never moved.
inline bool belongs_to_its_node(const PodShape& shape) {
  return shape.controller.kind == "DaemonSet" || shape.controller.kind == "Node";
}
inline bool belongs_to_its_node(const Pod& pod) { return belongs_to_its_node(*pod.shape); }

inline bool has_same_shape(const Pod& a, const Pod& b) { return a.shape == b.shape || *a.shape == *b.shape; }

}  // namespace berth
