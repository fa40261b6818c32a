#include <algorithm>
#include <mutex>

#include "framework/json/selectors.h"
#include "framework/model/cache_key.h"
#include "framework/support/weak_table.h"
#include "plugins/devices/decoders.h"

namespace berth::devices {
namespace {

// The one T for this key, on any thread. A cluster's many devices repeat a few attributes, capacities and counters.
// `make` is given a number that no other T has had.
template <class T, class Make>
Ptr<T> interned(const std::string& key, Make&& make) {
  static std::mutex mutex;
  static WeakTable<const T> table;
  static std::uint64_t serials = 0;
  const std::lock_guard lock(mutex);
  return table.get(key, [&] { return std::make_shared<const T>(make(++serials)); });
}

bool has_unknown(const Field& object, std::initializer_list<std::string_view> names) {
  return !unknown_member(object, names).empty();
}

bool has_unknown_in_taint(const Field& taint) { return has_unknown(taint, {"key", "value", "effect", "timeAdded"}); }

// A null value for an attribute of a type that Berth does not know.
cel::Value decode_attribute(const Field& attribute) {
  cel::Value value;
  std::size_t members = 0;
  attribute.for_each_member([&](std::string_view type, const Field& given) {
    if (!given.present()) return;
    ++members;
    if (type == "int") value = cel::Value::of_int(given.int64());
    if (type == "bool") value = cel::Value::of_bool(given.boolean());
    if (type == "string") value = cel::Value::of_string(given.text());
    if (type != "version") return;
    std::optional<cel::Semver> version = cel::Semver::parse(given.view());
    if (!version) given.reject("must be a semantic version such as 1.2.3");
    value = cel::Value::of_semver(std::move(*version));
  });
  if (members != 1) attribute.reject("must have exactly one of int, bool, string and version");
  return value;
}

std::string quantity_text(const Field& value) {
  if (!value.present()) value.reject("must be given");
  return value.raw().is_string() ? value.text() : simdjson::minify(value.raw());
}

cel::Value decode_capacity_value(const Field& capacity) {
  const Field value = capacity["value"];
  const std::optional<cel::Quantity> quantity = cel::Quantity::parse(quantity_text(value));
  if (!quantity) value.reject("must be a quantity such as 80Gi");
  return cel::Value::of_quantity(quantity->canonical());
}

Amount decode_amount(const Field& value) {
  const std::optional<Amount> amount = Amount::parse(quantity_text(value));
  if (!amount) value.reject("must be a quantity such as 80Gi");
  return *amount;
}

Amount decode_nonnegative(const Field& value) {
  const Amount amount = decode_amount(value);
  if (amount.nanos < 0) value.reject("must not be negative");
  return amount;
}

Capacity decode_capacity(std::string_view name, const Field& given) {
  const auto if_given = [](const Field& value) {
    return value.present() ? std::optional(decode_nonnegative(value)) : std::nullopt;
  };
  const Field policy = given["requestPolicy"];
  const Field range = policy["validRange"];
  Capacity capacity{std::string(name), decode_amount(given["value"]), if_given(policy["default"])};
  policy["validValues"].for_each([&](const Field& each) { capacity.valid_values.push_back(decode_nonnegative(each)); });
  std::ranges::sort(capacity.valid_values, {}, &Amount::nanos);
  if (range.present())
    capacity.valid_range = {decode_nonnegative(range["min"]), if_given(range["max"]), if_given(range["step"])};
  return capacity;
}

Ptr<Capacities> decode_capacities(const Field& map) {
  if (!map.present()) return nullptr;
  return interned<Capacities>(simdjson::minify(map.raw()), [&](std::uint64_t /*serial*/) {
    Capacities all;
    map.for_each_member([&](std::string_view name, const Field& each) { all.push_back(decode_capacity(name, each)); });
    std::ranges::sort(all, {}, &Capacity::name);
    return all;
  });
}

// `name` is the member that names a set.
Ptr<CounterSets> decode_counter_sets(const Field& list, std::string_view name) {
  if (!list.present()) return nullptr;
  Ptr<CounterSets> sets = interned<CounterSets>(std::string(name) + simdjson::minify(list.raw()), [&](std::uint64_t) {
    CounterSets all;
    list.for_each([&](const Field& each) {
      all.push_back({each[name].required_text(), decode_amounts(each["counters"], "value")});
    });
    return all;
  });
  return sets->empty() ? nullptr : sets;
}

bool has_unknown_in_sets(const Field& list, std::string_view name) {
  bool is_unknown = false;
  list.for_each([&](const Field& set) {
    is_unknown |= has_unknown(set, {name, "counters"});
    set["counters"].for_each_member(
        [&](std::string_view /*name*/, const Field& counter) { is_unknown |= has_unknown(counter, {"value"}); });
  });
  return is_unknown;
}

Reach decode_reach(const Field& owner) {
  return {owner["nodeName"].text(), decode_node_selector(owner["nodeSelector"]), owner["allNodes"].boolean()};
}

void check_one_reach(const Field& owner, const Reach& reach, bool has_other) {
  if (!reach.node_name.empty() + reach.selector.has_value() + reach.all_nodes + has_other != 1)
    owner.reject("must have exactly one of nodeName, nodeSelector and allNodes");
  if (reach.selector && reach.selector->terms.size() != 1) owner["nodeSelector"].reject("must have exactly one term");
}

// As in Kubernetes, an effect other than these two does not bear on scheduling.
void add_device_taint(const Field& taint, std::vector<Taint>& taints) {
  const Field effect = taint["effect"];
  if (effect.view() == "NoSchedule" || effect.view() == "NoExecute")
    taints.push_back({taint["key"].required_text(), taint["value"].text(), decode_effect(effect)});
}

bool has_unknown_in_device(const Field& device, const Facts& facts) {
  bool is_unknown = has_unknown(
      device, {"name", "attributes", "capacity", "nodeName", "nodeSelector", "allNodes", "taints", "bindsToNode",
               "consumesCounters", "bindingConditions", "bindingFailureConditions", "allowMultipleAllocations"});
  device["taints"].for_each([&](const Field& taint) { is_unknown |= has_unknown_in_taint(taint); });
  device["capacity"].for_each_member([&](std::string_view /*name*/, const Field& capacity) {
    const Field policy = capacity["requestPolicy"];
    is_unknown |= has_unknown(capacity, {"value", "requestPolicy"}) ||
                  has_unknown(policy, {"default", "validValues", "validRange"}) ||
                  has_unknown(policy["validRange"], {"min", "max", "step"});
  });
  return is_unknown || has_unknown_in_sets(device["consumesCounters"], "counterSet") ||
         std::ranges::any_of(facts, [](const Ptr<Fact>& each) { return each->value.is(cel::Type::kNull); });
}

Device decode_device(const Field& device, const std::string& driver, bool has_own_reach) {
  Device decoded{device["name"].required_text(), decode_facts(device, driver), decode_capacities(device["capacity"]),
                 decode_counter_sets(device["consumesCounters"], "counterSet"), decode_binding_conditions(device)};
  if (decoded.name.find('/') != std::string::npos) device["name"].reject("must not have a slash");
  if (has_unknown_in_device(device, *decoded.facts)) decoded.left_out = LeftOut::kUnknownField;
  device["taints"].for_each([&](const Field& taint) { add_device_taint(taint, decoded.taints); });
  decoded.is_shared = device["allowMultipleAllocations"].boolean();
  decoded.binds_to_node = device["bindsToNode"].boolean();
  if (has_own_reach) check_one_reach(device, decoded.reach.emplace(decode_reach(device)), false);
  return decoded;
}

Ptr<Fact> driver_fact(const std::string& driver, bool is_shared) {
  return interned<Fact>(CacheKey::of(Fact::Kind::kDriver, driver, is_shared), [&](std::uint64_t serial) {
    return Fact{Fact::Kind::kDriver, driver, cel::Value::of_bool(is_shared), 0, serial};
  });
}

}  // namespace

std::string unknown_member(const Field& object, std::initializer_list<std::string_view> names) {
  std::string path;
  object.for_each_member([&](std::string_view name, const Field& value) {
    if (value.present() && std::ranges::find(names, name) == names.end()) path = value.path();
  });
  return path;
}

Amounts decode_amounts(const Field& map, std::string_view member) {
  Amounts amounts;
  map.for_each_member([&](std::string_view name, const Field& each) {
    amounts.push_back({std::string(name), decode_nonnegative(member.empty() ? each : each[member])});
  });
  std::ranges::sort(amounts, {}, &NamedAmount::name);
  return amounts;
}

Ptr<BindingConditions> decode_binding_conditions(const Field& owner) {
  std::vector<std::string> ready = owner["bindingConditions"].texts();
  if (ready.empty()) return nullptr;
  return std::make_shared<const BindingConditions>(
      BindingConditions{std::move(ready), owner["bindingFailureConditions"].texts()});
}

Ptr<Facts> decode_facts(const Field& device, const std::string& driver) {
  Facts facts = {driver_fact(driver, device["allowMultipleAllocations"].boolean())};
  const auto add = [&](Fact::Kind kind, const Field& members, cel::Value (*decode)(const Field&)) {
    members.for_each_member([&](std::string_view name, const Field& each) {
      facts.push_back(interned<Fact>(CacheKey::of(kind, name, simdjson::minify(each.raw())), [&](std::uint64_t serial) {
        return Fact{kind, std::string(name), decode(each), hash_of_name(name.substr(name.find('/') + 1)), serial};
      }));
    });
  };
  add(Fact::Kind::kAttribute, device["attributes"], decode_attribute);
  add(Fact::Kind::kCapacity, device["capacity"], decode_capacity_value);
  facts.shrink_to_fit();
  return std::make_shared<const Facts>(std::move(facts));
}

void decode_slice(const Field& object, ResourceSlice& decoded) {
  const Field spec = object["spec"];
  decoded.driver = spec["driver"].required_text();
  decoded.devices = {{.facts = std::make_shared<const Facts>(1, driver_fact(decoded.driver, false)),
                      .left_out = LeftOut::kUnreadable}};
  decoded.reach = decode_reach(spec);
  const Field pool = spec["pool"];
  decoded.pool = pool["name"].required_text();
  decoded.pool_generation = pool["generation"].int64();
  decoded.pool_slices = pool["resourceSliceCount"].int32(0, 1);
  const bool is_unknown = has_unknown(pool, {"name", "generation", "resourceSliceCount"}) ||
                          has_unknown(spec, {"driver", "pool", "nodeName", "nodeSelector", "allNodes",
                                             "perDeviceNodeSelection", "devices", "sharedCounters"});
  const bool per_device = spec["perDeviceNodeSelection"].boolean();
  check_one_reach(spec, decoded.reach, per_device);
  const Field sets = spec["sharedCounters"];
  if (has_unknown_in_sets(sets, "name")) sets.reject("has a field that Berth does not know");
  decoded.counter_sets = decode_counter_sets(sets, "name");
  std::vector<Device> devices;
  spec["devices"].for_each([&](const Field& device) {
    if (devices.size() == kMaxDevicesPerSlice) device.reject("a slice may have at most 128 devices");
    devices.push_back(decode_device(device, decoded.driver, per_device));
    if (is_unknown && devices.back().left_out == LeftOut::kNo) devices.back().left_out = LeftOut::kUnknownField;
  });
  decoded.devices = std::move(devices);
}

void decode_taint_rule(const Field& object, DeviceTaintRule& decoded) {
  const Field spec = object["spec"];
  const Field selector = spec["deviceSelector"];
  if (!selector.present()) return;
  decoded.driver = selector["driver"].text();
  decoded.pool = selector["pool"].text();
  decoded.device = selector["device"].text();
  // If the taint cannot be read, this one keeps the devices out of use.
  decoded.taints = {{"berth.scheduling/unreadable-rule"}};
  const Field taint = spec["taint"];
  if (has_unknown(spec, {"deviceSelector", "taint"}) || has_unknown(selector, {"driver", "pool", "device"}) ||
      has_unknown_in_taint(taint))
    spec.reject("has a field that Berth does not know");
  std::vector<Taint> taints;
  add_device_taint(taint, taints);
  decoded.taints = std::move(taints);
}

}  // namespace berth::devices
