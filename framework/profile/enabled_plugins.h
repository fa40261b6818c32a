#pragma once

#include "framework/config/config.h"
#include "framework/plugin/registry.h"

// What a configuration switches on. Both functions throw InputError if it names a plugin that the registry lacks.
namespace berth {

// The plugins that some profile enables.
PluginNames enabled_plugins(const Registry& registry, const SchedulerConfig& config);
Schema schema_for(const Registry& registry, const SchedulerConfig& config);

}  // namespace berth
