#pragma once

#include "framework/plugin/registry.h"

namespace berth::devices {

// Registers the kinds and the fields of pods that DynamicResources reads, and the rights that its writes need.
void add_api_objects(Registry& registry);

}  // namespace berth::devices
