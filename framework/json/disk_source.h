#pragma once

#include "framework/json/field.h"
#include "framework/model/pod_volume.h"

namespace berth {

// Reads the disk that an entry of a pod's `volumes`, or a volume's `spec`, names. Throws InputError.
DiskSource decode_disk(const Field& source);

}  // namespace berth
