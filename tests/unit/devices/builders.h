#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "framework/json/selectors.h"
#include "framework/support/input_error.h"
#include "plugins/devices/decoders.h"
#include "plugins/devices/pod_claims.h"
#include "tests/support/objects.h"

// Device objects for tests, written as JSON so that they pass through the real decoders. The driver is "gpu", and
// claims are in namespace "default".
namespace berth::devices {

using nlohmann::json;

// As a watch delivers it: a malformed object comes back marked unreadable.
template <class T>
Ptr<T> decoded(const json& object, void (*decode)(const Field&, T&)) {
  simdjson::dom::parser parser;
  const Field root(parse_json(parser, object.dump()));
  const auto made = std::make_shared<T>();
  static_cast<Meta&>(*made) = decode_meta(root["metadata"], std::is_same_v<T, ResourceClaim>);
  try {
    decode(root, *made);
  } catch (const InputError& error) {
    made->unreadable = error.what();
  }
  return made;
}

inline json selectors_json(const std::vector<std::string>& expressions) {
  json list = json::array();
  for (const std::string& each : expressions) list.push_back({{"cel", {{"expression", each}}}});
  return list;
}

inline Ptr<DeviceClass> make_class(const std::string& name = "gpu", json spec = json::object()) {
  spec["selectors"] = selectors_json({"device.driver == '" + name + "'"});
  return decoded({{"metadata", {{"name", name}}}, {"spec", spec}}, decode_class);
}

// Named d0, d1 and so on, with the attributes `index` and `numa`, which is the index divided by `per_numa`.
inline json numbered_devices(int count, int per_numa = 4) {
  json list = json::array();
  for (int i = 0; i < count; ++i) {
    list.push_back({{"name", "d" + std::to_string(i)},
                    {"attributes", {{"index", {{"int", i}}}, {"numa", {{"int", i / per_numa}}}}}});
  }
  return list;
}

// `amounts` is {"memory": 4}, and so on.
inline json with_values(const json& amounts) {
  json wrapped = json::object();
  for (const auto& [name, amount] : amounts.items()) wrapped[name]["value"] = amount.dump();
  return wrapped;
}

// For a slice's sharedCounters, and for a device's consumesCounters.
inline json counter_set(const std::string& name, const json& amounts) {
  return {{"name", name}, {"counters", with_values(amounts)}};
}
inline json consumption(const std::string& set, const json& amounts) {
  return {{"counterSet", set}, {"counters", with_values(amounts)}};
}

// Makes it allow several allocations.
inline json shared_device(json device, int memory) {
  device.update({{"allowMultipleAllocations", true}, {"capacity", with_values({{"memory", memory}})}});
  return device;
}

// A whole pool, named like its node. `patch` is merged into the spec.
inline Ptr<ResourceSlice> make_slice(const std::string& node, const json& list, const json& patch = json::object()) {
  json spec = {
      {"driver", "gpu"}, {"nodeName", node}, {"pool", {{"name", node}, {"resourceSliceCount", 1}}}, {"devices", list}};
  spec.merge_patch(patch);
  return decoded({{"metadata", {{"name", node + "-" + spec["driver"].get<std::string>()}}}, {"spec", spec}},
                 decode_slice);
}

// A count of 0 asks for all.
inline json ask_for(const std::string& name, int count, const std::vector<std::string>& expressions = {}) {
  json exactly = {{"deviceClassName", "gpu"}, {"selectors", selectors_json(expressions)}, {"count", count}};
  if (count == 0) exactly["allocationMode"] = "All";
  return {{"name", name}, {"exactly", exactly}};
}

inline json ask_for_share(const std::string& name, int memory, int count = 1) {
  json request = ask_for(name, count);
  request["exactly"]["capacity"]["requests"]["memory"] = std::to_string(memory);
  return request;
}

inline json claim_json(const std::string& name, const std::vector<json>& requests,
                       const std::vector<json>& constraints = {}) {
  return {{"metadata", {{"name", name}, {"uid", "uid-" + name}, {"resourceVersion", "1"}}},
          {"spec", {{"devices", {{"requests", requests}, {"constraints", constraints}}}}}};
}

// A claim that has the device or, with `memory`, a share of it.
inline json allocated_claim(const std::string& name, const std::string& pool, const std::string& device,
                            std::optional<int> memory = std::nullopt) {
  json result = {{"request", "r"}, {"driver", "gpu"}, {"pool", pool}, {"device", device}};
  if (memory) result.update({{"shareID", name}, {"consumedCapacity", {{"memory", std::to_string(*memory)}}}});
  json claim = claim_json(name, {ask_for("r", 1)});
  claim["status"]["allocation"]["devices"]["results"].push_back(result);
  return claim;
}

inline PodPtr pod_with_claims(const std::string& name, const std::vector<std::string>& claims,
                              PodShape shape = make_shape()) {
  json entries = json::array();
  for (const std::string& each : claims) entries.push_back({{"name", each}, {"resourceClaimName", each}});
  shape.has_resource_claims = true;
  const auto pod = std::make_shared<Pod>(*make_pod(name, std::move(shape)));
  pod->fields.set(kClaimsField, entries.dump());
  return pod;
}

}  // namespace berth::devices
