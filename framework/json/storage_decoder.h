#pragma once

#include "framework/json/field.h"
#include "framework/model/storage.h"

namespace berth {

// From a pod's volume or a PersistentVolume's spec.
DiskSource decode_disk(const Field& source);

// Each fills all but the metadata, which must be there already.
void decode_body(const Field& object, PersistentVolume& volume);
void decode_body(const Field& object, PersistentVolumeClaim& claim);
void decode_body(const Field& object, StorageClass& storage_class);
void decode_body(const Field& object, CsiNode& node);
void decode_body(const Field& object, CsiDriver& driver);
void decode_body(const Field& object, CsiStorageCapacity& capacity);
void decode_body(const Field& object, VolumeAttachment& attachment);

}  // namespace berth
