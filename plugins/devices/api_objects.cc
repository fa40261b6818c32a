#include "plugins/devices/api_objects.h"

#include <string>
#include <utility>

#include "plugins/devices/decoders.h"
#include "plugins/devices/pod_claims.h"

namespace berth::devices {
namespace {

template <class T>
void add_device_kind(Registry& registry, KindSpec spec, DecodeKind<T> decode) {
  if (spec.api_version.empty()) spec.api_version = kApiVersion;
  spec.optional = true;
  spec.may_be_forbidden = true;
  registry.add_kind<T>({std::string(kPluginName)}, std::move(spec), std::move(decode));
}

}  // namespace

void add_api_objects(Registry& registry) {
  const std::string name(kPluginName);
  add_device_kind<DeviceClass>(
      registry, {.name = "DeviceClass", .resource = "deviceclasses", .event_name = "DeviceClassChange"}, decode_class);
  add_device_kind<ResourceSlice>(
      registry, {.name = "ResourceSlice", .resource = "resourceslices", .event_name = "ResourceSliceChange"},
      decode_slice);
  add_device_kind<DeviceTaintRule>(registry, {.name = "DeviceTaintRule", .resource = "devicetaintrules"},
                                   decode_taint_rule);
  add_device_kind<BetaTaintRule>(registry, {"resource.k8s.io/v1beta2", "DeviceTaintRule", "devicetaintrules"},
                                 decode_taint_rule);
  add_device_kind<AlphaTaintRule>(registry, {"resource.k8s.io/v1alpha3", "DeviceTaintRule", "devicetaintrules"},
                                  decode_taint_rule);
  add_device_kind<ResourceClaim>(
      registry,
      {.name = "ResourceClaim", .resource = "resourceclaims", .namespaced = true, .event_name = "ResourceClaimChange"},
      decode_claim);
  add_device_kind<ResourceClaimTemplate>(
      registry, {.name = "ResourceClaimTemplate", .resource = "resourceclaimtemplates", .namespaced = true},
      decode_template);
  // Pods that differ only in their claims then share a shape, and so the work of the other plugins.
  registry.read_pod_field(name, std::string(kClaimsField), FieldScope::kPod);
  registry.read_pod_field(name, std::string(kClaimStatusesField), FieldScope::kPod);
  registry.read_pod_field(name, std::string(kExtendedStatusField), FieldScope::kPod);
  registry.add_rights(name, {"resource.k8s.io", "resourceclaims", {"get", "create", "update", "patch", "delete"}});
  registry.add_rights(name, {"resource.k8s.io", "resourceclaims/status", {"get", "update", "patch"}});
  registry.add_rights(name, {"resource.k8s.io", "resourceclaims/binding", {"update", "patch"}});
  registry.add_rights(name, {"", "pods/finalizers", {"update"}});
}

}  // namespace berth::devices
