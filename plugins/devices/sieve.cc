#include "plugins/devices/sieve.h"

#include <algorithm>
#include <limits>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"

namespace berth::devices {
namespace {

constexpr std::size_t kMostLayoutsKept = 2048;
constexpr std::size_t kMostKindsKept = 4096;

// Such a rule can tell the slice's devices from others of their kinds.
bool is_singled_out(const ResourceSlice& slice, std::span<const Ptr<DeviceTaintRule>> rules) {
  return std::ranges::any_of(rules, [&](const Ptr<DeviceTaintRule>& rule) {
    return rule->pool.empty() ? !rule->device.empty() : rule->pool == slice.pool;
  });
}

}  // namespace

Sieve::Sieve(const Need& need)
    : need_(need),
      most_of_a_kind_(need.most_devices().value_or(std::numeric_limits<std::size_t>::max())),
      reads_capacities_(
          std::ranges::any_of(need.choices, [](const Need::Choice& each) { return !each.option->capacity.empty(); })) {}

void Sieve::sort_device(const Device& device, const Description& description, DeviceSet place, Sorted& sorted) {
  traits_.clear();
  // Nothing is known of the devices of an unreadable slice.
  bool is_wanted = device.left_out == LeftOut::kUnreadable;
  bool has_kind = !is_wanted && !device.consumes;
  for (const Need::Choice& choice : need_.choices) {
    const Match match = choice.recall(description);
    const auto is_tolerated = [&](const Taint& taint) { return tolerates(choice.option->tolerations, taint); };
    is_wanted |= match != Match::kNo;
    has_kind &= match != Match::kUnknown;
    sorted.is_provisional |= match == Match::kUnknown;
    traits_ +=
        static_cast<char>(static_cast<int>(match) * 2 + (std::ranges::all_of(device.taints, is_tolerated) ? 1 : 0));
  }
  if (!is_wanted) return;
  sorted.wanted |= place;
  if (!has_kind) {
    sorted.without_kind |= place;
    return;
  }
  const Ptr<Capacities> capacities = device.is_shared || reads_capacities_ ? device.capacities : nullptr;
  traits_ += CacheKey::of(device.left_out, description.facts().front()->serial,
                          reinterpret_cast<std::uintptr_t>(capacities.get()));
  for (const Constraint* constraint : need_.constraints) traits_ += description.attribute_key(constraint->attribute);
  if (kinds_.size() == kMostKindsKept) kinds_.clear();
  const auto [known, is_new] = kinds_.try_emplace(traits_, last_kind_ + 1, capacities);
  last_kind_ += is_new ? 1 : 0;
  const Kind kind = known->second.first;
  auto* entry = std::ranges::find(sorted.kinds, kind, &std::pair<Kind, DeviceSet>::first);
  if (entry == sorted.kinds.end()) entry = &sorted.kinds.emplace_back(kind, 0);
  entry->second |= place;
}

// Good until the next call.
const Sieve::Sorted& Sieve::sorted(const Part& part) {
  if (const auto found = by_layout_.find(part.layout->serial); found != by_layout_.end()) return found->second;
  provisional_ = {};
  for (std::size_t i = 0; i < part.slice->devices.size(); ++i)
    sort_device(part.slice->devices[i], *part.layout->descriptions[i], only_device(i), provisional_);
  if (provisional_.is_provisional) return provisional_;
  if (by_layout_.size() == kMostLayoutsKept) by_layout_.clear();
  return by_layout_.emplace(part.layout->serial, provisional_).first->second;
}

DeviceSet Sieve::without_kind(const Part& part, const Sorted& sorted, const Outline& outline) {
  const DeviceSet wanted = sorted.wanted & part.reachable;
  if (wanted == 0 || part.duplicate != nullptr || is_singled_out(*part.slice, outline.taint_rules)) return wanted;
  return wanted & (sorted.without_kind | (part.in_use & part.layout->shared));
}

DeviceSet Sieve::first_of_each_kind(const Part& part, const Sorted& sorted, DeviceSet among) {
  DeviceSet kept = 0;
  for (const auto& [kind, devices] : sorted.kinds) {
    std::array<std::size_t, 2>& counts = kept_[kind];
    for (const bool is_taken : {false, true}) {
      DeviceSet left = devices & among & (is_taken ? part.taken : ~part.taken);
      for (std::size_t& count = counts.at(is_taken ? 1 : 0); left != 0 && count < most_of_a_kind_; ++count) {
        kept |= left & -left;
        left &= left - 1;
      }
    }
  }
  return kept;
}

const Supply& Sieve::supply_of(const Outline& outline, const Node& node) {
  kept_.clear();
  supply_.fill(outline, node, [&](const Part& part) {
    const Sorted& devices = sorted(part);
    const DeviceSet singular = without_kind(part, devices, outline);
    return singular | first_of_each_kind(part, devices, part.reachable & ~singular);
  });
  return supply_;
}

// A device with a kind gives an even word. A part that goes by its identity gives an odd one and three more.
const SupplyKey& Sieve::key_of(const Outline& outline, const Node& node) {
  kept_.clear();
  key_.has_wide_parts = key_.spans_nodes = key_.is_provisional = false;
  std::vector<std::uint64_t>& words = key_.words;
  words.assign({outline.faults.first != nullptr ? 1U : 0U, outline.faults.skipped != nullptr ? 1U : 0U});
  for (const Need::Step& step : need_.steps) {
    if (!step.request->extended_resource.empty()) words.push_back(step.request->is_void_on(node) ? 1 : 0);
  }
  for (const Part& part : outline.parts) {
    const Sorted& devices = sorted(part);
    if ((devices.wanted & part.reachable) == 0) continue;
    key_.has_wide_parts |= part.is_wide;
    key_.is_provisional |= devices.is_provisional;
    key_.spans_nodes |= part.spans_nodes;
    if (part.is_wide || part.spans_nodes || without_kind(part, devices, outline) != 0) {
      words.insert(words.end(),
                   {part.serial << 2U | (part.duplicate != nullptr ? 3U : 1U), part.is_wide ? 0 : part.pool_version,
                    static_cast<std::uint64_t>(part.reachable), static_cast<std::uint64_t>(part.reachable >> 64U)});
      continue;
    }
    for_each_place(first_of_each_kind(part, devices, part.reachable), [&](std::size_t place) {
      const auto has_it = [&](const auto& each) { return (each.second & only_device(place)) != 0; };
      const Kind kind = std::ranges::find_if(devices.kinds, has_it)->first;
      words.push_back(kind << 2U | ((part.taken & only_device(place)) != 0 ? 2U : 0U));
    });
  }
  return key_;
}

}  // namespace berth::devices
