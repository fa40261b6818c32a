// Registers and decodes the kinds that the volume plugins read.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "framework/json/disk_source.h"
#include "framework/json/selectors.h"
#include "plugins/entries.h"
#include "plugins/volumes/claims.h"
#include "plugins/volumes/storage.h"

namespace berth {
namespace {

std::optional<std::int64_t> bytes_of(const Field& quantity) {
  return quantity.present() ? std::optional(to_amount(kMemory, quantity.quantity())) : std::nullopt;
}

template <class T>
void decode_common(const Field& spec, T& out) {
  spec["accessModes"].for_each([&](const Field& mode) {
    out.access_modes |= 1U << mode.choice({"ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"}, 0);
  });
  out.block_mode = spec["volumeMode"].choice({"Filesystem", "Block"}, 0) == 1;
  const std::string* beta_class = out.annotations.find("volume.beta.kubernetes.io/storage-class");
  out.storage_class = beta_class != nullptr ? *beta_class : spec["storageClassName"].text();
  out.attributes_class = spec["volumeAttributesClassName"].text();
}

void decode_body(const Field& object, PersistentVolume& volume) {
  const Field spec = object["spec"];
  decode_common(spec, volume);
  volume.capacity_bytes = bytes_of(spec["capacity"]["storage"]).value_or(0);
  volume.phase = object["status"]["phase"].text("Available");
  if (const Field claim = spec["claimRef"]; claim.present())
    volume.claim = {claim["namespace"].text(), claim["name"].text(), claim["uid"].text()};
  volume.node_affinity = decode_node_selector(spec["nodeAffinity"]["required"]);
  volume.disk = decode_disk(spec);
  volume.is_local = spec["local"].present() || spec["hostPath"].present();
}

void decode_body(const Field& object, PersistentVolumeClaim& claim) {
  const Field spec = object["spec"];
  decode_common(spec, claim);
  claim.request_bytes = bytes_of(spec["resources"]["requests"]["storage"]).value_or(0);
  claim.phase = object["status"]["phase"].text();
  claim.volume_name = spec["volumeName"].text();
  if (spec["selector"].present()) claim.selector = decode_label_selector(spec["selector"]);
  claim.controller_uid = decode_controller(object["metadata"]).uid;
}

void decode_body(const Field& object, StorageClass& storage_class) {
  storage_class.provisioner = object["provisioner"].text();
  storage_class.waits_for_first_consumer =
      object["volumeBindingMode"].choice({"Immediate", "WaitForFirstConsumer"}, 0) == 1;
  object["allowedTopologies"].for_each([&](const Field& term) {
    LabelSelector& selector = storage_class.allowed_topologies.emplace_back();
    term["matchLabelExpressions"].for_each([&](const Field& each) {
      selector.requirements.push_back({each["key"].text(), Operator::kIn, each["values"].texts()});
    });
    selector.absent = selector.requirements.empty();
  });
}

void decode_body(const Field& object, CsiNode& node) {
  object["spec"]["drivers"].for_each([&](const Field& driver) {
    CsiNode::Driver& added = node.drivers.emplace_back(CsiNode::Driver{driver["name"].text()});
    if (driver["allocatable"]["count"].present()) added.volume_limit = driver["allocatable"]["count"].int32();
  });
}

void decode_body(const Field& object, CsiDriver& driver) {
  driver.reports_capacity = object["spec"]["storageCapacity"].boolean();
  driver.must_be_installed = object["spec"]["preventPodSchedulingIfMissing"].boolean();
}

void decode_body(const Field& object, CsiStorageCapacity& capacity) {
  capacity.storage_class = object["storageClassName"].text();
  capacity.node_topology = decode_label_selector(object["nodeTopology"]);
  capacity.capacity_bytes = bytes_of(object["capacity"]);
  capacity.maximum_volume_bytes = bytes_of(object["maximumVolumeSize"]);
}

void decode_body(const Field& object, VolumeAttachment& attachment) {
  const Field spec = object["spec"];
  attachment.attacher = spec["attacher"].text();
  attachment.node_name = spec["nodeName"].text();
  attachment.volume_name = spec["source"]["persistentVolumeName"].text();
}

// A pod is granted only after its claims are bound. If the view lacks that, it is older than the grant, and would count
// too few attachments on the pod's node.
bool shows_volumes_of(const Cluster& cluster, const Pod& pod) {
  return std::ranges::all_of(pod.shape->volumes, [&](const PodVolume& volume) {
    if (!is_claim(volume)) return true;
    const auto claim = cluster.get<PersistentVolumeClaim>(pod.ns(), claim_name(pod, volume));
    return claim && cluster.get<PersistentVolume>("", claim->volume_name);
  });
}

// A former leader's work is not recorded in the other kinds, and claims and volumes are written with their versions as
// preconditions. Any other lag does no more harm than a watch's does.
bool always_suffices(const Cluster& /*cluster*/, const Pod& /*pod*/) { return true; }

template <class T>
constexpr bool kNamesVolumes = std::is_same_v<T, PersistentVolumeClaim> || std::is_same_v<T, PersistentVolume>;

template <class T>
void add_storage_kind(Registry& registry, const char* api_version, const char* name, const char* resource,
                      bool namespaced = false) {
  registry.add_kind<T>({"VolumeBinding", "VolumeRestrictions", "VolumeZone", "NodeVolumeLimits"},
                       {.api_version = api_version,
                        .name = name,
                        .resource = resource,
                        .namespaced = namespaced,
                        .events = kStorageChanged,
                        .event_name = "StorageChange",
                        // Before v1.32, kube-scheduler's role cannot list these, and limits count only pods' volumes.
                        .may_be_forbidden = std::is_same_v<T, VolumeAttachment>,
                        .cached_list_suffices = kNamesVolumes<T> ? shows_volumes_of : always_suffices},
                       [](const Field& object, T& decoded) { decode_body(object, decoded); });
}

}  // namespace

void add_storage_kinds(Registry& registry) {
  constexpr const char* kStorage = "storage.k8s.io/v1";
  add_storage_kind<PersistentVolume>(registry, "v1", "PersistentVolume", "persistentvolumes");
  add_storage_kind<PersistentVolumeClaim>(registry, "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true);
  add_storage_kind<StorageClass>(registry, kStorage, "StorageClass", "storageclasses");
  add_storage_kind<CsiNode>(registry, kStorage, "CSINode", "csinodes");
  add_storage_kind<CsiDriver>(registry, kStorage, "CSIDriver", "csidrivers");
  add_storage_kind<CsiStorageCapacity>(registry, kStorage, "CSIStorageCapacity", "csistoragecapacities", true);
  add_storage_kind<VolumeAttachment>(registry, kStorage, "VolumeAttachment", "volumeattachments");
  registry.add_rights("VolumeBinding", {"", "persistentvolumes", {"patch"}});
  registry.add_rights("VolumeBinding", {"", "persistentvolumeclaims", {"patch"}});
}

}  // namespace berth
