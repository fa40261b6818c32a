#include "framework/plugin/registry.h"

#include <algorithm>

namespace berth {

void Registry::add(Entry entry) {
  BERTH_CHECK(find(entry.name) == nullptr);
  entries_.push_back(std::move(entry));
}

const Registry::Entry* Registry::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.name == name || std::ranges::count(entry.aliases, name) > 0; });
  return found != entries_.end() ? &*found : nullptr;
}

Schema Registry::schema(const PluginNames& enabled) const {
  Schema schema = Schema::core();
  const auto add_once = [](std::vector<ExtraField>& fields, const ExtraField& field) {
    if (std::ranges::count(fields, field) == 0) fields.push_back(field);
  };
  for (const auto& [plugin, kind] : kinds_) {
    if (!enabled.contains(plugin) || schema.find(kind.type) != nullptr) continue;
    // Plugins that read one kind must share its C++ type.
    BERTH_CHECK(schema.find(kind.api_version, kind.name) == nullptr);
    schema.kinds.push_back(kind);
  }
  for (const auto& [plugin, field] : pod_fields_) {
    if (enabled.contains(plugin)) add_once(schema.pod_fields, field);
  }
  for (const auto& [plugin, field] : node_fields_) {
    if (enabled.contains(plugin)) add_once(schema.node_fields, field);
  }
  for (const auto& [plugin, right] : rights_) {
    if (enabled.contains(plugin)) schema.rights.push_back(right);
  }
  return schema;
}

}  // namespace berth
