#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/objects.h"
#include "plugins/volumes/volume_supply.h"
#include "tests/support/generator.h"

namespace berth {

// Builders for storage objects. Claims are in namespace "default", and classes wait for their first consumer.
inline constexpr const char* kTestDriver = "disk.example.com";
inline constexpr const char* kNoProvisioner = "kubernetes.io/no-provisioner";

Ptr<StorageClass> make_class(const std::string& name, const std::string& provisioner = kTestDriver);
// A free CSI volume for the nodes that have this label.
Ptr<PersistentVolume> make_volume(const std::string& name, const std::string& storage_class, std::int64_t bytes,
                                  std::string_view key, const std::string& value);
// Bound if `volume` is not empty.
Ptr<PersistentVolumeClaim> make_claim(const std::string& name, const std::string& storage_class, std::int64_t bytes,
                                      const std::string& volume = "");
Ptr<CsiNode> make_csi_node(const std::string& name, std::optional<std::int32_t> limit);
Ptr<CsiStorageCapacity> make_capacity(const std::string& name, const std::string& storage_class, std::int64_t bytes,
                                      std::string_view key, const std::string& value);
PodShape with_claims(PodShape shape, const std::vector<std::string>& claims);
// The volume and the claim as the volume controller, or a provisioner, leaves them when it keeps the promise.
std::vector<Object> keep_promise(const VolumePromise& promise);

// Seeded random storage for the nodes n0, n1 and so on of a Generator.
class StorageGenerator {
 public:
  StorageGenerator(Generator& random, int nodes) : random_(random), nodes_(nodes) {}

  // Classes, CSINodes, capacity and free volumes.
  std::vector<Object> supply();
  // A new version of one of those, or an attachment.
  Object change();
  // Gives the pod volumes, and returns the objects that they refer to.
  std::vector<Object> add_volumes(const std::string& pod_name, const std::string& pod_uid, PodShape& shape);

 private:
  std::string node_name() { return "n" + std::to_string(random_.below(nodes_)); }
  Ptr<StorageClass> storage_class(const std::string& name);
  Ptr<CsiDriver> driver();
  Ptr<CsiNode> csi_node(const std::string& name);
  Ptr<CsiStorageCapacity> capacity();
  Ptr<PersistentVolume> volume(const std::string& name);
  Ptr<PersistentVolumeClaim> claim(const std::string& name, std::vector<Object>& objects);

  Generator& random_;
  int nodes_;
  std::vector<std::string> claims_;
};

}  // namespace berth
