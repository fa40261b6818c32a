#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/objects.h"
#include "plugins/devices/amounts.h"
#include "plugins/devices/cel/value.h"

// The objects of resource.k8s.io/v1, as far as allocation reads them. All are immutable once shared.
namespace berth::devices {

inline constexpr std::string_view kPluginName = "DynamicResources";
inline constexpr std::string_view kApiVersion = "resource.k8s.io/v1";
inline constexpr std::string_view kFinalizer = "resource.kubernetes.io/delete-protection";
// On a claim: the scheduler's name and what it is about to allocate. See Intent.
inline constexpr std::string_view kIntentAnnotation = "berth.scheduling/devices";
// On the claim that a scheduler has made for a pod's extended resources.
inline constexpr std::string_view kExtendedClaimAnnotation = "resource.kubernetes.io/extended-resource-claim";
inline constexpr std::size_t kMaxDevicesPerClaim = 32;
inline constexpr std::size_t kMaxDevicesPerSlice = 128;

// "driver/pool/device", which is unique in a cluster.
using DeviceId = std::string;
DeviceId device_id(std::string_view driver, std::string_view pool, std::string_view device);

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
enum class LeftOut : std::uint8_t { kNo, kUnknownField, kUnreadable };
// What follows "devices" in a message: "have a field that Berth does not know".
std::string_view describe(LeftOut cause);

// One thing that selectors can see of a device. All devices that agree in it share one.
struct Fact {
  enum class Kind : std::uint8_t { kDriver, kAttribute, kCapacity };

  Kind kind = Kind::kDriver;
  std::string name;           // As written, with or without a domain. For kDriver, the driver.
  cel::Value value;           // For kDriver, allowMultipleAllocations.
  std::size_t name_hash = 0;  // Of the name without its domain. 0 for kDriver.
  std::uint64_t serial = 0;   // Never used for another fact.
};
using Facts = std::vector<Ptr<Fact>>;  // The driver comes first.
// Never 0.
std::size_t hash_of_name(std::string_view name);

// The counters of one set that a pool has, or that a device consumes.
struct CounterSet {
  std::string name;
  Amounts counters;
};
using CounterSets = std::vector<CounterSet>;

// Types of conditions, which a driver reports on a claim.
struct BindingConditions {
  std::vector<std::string> ready;
  std::vector<std::string> failed;
};

struct Device {
  std::string name;
  Ptr<Facts> facts;
  // Devices with equal lists share them, so the pointers can be compared. Null stands for an empty one.
  Ptr<Capacities> capacities;
  Ptr<CounterSets> consumes;
  Ptr<BindingConditions> binding_conditions;
  std::vector<Taint> taints;
  std::optional<Reach> reach;  // Only in a slice with perDeviceNodeSelection.
  bool is_shared = false;      // allowMultipleAllocations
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
  Ptr<CounterSets> counter_sets;  // As in Device.
};

struct DeviceTaintRule : Meta {
  // An empty name matches any.
  std::string driver;
  std::string pool;
  std::string device;
  std::vector<Taint> taints;  // Empty if the rule selects no device, or its taint does not bear on scheduling.
};
// The same as servers before 1.37 have it, if its gate is on. The Cluster tells kinds apart by their C++ type.
struct BetaTaintRule : DeviceTaintRule {};
struct AlphaTaintRule : DeviceTaintRule {};

// Null if `object` is null or no rule of any version.
[[nodiscard]] Ptr<DeviceTaintRule> as_taint_rule(const Object* object);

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
  Amounts capacity;              // capacity.requests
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
  // Only in a spec that Berth has made for extended resources.
  struct Mapping {
    std::string container;
    std::string resource;
    std::string request;
  };
  std::vector<Mapping> mappings;
};

// A part of a device that allows several allocations.
struct Share {
  std::string id;
  Amounts consumed;

  bool operator==(const Share&) const = default;
};

// What one result of an allocation keeps from other claims.
struct Use {
  DeviceId device;
  std::optional<Share> share;  // Without one, the whole device.

  // DEVICE, or DEVICE,SHARE,CAPACITY=AMOUNT,…
  [[nodiscard]] std::string text() const;
  // A share that cannot be read stands for its whole device.
  static Use parse(const std::string& text);
  bool operator==(const Use&) const = default;
};
using Uses = std::vector<Use>;

struct AllocatedDevice {
  std::string request;
  std::string driver;
  std::string pool;
  std::string device;
  bool admin_access = false;
  std::optional<Share> share;
  Ptr<BindingConditions> binding_conditions;  // May be null.

  [[nodiscard]] DeviceId id() const { return device_id(driver, pool, device); }
  bool operator==(const AllocatedDevice& other) const;
};

struct Allocation {
  std::vector<AllocatedDevice> devices;
  std::optional<NodeSelector> nodes;  // Absent if every node can use the devices.

  // Results with admin access use nothing.
  [[nodiscard]] Uses uses() const;
  [[nodiscard]] bool meets(std::string_view request) const;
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
  Uses uses;

  // The name and then each use, separated by spaces.
  [[nodiscard]] std::string text() const;
  static Intent parse(const std::string& text);
  bool operator==(const Intent&) const = default;
};

// How far the drivers have come with the binding conditions of an allocation's devices.
enum class Readiness : std::uint8_t { kReady, kPending, kFailed };

struct ResourceClaim : Meta {
  Ptr<ClaimSpec> spec;  // Null only if the claim is unreadable.
  std::vector<std::string> finalizers;
  std::string owner_uid;       // Of its controller.
  Ptr<Allocation> allocation;  // May be null.
  Time allocated_at = kNever;
  Readiness readiness = Readiness::kReady;
  std::vector<Consumer> reserved_for;
  std::optional<Intent> intent;  // Only while the claim has the finalizer and no allocation.
  bool is_stored = true;         // False for a claim for extended resources that the scheduler has yet to create.

  [[nodiscard]] bool has_finalizer() const;
  [[nodiscard]] bool is_reserved_for(std::string_view pod_uid) const;
  // What the allocation or the intent keeps from other claims.
  [[nodiscard]] Uses uses() const;
  // Whether a binding condition has failed, or `timeout` has passed and one is still not met.
  [[nodiscard]] bool has_failed_to_bind(Time now, Duration timeout) const;
};

// Only simulations make claims from templates.
struct ResourceClaimTemplate : Meta {
  Ptr<ClaimSpec> claim_spec;  // Null only if the template is unreadable.
};

}  // namespace berth::devices
