#pragma once

#include "framework/plugin/registry.h"

namespace berth {

// kube-scheduler's plugins in its default order, with ResourcePolicy and CriticalPodGuarantee.
Registry builtin_registry();

}  // namespace berth
