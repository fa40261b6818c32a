#include <algorithm>
#include <array>
#include <map>

#include "framework/json/json_text.h"
#include "framework/json/selectors.h"
#include "plugins/devices/decoders.h"

namespace berth::devices {
namespace {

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

cel::Value decode_capacity(const Field& capacity) {
  const Field value = capacity["value"];
  if (!value.present()) value.reject("must be given");
  const std::string text = value.raw().is_string() ? value.text() : simdjson::minify(value.raw());
  const std::optional<cel::Quantity> quantity = cel::Quantity::parse(text);
  if (!quantity) value.reject("must be a quantity such as 80Gi");
  return cel::Value::of_quantity(quantity->canonical());
}

// Sorts "domain/name" members into a map of maps. A name without a domain belongs to the driver's.
cel::Value by_domain(const Field& members, std::string_view driver, cel::Value (*decode)(const Field&)) {
  std::map<std::string_view, cel::Map> domains;
  members.for_each_member([&](std::string_view name, const Field& member) {
    const std::size_t slash = name.find('/');
    const bool is_bare = slash == std::string_view::npos;
    auto& entries = domains[is_bare ? driver : name.substr(0, slash)].entries;
    // Of two spellings of one name, the qualified one is found first.
    entries.emplace(is_bare ? entries.end() : entries.begin(),
                    cel::Value::of_string(std::string(is_bare ? name : name.substr(slash + 1))), decode(member));
  });
  static const cel::Value unknown_domain = cel::Value::of_map({});
  cel::Map all{.fallback = unknown_domain};
  for (auto& [domain, map] : domains)
    all.entries.emplace_back(cel::Value::of_string(std::string(domain)), cel::Value::of_map(std::move(map)));
  return cel::Value::of_map(std::move(all));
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

bool has_items(const Field& list) {
  bool found = false;
  list.for_each([&](const Field& /*item*/) { found = true; });
  return found;
}

LeftOut why_left_out(const Field& device) {
  bool is_unknown = has_unknown(
      device, {"name", "attributes", "capacity", "nodeName", "nodeSelector", "allNodes", "taints", "bindsToNode",
               "consumesCounters", "bindingConditions", "bindingFailureConditions", "allowMultipleAllocations"});
  device["taints"].for_each([&](const Field& taint) { is_unknown |= has_unknown_in_taint(taint); });
  device["capacity"].for_each_member([&](std::string_view /*name*/, const Field& capacity) {
    is_unknown |= has_unknown(capacity, {"value", "requestPolicy"});
  });
  device["attributes"].for_each_member([&](std::string_view /*name*/, const Field& attribute) {
    is_unknown |= decode_attribute(attribute).is(cel::Type::kNull);
  });
  if (has_items(device["consumesCounters"])) return LeftOut::kCounters;
  if (device["allowMultipleAllocations"].boolean()) return LeftOut::kSharedCapacity;
  if (has_items(device["bindingConditions"])) return LeftOut::kBindingConditions;
  return is_unknown ? LeftOut::kUnknownField : LeftOut::kNo;
}

Device decode_device(const Field& device, const std::string& driver, bool has_own_reach) {
  Device decoded{device["name"].required_text(), R"({"driver":)" + json_string(driver)};
  decoded.left_out = why_left_out(device);
  device["capacity"].for_each_member([](std::string_view /*name*/, const Field& each) { decode_capacity(each); });
  for (const char* part : {"attributes", "capacity", "allowMultipleAllocations"}) {
    if (const Field value = device[part]; value.present())
      decoded.description.append(",\"").append(part).append("\":").append(simdjson::minify(value.raw()));
  }
  decoded.description += '}';
  decoded.description.shrink_to_fit();
  device["taints"].for_each([&](const Field& taint) { add_device_taint(taint, decoded.taints); });
  decoded.binds_to_node = device["bindsToNode"].boolean();
  if (has_own_reach) check_one_reach(device, decoded.reach.emplace(decode_reach(device)), false);
  return decoded;
}

}  // namespace

std::string unknown_member(const Field& object, std::initializer_list<std::string_view> names) {
  std::string path;
  object.for_each_member([&](std::string_view name, const Field& value) {
    if (value.present() && std::ranges::find(names, name) == names.end()) path = value.path();
  });
  return path;
}

void decode_slice(const Field& object, ResourceSlice& decoded) {
  const Field spec = object["spec"];
  decoded.driver = spec["driver"].required_text();
  decoded.devices = {
      {.description = R"({"driver":)" + json_string(decoded.driver) + "}", .left_out = LeftOut::kUnreadable}};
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

cel::Value decode_description(const std::string& description) {
  simdjson::dom::parser parser;
  const Field device(parse_json(parser, description));
  const std::string_view driver = device["driver"].view();
  static const std::array names = {cel::Value::of_string("driver"), cel::Value::of_string("attributes"),
                                   cel::Value::of_string("capacity"),
                                   cel::Value::of_string("allowMultipleAllocations")};
  return cel::Value::of_map({{{names[0], cel::Value::of_string(std::string(driver))},
                              {names[1], by_domain(device["attributes"], driver, decode_attribute)},
                              {names[2], by_domain(device["capacity"], driver, decode_capacity)},
                              {names[3], cel::Value::of_bool(device["allowMultipleAllocations"].boolean())}}});
}

}  // namespace berth::devices
