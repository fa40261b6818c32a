#include "plugins/packing/removal_rules.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "plugins/moves/movable.h"
#include "plugins/packing/destinations.h"
#include "plugins/volumes/storage.h"

namespace berth::packing {
namespace {

// Drivers name a node by labels of their own, so any label that must have one value may be its hostname.
std::vector<std::pair<std::string, std::string>> homes_of_volume(const Object* object) {
  const auto* volume = object_as<PersistentVolume>(object);
  if (volume == nullptr || !volume->claim || !volume->node_affinity) return {};
  std::vector<std::pair<std::string, std::string>> homes;
  for (const NodeSelectorTerm& term : volume->node_affinity->terms) {
    for (const Requirement& each : term.expressions) {
      if (each.op == Operator::kIn && each.values.size() == 1) homes.emplace_back(each.values.front(), volume->name);
    }
  }
  return homes;
}

}  // namespace

void RemovalRules::object_changed(const Object* before, const Object* after) {
  for (const auto& home : homes_of_volume(before)) local_volumes_.erase(home);
  for (const auto& home : homes_of_volume(after)) local_volumes_.insert(home);
}

std::string RemovalRules::data_on(const Node& node) const {
  const std::string* label = node.labels.find(kHostnameLabel);
  for (const std::string& host : {node.name, label != nullptr ? *label : node.name}) {
    if (const auto found = local_volumes_.lower_bound({host, ""});
        found != local_volumes_.end() && found->first == host)
      return "it holds the data of PersistentVolume " + found->second;
  }
  return "";
}

void RemovalRules::read(const Settings& args) {
  args.allow_only({"priceLabel", "prices", "keepRoomForLossOf"});
  price_label_ = args["priceLabel"].text(price_label_);
  zone_label_ = args["keepRoomForLossOf"].text();
  const Settings prices = args["prices"];
  if (!prices.present()) return;
  const auto* members = std::get_if<SettingValue::Map>(&prices.raw()->value);
  if (members == nullptr) prices.reject("must map instance types to prices");
  for (const SettingValue::Member& each : *members) {
    const double price = prices_[each.name] = prices[each.name].number(0);
    if (!std::isfinite(price) || price < 0) prices[each.name].reject("must be zero or positive");
  }
}

std::optional<double> RemovalRules::price_of(const Node& node) const {
  double price = 0;
  if (const std::string* text = node.labels.find(price_label_))
    return absl::SimpleAtod(*text, &price) && std::isfinite(price) && price >= 0 ? std::optional(price) : std::nullopt;
  const std::string* type = prices_.empty() ? nullptr : node.labels.find("node.kubernetes.io/instance-type");
  const auto found = type != nullptr ? prices_.find(*type) : prices_.end();
  return found != prices_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<const NodeInfo*> RemovalRules::in_order() const {
  std::vector<std::tuple<double, std::ptrdiff_t, double, std::string_view, const NodeInfo*>> ranked;
  cluster_.for_each_node([&](const NodeInfo& node) {
    ranked.emplace_back(-price_of(*node.node).value_or(0), std::ranges::count_if(node.pods, keeps_node_in_use),
                        fullness_of(*node.node, node.requested), node.name(), &node);
  });
  std::ranges::sort(ranked);
  std::vector<const NodeInfo*> nodes;
  nodes.reserve(ranked.size());
  for (const auto& each : ranked) nodes.push_back(std::get<const NodeInfo*>(each));
  return nodes;
}

std::string RemovalRules::lack_of_reserve(const NodeInfo& node, const IsLeaving& is_leaving) const {
  if (zone_label_.empty()) return "";
  Resources spare;
  std::map<std::string_view, Resources> by_zone;
  cluster_.for_each_node([&](const NodeInfo& each) {
    // Empty nodes are about to go, unless they are being drained one by one.
    if (!is_being_tried && !is_in_use(each) && each.nominees.empty()) return;
    const auto is_foreign = [&](const Taint& taint) {
      return taint.effect != TaintEffect::kPreferNoSchedule &&
             std::ranges::count(node.node->taints, taint.key, &Taint::key) == 0;
    };
    if (!is_on_its_way_out(*each.node) && std::ranges::any_of(each.node->taints, is_foreign)) return;
    spare -= each.requested;
    if (each.id == node.id || is_leaving(each) || is_on_its_way_out(*each.node)) {
      for (const Pod* pod : each.pods)
        spare += belongs_to_its_node(*pod) || pod->terminating ? pod->requests() : Resources();
      return;
    }
    spare += each.node->allocatable;
    if (const std::string* zone = each.labels().find(zone_label_)) by_zone[*zone] += each.node->allocatable;
  });
  // The loss of the node's own zone would take the node anyway.
  if (const std::string* own = node.labels().find(zone_label_)) by_zone.erase(*own);
  std::string lack;
  for (const auto& zone : by_zone) {
    node.node->allocatable.for_each([&](std::string_view name, std::int64_t /*amount*/) {
      if (lack.empty() && spare.get(name) < zone.second.get(name))
        lack = fmt::format("its {} would be needed after the loss of {}={}", name, zone_label_, zone.first);
    });
  }
  return lack;
}

}  // namespace berth::packing
