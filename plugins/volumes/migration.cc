#include "plugins/volumes/migration.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace berth {
namespace {

constexpr std::array<Migration, 5> kMigrations = {
    {{DiskSource::Type::kGcePd, "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"},
     {DiskSource::Type::kAwsEbs, "kubernetes.io/aws-ebs", "ebs.csi.aws.com"},
     {DiskSource::Type::kAzureDisk, "kubernetes.io/azure-disk", "disk.csi.azure.com"},
     {DiskSource::Type::kCinder, "kubernetes.io/cinder", "cinder.csi.openstack.org"},
     {DiskSource::Type::kPortworx, "kubernetes.io/portworx-volume", "pxd.portworx.com"}}};

// Empty for a driver whose volumes keep their affinity as it is.
std::string_view driver_zone_label(DiskSource::Type type) {
  return type == DiskSource::Type::kGcePd    ? "topology.gke.io/zone"
         : type == DiskSource::Type::kAwsEbs ? "topology.ebs.csi.aws.com/zone"
         : type == DiskSource::Type::kCinder ? "topology.cinder.csi.openstack.org/zone"
                                             : "";
}

bool mentions(const Reach& reach, std::string_view key) {
  return std::ranges::any_of(reach, [&](const LabelSelector& selector) {
    return std::ranges::count(selector.requirements, key, &Requirement::key) != 0;
  });
}

// Renames the key in every requirement, provided that one of them lists a value. Returns whether it did.
bool rename_key(Reach& reach, std::string_view from, std::string_view to) {
  std::vector<Requirement*> found;
  for (LabelSelector& selector : reach) {
    for (Requirement& each : selector.requirements) {
      if (each.key == from) found.push_back(&each);
    }
  }
  if (std::ranges::all_of(found, [](const Requirement* each) { return each->values.empty(); })) return false;
  for (Requirement* each : found) each->key = to;
  return true;
}

}  // namespace

const Migration* migration_of(DiskSource::Type type) {
  const auto* found = std::ranges::find(kMigrations, type, &Migration::type);
  return found != kMigrations.end() ? found : nullptr;
}

std::string driver_of(const StorageClass& storage_class) {
  const auto* found = std::ranges::find(kMigrations, storage_class.provisioner, &Migration::in_tree_plugin);
  return found != kMigrations.end() ? std::string(found->driver) : storage_class.provisioner;
}

bool has_migrated(const CsiNode* node, const Migration& migration) {
  const std::string* plugins = node != nullptr ? node->annotations.find(kMigratedPluginsAnnotation) : nullptr;
  if (plugins == nullptr) return false;
  for (const auto plugin : absl::StrSplit(*plugins, ',')) {
    if (std::string_view(plugin.data(), plugin.size()) == migration.in_tree_plugin) return true;
  }
  return false;
}

Reach migrated_reach_of(const PersistentVolume& volume) {
  Reach reach = reach_of(volume);
  const std::string_view driver_label = driver_zone_label(volume.disk.type);
  if (driver_label.empty()) return reach;
  // A volume speaks either the current labels or the beta ones. Its affinity tells which, or else its own labels do.
  const bool is_current =
      mentions(reach, kZoneLabel) || (!mentions(reach, kBetaZoneLabel) &&
                                      (volume.labels.contains(kZoneLabel) || !volume.labels.contains(kBetaZoneLabel)));
  const std::string_view zone_label = is_current ? kZoneLabel : kBetaZoneLabel;
  if (!is_current) rename_key(reach, kBetaRegionLabel, kRegionLabel);
  const std::string* listed = volume.labels.find(zone_label);
  if (rename_key(reach, zone_label, driver_label) || listed == nullptr) return reach;
  // The oldest volumes have their zones only in a label.
  const std::vector<std::string> zones = absl::StrSplit(*listed, "__", absl::SkipEmpty());
  if (zones.empty()) return reach;
  for (LabelSelector& selector : reach)
    selector.requirements.push_back({std::string(driver_label), Operator::kIn, zones});
  return reach;
}

}  // namespace berth
