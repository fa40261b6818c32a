#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "framework/model/pod.h"

namespace berth {

inline constexpr std::string_view kReplacementPrefix = "replacement-of-";

// A made-up pending pod like this one, to ask about and to keep room for.
inline PodPtr replacement_for(const Pod& pod, Time now) {
  return std::make_shared<const Pod>(Pod{.shape = pod.shape,
                                         .name = pod.name,
                                         .uid = std::string(kReplacementPrefix) + pod.uid,
                                         .created = now,
                                         .annotations = pod.annotations,
                                         .fields = pod.fields});
}

// The UID of the pod that a made-up one is like. Empty for a real pod.
inline std::string_view replaced_uid(const Pod& pod) {
  return pod.uid.starts_with(kReplacementPrefix) ? std::string_view(pod.uid).substr(kReplacementPrefix.size()) : "";
}

}  // namespace berth
