#include "framework/profile/enabled_plugins.h"

#include "framework/profile/plugin_order.h"

namespace berth {

PluginNames enabled_plugins(const Registry& registry, const SchedulerConfig& config) {
  PluginNames names;
  for (ProfileConfig profile : config.profiles) {
    for (const Registry::Rewrite& rewrite : registry.rewrites()) rewrite(profile);
    for (const PluginOrder::Choice& choice : PluginOrder(registry, profile).all()) names.insert(choice.entry->name);
  }
  return names;
}

Schema schema_for(const Registry& registry, const SchedulerConfig& config) {
  Schema schema = registry.schema(enabled_plugins(registry, config));
  schema.keeps_json = !config.extenders.empty();
  schema.release = config.release;
  return schema;
}

}  // namespace berth
