#pragma once

#include <string>
#include <vector>

#include "framework/model/objects.h"

namespace berth {

// Which pods `berth explain` is asked about.
struct Subjects {
  // Each is [NAMESPACE/]POD or [NAMESPACE/]KIND/NAME. A workload stands for its pending pods or, with none, for all.
  std::vector<std::string> names;  // With none: every pending pod, of `ns` if that is given.
  std::string ns;                  // From -n.
  std::string context_ns;          // The kubeconfig's. Without -n, a name is sought there and then in `default`.
};

// Throws InputError for a name that stands for no pod.
std::vector<PodPtr> find_subjects(const std::vector<Object>& objects, const Subjects& subjects);

}  // namespace berth
