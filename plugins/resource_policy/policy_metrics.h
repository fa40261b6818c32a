#pragma once

#include "framework/plugin/handle.h"
#include "framework/plugin/metrics.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Sets the gauges of every policy's units.
void read_policy_metrics(const Handle& handle, const PolicyIndex& index, MetricSet& metrics);

}  // namespace berth
