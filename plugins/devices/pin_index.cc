#include "plugins/devices/pin_index.h"

#include <algorithm>

#include "framework/model/cache_key.h"

namespace berth::devices {
namespace {

// Most attributes, such as a model's name, are asked for by a few needs only, and are not worth a pass over all
// devices.
constexpr std::size_t kQuestionsBeforeIndexing = 8;
constexpr std::size_t kFewNodes = Inventory::kMostNodesToTell;

Match match_if_cheap(std::span<const std::shared_ptr<Selector>> selectors, const Description& description) {
  for (const std::shared_ptr<Selector>& each : selectors) {
    if (each->is_compiled() && each->recall(description) == Match::kUnknown && each->worst_cost() <= kCheapCost)
      each->evaluate(description, kCheapCost);
    if (const Match match = each->known(description); match != Match::kYes) return match;
  }
  return Match::kYes;
}

}  // namespace

std::optional<std::vector<NodeId>> PinIndex::nodes_for(const Need& need) {
  // A request for all devices, or for too many, can be an error on any node.
  if (need.most_devices().value_or(kMaxDevicesPerClaim + 1) > kMaxDevicesPerClaim) return std::nullopt;
  if (need.steps.empty() || need.steps.front().end_choice != 1 ||
      !need.steps.front().request->extended_resource.empty())
    return std::nullopt;
  const std::span<const std::shared_ptr<Selector>> selectors = need.choices.front().selectors;
  for (std::size_t i = selectors.size(); i-- > need.choices.front().device_class->selectors.size();) {
    for (const Pin& pin : selectors[i]->pins()) {
      if (std::optional<std::vector<NodeId>> nodes = nodes_for(selectors.first(i), pin)) return nodes;
    }
  }
  return std::nullopt;
}

std::optional<std::vector<NodeId>> PinIndex::nodes_for(std::span<const std::shared_ptr<Selector>> earlier,
                                                       const Pin& pin) {
  std::string key = CacheKey::of(pin.attribute);
  for (const auto& each : earlier) key += CacheKey::of(reinterpret_cast<std::uintptr_t>(each.get()));
  Values& values = values_[key];
  if (values.questions++ == 0) values.selectors.assign(earlier.begin(), earlier.end());
  if (values.questions < kQuestionsBeforeIndexing || !bring_up_to_date(values, pin.attribute)) return std::nullopt;
  std::vector<NodeId> nodes;
  const auto add = [&](std::span<const std::uint64_t> slices) {
    return std::ranges::all_of(slices, [&](std::uint64_t serial) {
      const absl::flat_hash_set<NodeId>* reached = inventory_.nodes_of_slice(serial);
      if (reached != nullptr && nodes.size() + reached->size() > kFewNodes) return false;
      if (reached != nullptr) nodes.insert(nodes.end(), reached->begin(), reached->end());
      return true;
    });
  };
  const auto add_value = [&](const std::string& value) {
    const auto found = values.by_value.find(value);
    return found == values.by_value.end() || add({found->second.data(), found->second.size()});
  };
  if (!std::ranges::all_of(pin.values, add_value) || !add({values.irregular.data(), values.irregular.size()}) ||
      !add(inventory_.doubtful_slices()))
    return std::nullopt;
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

// False if too many slices are irregular.
bool PinIndex::bring_up_to_date(Values& values, const std::string& attribute) {
  if (values.slices_read > 2 * inventory_.slice_count() + kFewNodes)
    values = {std::move(values.selectors), values.questions};
  const auto has_gone = [&](std::uint64_t serial) { return inventory_.nodes_of_slice(serial) == nullptr; };
  values.irregular.erase(std::remove_if(values.irregular.begin(), values.irregular.end(), has_gone),
                         values.irregular.end());
  inventory_.for_each_slice_after(values.last_slice, [&](std::uint64_t serial, const Layout& layout) {
    if (values.irregular.size() > kFewNodes) return false;
    for (const Ptr<Description>& each : layout.descriptions) {
      // A device that is left out shows in the message of a need that it matches, whichever request that is.
      const Match match = layout.has_left_out ? Match::kUnknown : match_if_cheap(values.selectors, *each);
      if (match == Match::kNo) continue;
      const cel::Value* value = match == Match::kYes ? each->attribute(attribute) : nullptr;
      const bool is_regular = value != nullptr && value->is(cel::Type::kString);
      Slices& slices = is_regular ? values.by_value[value->text()] : values.irregular;
      if (slices.empty() || slices.back() != serial) slices.push_back(serial);
    }
    values.last_slice = serial;
    ++values.slices_read;
    return true;
  });
  return values.irregular.size() <= kFewNodes;
}

}  // namespace berth::devices
