#pragma once

#include <vector>

#include "framework/plugin/explain.h"
#include "plugins/devices/pod_devices.h"

// What `berth explain` says about devices.
namespace berth::devices {

// Which request or constraint fails on the node, and how near it comes.
std::vector<Obstacle> device_obstacles(const PodDevices& devices, const NodeInfo& node);
// The devices that the pod would get on the node, as a table and as the JSON members "devices" and
// "consumedCapacity".
void add_device_remarks(const PodDevices& devices, const NodeInfo& node, Remarks& remarks);

}  // namespace berth::devices
