#include "plugins/devices/model.h"

#include <algorithm>
#include <array>

namespace berth::devices {

DeviceId device_id(std::string_view driver, std::string_view pool, std::string_view device) {
  DeviceId id;
  set_device_id(id, driver, pool, device);
  return id;
}

void set_device_id(DeviceId& id, std::string_view driver, std::string_view pool, std::string_view device) {
  id.assign(driver.size() + pool.size() + device.size() + 2, '/');
  driver.copy(id.data(), driver.size());
  pool.copy(id.data() + driver.size() + 1, pool.size());
  device.copy(id.data() + id.size() - device.size(), device.size());
}

bool Reach::includes(const Node& node) const {
  return all_nodes || (selector ? selector->matches(node.name, node.labels) : node_name == node.name);
}

std::string_view describe(LeftOut cause) {
  constexpr std::array<std::string_view, 6> kCauses = {"can be allocated",
                                                       "use consumesCounters, which Berth does not support",
                                                       "use allowMultipleAllocations, which Berth does not support",
                                                       "use bindingConditions, which Berth does not support",
                                                       "have a field that Berth does not know",
                                                       "are in a ResourceSlice that Berth cannot read"};
  return kCauses.at(static_cast<std::size_t>(cause));
}

bool Constraint::covers(const Request& request, const Option& option) const {
  return requests.empty() || std::ranges::any_of(requests, [&](const std::string& name) {
           return name == request.name || name == option.name;
         });
}

std::vector<DeviceId> Allocation::exclusive_devices() const {
  std::vector<DeviceId> ids;
  for (const AllocatedDevice& each : devices) {
    if (!each.admin_access) ids.push_back(each.id());
  }
  return ids;
}

std::string Intent::text() const {
  std::string text = scheduler_name;
  for (const DeviceId& id : devices) text.append(1, ' ').append(id);
  return text;
}

bool ResourceClaim::has_finalizer() const { return std::ranges::count(finalizers, kFinalizer) != 0; }

bool ResourceClaim::is_reserved_for(std::string_view pod_uid) const {
  return std::ranges::count(reserved_for, pod_uid, &Consumer::uid) != 0;
}

std::vector<DeviceId> ResourceClaim::held_devices() const {
  return allocation ? allocation->exclusive_devices() : intent ? intent->devices : std::vector<DeviceId>();
}

}  // namespace berth::devices
