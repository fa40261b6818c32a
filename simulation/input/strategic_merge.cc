#include "simulation/input/strategic_merge.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <string>

namespace berth::simulation {
namespace {

using nlohmann::json;

// The member that identifies an item of the list `name`, or null if the list is replaced whole.
const char* merge_key_of(const std::string& name) {
  static const std::map<std::string, const char*> keys = {{"conditions", "type"},
                                                          {"containers", "name"},
                                                          {"env", "name"},
                                                          {"hostAliases", "ip"},
                                                          {"imagePullSecrets", "name"},
                                                          {"initContainers", "name"},
                                                          {"ownerReferences", "uid"},
                                                          {"ports", "containerPort"},
                                                          {"resourceClaims", "name"},
                                                          {"schedulingGates", "name"},
                                                          {"topologySpreadConstraints", "topologyKey"},
                                                          {"volumeDevices", "devicePath"},
                                                          {"volumeMounts", "mountPath"},
                                                          {"volumes", "name"}};
  const auto found = keys.find(name);
  return found != keys.end() ? found->second : nullptr;
}

const json& member_of(const json& object, const std::string& name) {
  static const json none;
  return object.is_object() && object.contains(name) ? object[name] : none;
}

const json& item_like(const json& list, const char* key, const json& item) {
  static const json none;
  if (!list.is_array()) return none;
  const auto found = std::ranges::find_if(list, [&](const json& each) { return member_of(each, key) == item[key]; });
  return found != list.end() ? *found : none;
}

// Two spread constraints may share a topology key, and two ports a number. Such a list cannot be merged by item.
bool is_keyed_by(const json& list, const char* key) {
  return list.is_array() && std::ranges::all_of(list, [&](const json& item) {
           return !member_of(item, key).is_null() && &item_like(list, key, item) == &item;
         });
}

json merge_lists(const json& current, const json& applied, const json& last_applied, const char* key) {
  json merged = json::array();
  for (const json& item : applied) {
    json& added = merged.emplace_back(item_like(current, key, item));
    merge_applied(added, item, item_like(last_applied, key, item), true);
  }
  for (const json& item : current) {
    if (item_like(applied, key, item).is_null() && item_like(last_applied, key, item).is_null()) merged.push_back(item);
  }
  return merged;
}

}  // namespace

void merge_applied(json& current, const json& applied, const json& last_applied, bool has_merge_keys) {
  if (!applied.is_object()) {
    current = applied;
    return;
  }
  if (!current.is_object()) current = json::object();
  if (last_applied.is_object()) {
    for (const auto& entry : last_applied.items()) {
      if (!applied.contains(entry.key())) current.erase(entry.key());
    }
  }
  for (const auto& entry : applied.items()) {
    const std::string& name = entry.key();
    const char* key = has_merge_keys ? merge_key_of(name) : nullptr;
    if (entry.value().is_null()) {
      current.erase(name);
    } else if (key != nullptr && is_keyed_by(entry.value(), key) && is_keyed_by(member_of(current, name), key)) {
      current[name] = merge_lists(current[name], entry.value(), member_of(last_applied, name), key);
    } else {
      merge_applied(current[name], entry.value(), member_of(last_applied, name), has_merge_keys);
    }
  }
}

}  // namespace berth::simulation
