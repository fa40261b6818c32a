#include "plugins/devices/supply_key.h"

#include <algorithm>

namespace berth::devices {
namespace {

constexpr std::size_t kMostLayoutsKept = 2048;

// Such a rule can tell the slice from another of the same layout.
bool is_singled_out(const ResourceSlice& slice, std::span<const Ptr<DeviceTaintRule>> rules) {
  return std::ranges::any_of(rules, [&](const Ptr<DeviceTaintRule>& rule) {
    return rule->pool.empty() ? !rule->device.empty() : rule->pool == slice.pool;
  });
}

}  // namespace

DeviceSet SupplyKeys::wanted_in(const Layout& layout) {
  if (const auto found = wanted_.find(layout.serial); found != wanted_.end()) return found->second;
  DeviceSet wanted = layout.is_unreadable ? only_device(0) : 0;
  bool is_final = true;
  for (std::size_t i = 0; i < layout.descriptions.size(); ++i) {
    for (const Need::Choice& choice : need_.choices) {
      const Match match = choice.known(*layout.descriptions[i]);
      if (match != Match::kNo) wanted |= only_device(i);
      is_final &= match != Match::kUnknown;
    }
  }
  if (wanted_.size() == kMostLayoutsKept) wanted_.clear();
  if (is_final) wanted_.emplace(layout.serial, wanted);
  return wanted;
}

const SupplyKey& SupplyKeys::of(const Outline& outline, const Node& node) {
  key_.clear();
  key_.push_back(outline.unusable_pool != nullptr ? 1 : 0);
  for (const Need::Step& step : need_.steps) {
    if (!step.request->extended_resource.empty()) key_.push_back(step.request->is_void_on(node) ? 1 : 0);
  }
  for (const Outline::Part& part : outline.parts) {
    const DeviceSet wanted = wanted_in(*part.layout) & part.reachable;
    if (wanted == 0) continue;
    const bool is_named = !outline.taint_rules.empty() && is_singled_out(*part.slice, outline.taint_rules);
    key_.push_back((is_named ? part.serial : part.layout->serial) << 1U | (part.duplicate != nullptr ? 1U : 0U));
    for (const DeviceSet set : {wanted, wanted & part.taken}) {
      key_.push_back(static_cast<std::uint64_t>(set));
      key_.push_back(static_cast<std::uint64_t>(set >> 64U));
    }
  }
  return key_;
}

}  // namespace berth::devices
