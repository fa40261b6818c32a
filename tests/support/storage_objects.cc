#include "tests/support/storage_objects.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "tests/support/objects.h"

namespace berth {
namespace {

constexpr const char* kMeteredDriver = "metered.example.com";

NodeSelector nodes_with(std::string_view key, std::vector<std::string> values) {
  return {{{{{std::string(key), Operator::kIn, std::move(values)}}}}};
}

}  // namespace

Ptr<StorageClass> make_class(const std::string& name, const std::string& provisioner) {
  return std::make_shared<const StorageClass>(StorageClass{{.name = name}, provisioner, true});
}

Ptr<PersistentVolume> make_volume(const std::string& name, const std::string& storage_class, std::int64_t bytes,
                                  std::string_view key, const std::string& value) {
  PersistentVolume volume{{.name = name, .uid = name}, bytes, kReadWriteOnce, false, storage_class};
  volume.phase = "Available";
  volume.node_affinity = nodes_with(key, {value});
  volume.disk = {DiskSource::Type::kCsi, name, kTestDriver};
  return std::make_shared<const PersistentVolume>(std::move(volume));
}

Ptr<PersistentVolumeClaim> make_claim(const std::string& name, const std::string& storage_class, std::int64_t bytes,
                                      const std::string& volume) {
  PersistentVolumeClaim claim{{"default", name, name}, bytes, kReadWriteOnce, false, storage_class};
  claim.volume_name = volume;
  if (!volume.empty()) claim.annotations.set(kBindCompletedAnnotation, "yes");
  return std::make_shared<const PersistentVolumeClaim>(std::move(claim));
}

Ptr<CsiNode> make_csi_node(const std::string& name, std::optional<std::int32_t> limit) {
  return std::make_shared<const CsiNode>(CsiNode{{.name = name}, {{kTestDriver, limit}}});
}

Ptr<CsiStorageCapacity> make_capacity(const std::string& name, const std::string& storage_class, std::int64_t bytes,
                                      std::string_view key, const std::string& value) {
  return std::make_shared<const CsiStorageCapacity>(CsiStorageCapacity{
      {"default", name}, storage_class, LabelSelector::equal_to({{std::string(key), value}}), bytes});
}

PodShape with_claims(PodShape shape, const std::vector<std::string>& claims) {
  for (const std::string& claim : claims) shape.volumes.push_back({PodVolume::Type::kClaim, claim});
  return shape;
}

std::vector<Object> keep_promise(const VolumePromise& promise) {
  const PersistentVolumeClaim& claim = *promise.claim;
  const auto free = promise.volume ? promise.volume
                                   : make_volume("for-" + claim.name, claim.storage_class, claim.request_bytes,
                                                 kHostnameLabel, promise.node);
  return {edited(free,
                 [&](PersistentVolume& volume) {
                   volume.claim = {claim.ns, claim.name, claim.uid};
                 }),
          edited(promise.claim, [&](PersistentVolumeClaim& bound) {
            bound.volume_name = free->name;
            bound.annotations.set(kBindCompletedAnnotation, "yes");
          })};
}

Ptr<StorageClass> StorageGenerator::storage_class(const std::string& name) {
  const char* provisioner = name == "static" ? kNoProvisioner : name == "metered" ? kMeteredDriver : kTestDriver;
  return edited(make_class(name, random_.chance(90) ? provisioner : kTestDriver), [&](StorageClass& made) {
    if (random_.chance(40)) made.allowed_topologies = {{{{std::string(kZoneLabel), Operator::kIn, {"a", "b"}}}}};
  });
}

Ptr<CsiDriver> StorageGenerator::driver() {
  return std::make_shared<const CsiDriver>(CsiDriver{{.name = kMeteredDriver}, random_.chance(90), random_.chance(30)});
}

Ptr<CsiNode> StorageGenerator::csi_node(const std::string& name) {
  return edited(make_csi_node(name, random_.pick({0, 1, 2, 3, 25})), [&](CsiNode& made) {
    if (random_.chance(70)) made.drivers.push_back({kMeteredDriver});
    if (random_.chance(50)) made.drivers.push_back({"ebs.csi.aws.com", 1});
    if (random_.chance(50)) made.annotations.set(kMigratedPluginsAnnotation, "kubernetes.io/aws-ebs");
  });
}

Ptr<CsiStorageCapacity> StorageGenerator::capacity() {
  const std::string name = "room-" + std::to_string(random_.below(nodes_));
  if (random_.chance(10)) return make_capacity(name, "metered", random_.pick({1, 5}), kZoneLabel, "a");
  return make_capacity(name, "metered", random_.pick({1, 5, 50}), kHostnameLabel, node_name());
}

Ptr<PersistentVolume> StorageGenerator::volume(const std::string& name) {
  const auto local = make_volume(name, random_.pick({"static", "static", "zonal"}), random_.pick({2, 5, 9}),
                                 kHostnameLabel, node_name());
  return edited(local, [&](PersistentVolume& made) {
    if (random_.chance(20)) made.node_affinity = nodes_with(kZoneLabel, {random_.pick({"a", "b"})});
    if (random_.chance(10)) made.node_affinity = nodes_with("rack", {"1", std::to_string(random_.below(25))});
    if (random_.chance(3)) made.node_affinity->terms.push_back({{{"pool", Operator::kNotIn, {"spot"}}}});
    if (random_.chance(3)) made.node_affinity.reset();
    if (random_.chance(20)) made.access_modes |= kReadWriteOncePod;
    if (random_.chance(20)) made.labels.set("speed", "fast");
    if (random_.chance(10)) made.labels.set(kZoneLabel, "a__b");
    if (random_.chance(10)) made.disk = {DiskSource::Type::kAwsEbs, name};
    if (random_.chance(5)) made.disk.id = "shared";
  });
}

std::vector<Object> StorageGenerator::supply() {
  std::vector<Object> objects = {storage_class("static"), storage_class("zonal"), storage_class("metered"), driver()};
  for (int i = 0; i < nodes_; ++i) {
    if (random_.chance(80)) objects.emplace_back(csi_node("n" + std::to_string(i)));
    objects.emplace_back(capacity());
    objects.emplace_back(volume("free-" + std::to_string(i)));
  }
  // So many alike that taking the first few changes nothing for the next pod.
  for (std::size_t i = 0; i < VolumeSupply::kMaxClaimsPerColumn + 3; ++i)
    objects.emplace_back(make_volume("twin-" + std::to_string(i), "static", 4, kZoneLabel, "c"));
  return objects;
}

Object StorageGenerator::change() {
  const std::string free = "free-" + std::to_string(random_.below(nodes_));
  const std::string mounted = claims_.empty() ? free : "for-" + claims_[random_.below(claims_.size())];
  switch (random_.below(10)) {
    case 0:
      return storage_class(random_.pick({"static", "zonal", "metered"}));
    case 1:
      return driver();
    case 2:
    case 3:
      return csi_node(node_name());
    case 4:
    case 5:
      return capacity();
    case 6:
      return std::make_shared<const VolumeAttachment>(VolumeAttachment{
          {.name = "attached-" + std::to_string(random_.below(20))}, kTestDriver, node_name(), mounted});
    case 7:
      return volume(mounted);
    default:
      return volume(free);
  }
}

Ptr<PersistentVolumeClaim> StorageGenerator::claim(const std::string& name, std::vector<Object>& objects) {
  const bool bound = random_.chance(40);
  const auto plain = make_claim(name, random_.pick({"static", "static", "zonal", "metered"}), random_.pick({1, 4, 8}),
                                bound ? "for-" + name : "");
  if (random_.chance(bound ? 97 : 5)) {
    objects.emplace_back(edited(volume("for-" + name), [&](PersistentVolume& made) {
      made.claim = {"default", name};
    }));
  }
  return edited(plain, [&](PersistentVolumeClaim& made) {
    if (random_.chance(15)) made.access_modes = kReadWriteOncePod;
    if (random_.chance(10)) made.selector = LabelSelector::equal_to({{"speed", "fast"}});
    if (random_.chance(5)) made.annotations.set(kSelectedNodeAnnotation, node_name());
  });
}

std::vector<Object> StorageGenerator::add_volumes(const std::string& pod_name, const std::string& pod_uid,
                                                  PodShape& shape) {
  std::vector<Object> objects;
  for (int count = random_.pick({1, 1, 1, 2, 3}); count > 0; --count) {
    const std::string volume_name = "v" + std::to_string(count);
    if (random_.chance(10)) {
      const auto type = random_.pick({DiskSource::Type::kAwsEbs, DiskSource::Type::kGcePd});
      shape.volumes.push_back(
          {PodVolume::Type::kInline, volume_name, {.type = type, .id = "disk", .read_only = random_.chance(50)}});
    } else if (!claims_.empty() && random_.chance(15)) {
      shape.volumes.push_back({PodVolume::Type::kClaim,
                               claims_[claims_.size() - 1 - random_.below(std::min<std::size_t>(claims_.size(), 8))]});
    } else {
      const std::string& name = claims_.emplace_back(absl::StrCat(pod_name, "-", volume_name));
      const bool ephemeral = random_.chance(30);
      shape.volumes.push_back(ephemeral ? PodVolume{PodVolume::Type::kEphemeral, volume_name}
                                        : PodVolume{PodVolume::Type::kClaim, name});
      const auto made =
          edited(claim(name, objects), [&](PersistentVolumeClaim& each) { each.controller_uid = pod_uid; });
      objects.emplace_back(made);
    }
  }
  return objects;
}

}  // namespace berth
