#pragma once

#include <string>
#include <string_view>

#include "plugins/volumes/reach.h"
#include "plugins/volumes/storage.h"

// Kinds of disk that were built into Kubernetes ("in-tree"), and are now served by CSI drivers.
namespace berth {

struct Migration {
  DiskSource::Type type;
  std::string_view in_tree_plugin;  // Also the provisioner's name in a StorageClass.
  std::string_view driver;
};

// Null for a kind of disk that has no successor.
const Migration* migration_of(DiskSource::Type type);
// The CSI driver that provisions a class's volumes.
std::string driver_of(const StorageClass& storage_class);
// Whether the node's kubelet says that it uses the driver in place of the in-tree plugin. `node` may be null.
bool has_migrated(const CsiNode* node, const Migration& migration);
// Where the volume can be used among nodes that have migrated. Those may have only the driver's own zone label.
Reach migrated_reach_of(const PersistentVolume& volume);

}  // namespace berth
