#include "simulation/input/skipped_kinds.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <array>

namespace berth::simulation {
namespace {

// Each is served in one version. A cluster may serve other kinds, such as those of devices, in several.
constexpr auto kKindsOfOneVersion = std::to_array<std::string_view>({"CSIDriver",
                                                                     "CSINode",
                                                                     "CSIStorageCapacity",
                                                                     "ClusterResourcePolicy",
                                                                     "DaemonSet",
                                                                     "Deployment",
                                                                     "Job",
                                                                     "Namespace",
                                                                     "Node",
                                                                     "PersistentVolume",
                                                                     "PersistentVolumeClaim",
                                                                     "Pod",
                                                                     "PodDisruptionBudget",
                                                                     "PriorityClass",
                                                                     "ReplicaSet",
                                                                     "ReplicationController",
                                                                     "ResourcePolicy",
                                                                     "Service",
                                                                     "StatefulSet",
                                                                     "StorageClass",
                                                                     "VolumeAttachment"});

std::string_view api_group_of(std::string_view api_version) { return api_version.substr(0, api_version.find('/')); }

bool is_kubernetes_group(std::string_view group) {
  return group.find('.') == std::string_view::npos || group.ends_with("k8s.io");
}

bool is_spelled_like(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase({a.data(), a.size()}, {b.data(), b.size()});
}

}  // namespace

bool holds_containers(simdjson::dom::element value) {
  if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
    for (const auto [key, member] : members) {
      if ((key == "containers" && member.is_array()) || holds_containers(member)) return true;
    }
  } else if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
    for (const simdjson::dom::element item : items) {
      if (holds_containers(item)) return true;
    }
  }
  return false;
}

bool is_mistyped(const RecordDecoder& decoder, std::string_view api_version, std::string_view kind) {
  if (!std::ranges::all_of(kind, absl::ascii_isalnum) || api_version == "apps/v1") return true;
  // A kind that only a disabled plugin reads is skipped in every version.
  return is_kubernetes_group(api_group_of(api_version)) && is_other_version(decoder, api_version, kind) &&
         std::ranges::any_of(kKindsOfOneVersion, [&](std::string_view known) { return is_spelled_like(known, kind); });
}

bool is_other_version(const RecordDecoder& decoder, std::string_view api_version, std::string_view kind) {
  const std::string_view group = api_group_of(api_version);
  return std::ranges::any_of(decoder.kinds(), [&](const KindSpec& known) {
    return is_spelled_like(known.name, kind) &&
           (is_kubernetes_group(group) || api_group_of(known.api_version) == group);
  });
}

bool is_autoscaler(std::string_view kind) { return kind.ends_with("Autoscaler") || kind == "ScaledObject"; }

bool may_make_pods(const Field& object, bool is_custom, bool is_applied) {
  // Nothing in a custom object need show that its operator makes pods.
  if (is_applied && is_custom) return true;
  simdjson::dom::element spec;
  const bool is_stored = !is_applied && object.raw()["metadata"]["uid"].is_string();
  if (is_stored || object.raw()["spec"].get(spec) != simdjson::SUCCESS) return false;
  return spec["replicas"].is_number() || holds_containers(spec);
}

}  // namespace berth::simulation
