#include "framework/profile/plugin_order.h"

#include <algorithm>

namespace berth {
namespace {

using Choice = PluginOrder::Choice;

const Choice* find(const std::vector<Choice>& choices, const Registry::Entry* entry) {
  const auto found = std::ranges::find(choices, entry, &Choice::entry);
  return found != choices.end() ? &*found : nullptr;
}

}  // namespace

const Registry::Entry& entry_for(const Registry& registry, const PluginRef& plugin) {
  const Registry::Entry* entry = registry.find(plugin.name);
  if (entry == nullptr) plugin.source.reject("unknown plugin \"" + plugin.name + "\"");
  return *entry;
}

PluginOrder::Lists PluginOrder::resolve(const Registry& registry, const PluginSet& set) {
  Lists lists;
  for (const PluginRef& plugin : set.enabled) {
    const Registry::Entry* entry = &entry_for(registry, plugin);
    if (find(lists.enabled, entry) != nullptr) plugin.source.reject("plugin \"" + plugin.name + "\" is enabled twice");
    if (plugin.weight < 0) plugin.source.reject("the weight of \"" + plugin.name + "\" is negative");
    lists.enabled.push_back({entry, std::max(plugin.weight, 1), plugin.source});
  }
  for (const PluginRef& plugin : set.disabled) {
    if (plugin.name == "*") {
      lists.all_disabled = true;
    } else if (const Registry::Entry* entry = registry.find(plugin.name)) {
      lists.disabled.push_back({entry});
    }
  }
  return lists;
}

PluginOrder::PluginOrder(const Registry& registry, const ProfileConfig& config) {
  const Lists multi = resolve(registry, config.multi_point);
  for (const Registry::Entry& entry : registry.entries()) {
    if (!entry.on_by_default || multi.all_disabled || find(multi.disabled, &entry) != nullptr) continue;
    const Choice* named = find(multi.enabled, &entry);
    multi_point_.push_back(named != nullptr ? *named : Choice{&entry, entry.default_weight});
  }
  for (const Choice& choice : multi.enabled) {
    if (find(multi_point_, choice.entry) == nullptr) multi_point_.push_back(choice);
  }
  for (const PluginSet& set : config.points) points_.push_back(resolve(registry, set));
}

std::vector<Choice> PluginOrder::all() const {
  std::vector<Choice> choices = multi_point_;
  for (const Lists& lists : points_) choices.insert(choices.end(), lists.enabled.begin(), lists.enabled.end());
  return choices;
}

const std::vector<Choice>& PluginOrder::named_at(Point point) const {
  return points_[static_cast<std::size_t>(point)].enabled;
}

std::vector<Choice> PluginOrder::at(Point point) const {
  const Lists& lists = points_[static_cast<std::size_t>(point)];
  if (lists.all_disabled) return lists.enabled;
  const auto inherited = [&](const Choice& choice) {
    return find(multi_point_, choice.entry) != nullptr && find(lists.disabled, choice.entry) == nullptr;
  };
  // First come the multiPoint plugins that this point names again, then the other multiPoint plugins, then the rest.
  std::vector<Choice> order;
  std::ranges::copy_if(lists.enabled, std::back_inserter(order), inherited);
  std::ranges::copy_if(multi_point_, std::back_inserter(order),
                       [&](const Choice& choice) { return inherited(choice) && !find(lists.enabled, choice.entry); });
  std::ranges::copy_if(lists.enabled, std::back_inserter(order), std::not_fn(inherited));
  return order;
}

}  // namespace berth
