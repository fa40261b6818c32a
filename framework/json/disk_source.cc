#include "framework/json/disk_source.h"

#include <array>
#include <string_view>

namespace berth {
namespace {

struct DiskKind {
  std::string_view field;
  DiskSource::Type type;
  std::string_view id_field;
};

using enum DiskSource::Type;
constexpr std::array<DiskKind, 8> kDiskKinds = {{{"csi", kCsi, "volumeHandle"},
                                                 {"gcePersistentDisk", kGcePd, "pdName"},
                                                 {"awsElasticBlockStore", kAwsEbs, "volumeID"},
                                                 {"azureDisk", kAzureDisk, "diskURI"},
                                                 {"cinder", kCinder, "volumeID"},
                                                 {"portworxVolume", kPortworx, "volumeID"},
                                                 {"iscsi", kIscsi, "iqn"},
                                                 {"rbd", kRbd, "image"}}};

}  // namespace

DiskSource decode_disk(const Field& source) {
  for (const DiskKind& kind : kDiskKinds) {
    const Field disk = source[kind.field];
    if (disk.present())
      return {kind.type,
              disk[kind.id_field].text(),
              disk["driver"].text(),
              disk["pool"].text(kind.type == kRbd ? "rbd" : ""),
              disk["monitors"].texts(),
              disk["readOnly"].boolean()};
  }
  return {};
}

}  // namespace berth
