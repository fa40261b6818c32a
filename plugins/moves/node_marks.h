#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "framework/io/writes.h"

// The annotations on a pod that keep Cluster Autoscaler and Karpenter from draining its node. They go with the pod, so
// a node that has become empty can be removed even while no Berth runs.
namespace berth {

inline constexpr std::string_view kSafeToEvictAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict";
inline constexpr std::string_view kScaleDownDisabledAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
inline constexpr std::string_view kDoNotDisruptAnnotation = "karpenter.sh/do-not-disrupt";
// A JSON object with the annotations that Berth has set, and for each the value that it replaced, or null.
inline constexpr std::string_view kGuardAnnotation = "berth.scheduling/guards-node";

inline bool carries(const Labels& annotations, std::string_view key, std::string_view value) {
  const std::string* found = annotations.find(key);
  return found != nullptr && *found == value;
}

// Each gives nothing if the pod is already as it should be.
std::optional<AnnotatePod> mark_as_guard(const PodPtr& pod);
std::optional<AnnotatePod> unmark_guard(const PodPtr& pod);
// The pod's annotations as its owner has set them.
Labels without_guard_marks(const Pod& pod);

}  // namespace berth
