#include "framework/json/storage_decoder.h"
#include "plugins/entries.h"

namespace berth {
namespace {

template <class T>
void add_storage_kind(Registry& registry, std::string api_version, std::string name, std::string resource,
                      bool namespaced = false) {
  registry.add_kind<T>({"VolumeBinding", "VolumeRestrictions", "VolumeZone", "NodeVolumeLimits"},
                       {.api_version = std::move(api_version),
                        .name = std::move(name),
                        .resource = std::move(resource),
                        .namespaced = namespaced,
                        .events = kStorageChanged,
                        .event_name = "StorageChange",
                        // Before v1.32, kube-scheduler's role cannot list these, and limits count only pods' volumes.
                        .may_be_forbidden = std::is_same_v<T, VolumeAttachment>},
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
