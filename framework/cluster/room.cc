#include "framework/cluster/room.h"

#include <algorithm>
#include <array>
#include <limits>

namespace berth {
namespace {

void add_up_to_limit(std::int64_t& sum, std::int64_t more) {
  if (__builtin_add_overflow(sum, more, &sum)) sum = std::numeric_limits<std::int64_t>::max();
}

Stock listed_stock(const NodeInfo& node, std::string_view resource, const IsGone& is_gone) {
  Stock stock{node.node->allocatable.get(resource), node.requested.get(resource)};
  if (is_gone) {
    stock.used = 0;
    for (const Pod* pod : node.pods) add_up_to_limit(stock.used, is_gone(*pod) ? 0 : pod->requests().get(resource));
  }
  stock.free = stock.capacity - std::min(std::max<std::int64_t>(stock.used, 0), stock.capacity);
  return stock;
}

}  // namespace

RoomSource* Room::source_of(std::string_view resource) const {
  const auto found = std::ranges::find_if(sources_, [&](const RoomSource* each) { return each->counts(resource); });
  return found != sources_.end() ? *found : nullptr;
}

Stock Room::stock(const NodeInfo& node, std::string_view resource, const IsGone& is_gone) const {
  RoomSource* source = node.node->allocatable.get(resource) > 0 ? nullptr : source_of(resource);
  return source != nullptr ? source->stock(std::array{&node}, resource, is_gone)
                           : listed_stock(node, resource, is_gone);
}

Stock Room::stock(std::span<const NodeId> nodes, std::string_view resource) const {
  Stock sum;
  const auto add = [&](const Stock& more) {
    for (const auto part : {&Stock::capacity, &Stock::used, &Stock::free}) add_up_to_limit(sum.*part, more.*part);
  };
  RoomSource* source = source_of(resource);
  std::vector<const NodeInfo*> unlisted;
  for (const NodeId id : nodes) {
    const NodeInfo& node = cluster_.node(id);
    if (source != nullptr && node.node->allocatable.get(resource) <= 0) {
      unlisted.push_back(&node);
    } else {
      add(listed_stock(node, resource, nullptr));
    }
  }
  if (!unlisted.empty()) add(source->stock(unlisted, resource, nullptr));
  return sum;
}

std::uint64_t Room::stock_revision(std::string_view resource) const {
  std::uint64_t sum = revision_;
  for (const RoomSource* each : sources_) sum += each->stock_revision(resource);
  return sum;
}

Resources Room::from_sources(const Pod& pod, const NodeInfo* node, RoomSource::Bound bound) const {
  Resources extras;
  for (RoomSource* each : sources_) each->add_needs(pod, node, bound, extras);
  return extras;
}

Resources Room::taken_by(const Pod& pod, const NodeInfo* node) const {
  Resources taken = pod.requests();
  if (&pod == leaver_) return taken += leavers_extras_;
  if (const auto found = extras_.find(pod.uid); found != extras_.end()) return taken += found->second;
  const Resources extras = from_sources(pod, node, RoomSource::Bound::kMost);
  // A placed pod that has no entry took nothing when it was last counted.
  if (extras != Resources() && cluster_.find_placed(pod.uid) == nullptr) taken += extras;
  return taken;
}

Resources Room::needed_by(const Pod& pod) const {
  return from_sources(pod, nullptr, RoomSource::Bound::kLeast) += pod.requests();
}

bool Room::is_being_freed(const NodeInfo& node) const {
  return std::ranges::any_of(sources_, [&](const RoomSource* each) { return each->is_being_freed(node); });
}

void Room::suppose_gone(const Pod& pod, bool is_gone) {
  for (RoomSource* each : sources_) each->suppose_gone(pod, is_gone);
}

std::vector<std::string> Room::resources() const {
  std::vector<std::string> names;
  for (const RoomSource* each : sources_) std::ranges::move(each->resources(), std::back_inserter(names));
  return names;
}

bool Room::serves(std::string_view profile, std::string_view resource) const {
  return std::ranges::any_of(sources_, [&](const RoomSource* each) { return each->serves(profile, resource); });
}

void Room::add(RoomSource& source) {
  sources_.push_back(&source);
  resources_changed();
}

void Room::resources_changed() {
  ++revision_;
  changed_in_epoch_ = cluster_.epoch();
  cluster_.for_each_node([&](const NodeInfo& node) {
    for (const Pod* pod : node.pods) recount(*pod, node);
  });
}

void Room::recount(const Pod& placed, const NodeInfo& node) {
  Resources extras = from_sources(placed, &node, RoomSource::Bound::kMost);
  const auto known = extras_.find(placed.uid);
  Resources before = known != extras_.end() ? known->second : Resources();
  if (extras == before) return;
  extras_.insert_or_assign(placed.uid, std::move(extras));
  before += placed.requests();
  for (const Recounted& listener : listeners_) listener(placed, node, before);
}

void Room::pod_added(const Pod& pod, const NodeInfo& node) {
  forget_leaver();
  if (Resources extras = from_sources(pod, &node, RoomSource::Bound::kMost); extras != Resources())
    extras_.try_emplace(pod.uid, std::move(extras));
}

void Room::node_changed(const NodeInfo& /*info*/, const Node* /*before*/) {
  is_node_going_ = false;
  forget_leaver();
}

void Room::pod_removed(const Pod& pod, const NodeInfo& /*node*/) {
  if (!is_node_going_) pod_left_unknown_node(pod);
}

void Room::pod_left_unknown_node(const Pod& pod) {
  leaver_ = &pod;
  const auto known = extras_.find(pod.uid);
  leavers_extras_ = known != extras_.end() ? std::move(extras_.extract(known).mapped()) : Resources();
}

}  // namespace berth
