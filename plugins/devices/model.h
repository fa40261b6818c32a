#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/objects.h"

// The objects of resource.k8s.io/v1, as far as allocation reads them. All are immutable once shared.
namespace berth::devices {

inline constexpr std::string_view kPluginName = "DynamicResources";
inline constexpr std::string_view kApiVersion = "resource.k8s.io/v1";
inline constexpr std::string_view kFinalizer = "resource.kubernetes.io/delete-protection";
// On a claim: the scheduler's name and the devices that it is about to allocate, separated by spaces.
inline constexpr std::string_view kIntentAnnotation = "berth.scheduling/devices";
// On the claim that a scheduler has made for a pod's extended resources.
inline constexpr std::string_view kExtendedClaimAnnotation = "resource.kubernetes.io/extended-resource-claim";
inline constexpr std::size_t kMaxDevicesPerClaim = 32;
inline constexpr std::size_t kMaxDevicesPerSlice = 128;

// "driver/pool/device", which is unique in a cluster.
using DeviceId = std::string;
DeviceId device_id(std::string_view driver, std::string_view pool, std::string_view device);
// The same, in the memory that `id` has.
void set_device_id(DeviceId& id, std::string_view driver, std::string_view pool, std::string_view device);

struct DeviceClass : Meta {
  std::vector<std::string> selectors;  // CEL.
  std::vector<std::string> config;     // Each entry's `opaque`, as JSON.
  std::string extended_resource;       // May be empty.
  std::string unsupported;             // If not empty, the path of a field that Berth does not know.
};

// The nodes from which a device can be used. By default there are none.
struct Reach {
  std::string node_name;
  std::optional<NodeSelector> selector;
  bool all_nodes = false;

  [[nodiscard]] bool includes(const Node& node) const;
};

// Why Berth never allocates a device.
enum class LeftOut : std::uint8_t { kNo, kCounters, kSharedCapacity, kBindingConditions, kUnknownField, kUnreadable };
// What follows "devices" in a message: "use consumesCounters, which Berth does not support".
std::string_view describe(LeftOut cause);

struct Device {
  std::string name;
  // All that selectors can see, as a JSON object with the members driver, attributes and capacity.
  std::string description;
  std::vector<Taint> taints;
  std::optional<Reach> reach;  // Only in a slice with perDeviceNodeSelection.
  bool binds_to_node = false;
  LeftOut left_out = LeftOut::kNo;
};

struct ResourceSlice : Meta {
  std::string driver;
  std::string pool;
  std::int64_t pool_generation = 0;
  std::int64_t pool_slices = 0;
  Reach reach;
  // A slice that cannot be read has one nameless device, which is left out, in place of its own.
  std::vector<Device> devices;
};

struct DeviceTaintRule : Meta {
  // An empty name matches any.
  std::string driver;
  std::string pool;
  std::string device;
  std::vector<Taint> taints;  // Empty if the rule selects no device, or its taint does not bear on scheduling.
};

// A request's `exactly`, or one entry of its `firstAvailable`.
struct Option {
  std::string name;  // As in an allocation: "request" or "request/alternative".
  std::string class_name;
  std::vector<std::string> selectors;
  std::int64_t count = 1;
  bool takes_all = false;
  bool admin_access = false;
  std::vector<Toleration> tolerations;
  std::string tolerations_json;  // Empty if there are none.
};

struct Request {
  std::string name;
  std::vector<Option> options;  // In order of preference.
  bool is_prioritized = false;  // It has `firstAvailable`.
  // If set, the request stands for this extended resource, and is void on a node that lists the resource itself.
  std::string extended_resource;

  [[nodiscard]] bool is_void_on(const Node& node) const {
    return !extended_resource.empty() && node.allocatable.get(extended_resource) > 0;
  }
};

struct Constraint {
  std::string attribute;  // "domain/name"
  bool distinct = false;  // distinctAttribute, and not matchAttribute.
  std::vector<std::string> requests;

  [[nodiscard]] bool covers(const Request& request, const Option& option) const;
};

struct ClaimConfig {
  std::vector<std::string> requests;
  std::string opaque;  // JSON.
};

struct ClaimSpec {
  std::vector<Request> requests;
  std::vector<Constraint> constraints;
  std::vector<ClaimConfig> config;
  std::string key;          // Equal keys mean equal requests and constraints.
  std::string unsupported;  // If not empty, the path of a field that Berth cannot honour.
};

struct AllocatedDevice {
  std::string request;
  std::string driver;
  std::string pool;
  std::string device;
  bool admin_access = false;

  [[nodiscard]] DeviceId id() const { return device_id(driver, pool, device); }
  bool operator==(const AllocatedDevice&) const = default;
};

struct Allocation {
  std::vector<AllocatedDevice> devices;
  std::optional<NodeSelector> nodes;  // Absent if every node can use the devices.
  bool has_binding_conditions = false;

  // The devices that no other claim may have, which are those without admin access.
  [[nodiscard]] std::vector<DeviceId> exclusive_devices() const;
  [[nodiscard]] bool is_available_on(const Node& node) const {
    return !nodes || nodes->matches(node.name, node.labels);
  }
  bool operator==(const Allocation&) const = default;
};

// An entry of a claim's status.reservedFor.
struct Consumer {
  std::string api_group;
  std::string resource;
  std::string name;
  std::string uid;

  bool operator==(const Consumer&) const = default;
};

// An allocation that a scheduler has announced on a claim. Its status write may still land.
struct Intent {
  std::string scheduler_name;
  std::vector<DeviceId> devices;

  [[nodiscard]] std::string text() const;
  bool operator==(const Intent&) const = default;
};

struct ResourceClaim : Meta {
  Ptr<ClaimSpec> spec;  // Null only if the claim is unreadable.
  std::vector<std::string> finalizers;
  std::string owner_uid;       // Of its controller.
  Ptr<Allocation> allocation;  // May be null.
  std::vector<Consumer> reserved_for;
  std::optional<Intent> intent;  // Only while the claim has the finalizer and no allocation.
  bool is_stored = true;         // False for a claim for extended resources that the scheduler has yet to create.

  [[nodiscard]] bool has_finalizer() const;
  [[nodiscard]] bool is_reserved_for(std::string_view pod_uid) const;
  // The devices that the allocation or the intent keeps from other claims.
  [[nodiscard]] std::vector<DeviceId> held_devices() const;
};

// Only simulations read templates.
struct ResourceClaimTemplate : Meta {
  Ptr<ClaimSpec> claim_spec;  // Null only if the template is unreadable.
};

}  // namespace berth::devices
