#pragma once

#include "framework/json/field.h"
#include "framework/model/pod.h"

namespace berth {

// Fills what a pod and a pod template have in common. `shape.ns` and `shape.labels` must be set.
void decode_pod_spec(const Field& spec, const Field& status, PodShape& shape, Pod& pod);
// All but `pod.shape`, which the caller interns.
void decode_pod(const Field& object, PodShape& shape, Pod& pod);

}  // namespace berth
