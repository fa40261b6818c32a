#pragma once

#include <string>

#include "framework/config/release.h"
#include "framework/json/field.h"
#include "framework/model/pod.h"

namespace berth {

// Fills what a pod and a pod template have in common. `shape.ns` and `shape.labels` must be set.
void decode_pod_spec(const Field& spec, const Field& status, PodShape& shape, Pod& pod);
// All but `pod.shape`, which the caller interns.
void decode_pod(const Field& object, const KubernetesRelease& release, PodShape& shape, Pod& pod);
// For a pod that decode_pod refused with `cause`: starts afresh and keeps every part that can be read, so that a bound
// pod still takes its room, ports and volumes and repels other pods. A pending one is never scheduled. False if its
// requests are among what was lost. Still throws InputError if the metadata or a plain field has the wrong type.
bool salvage_pod(const Field& object, const KubernetesRelease& release, const std::string& cause, PodShape& shape,
                 Pod& pod);

}  // namespace berth
