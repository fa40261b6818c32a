#include "plugins/gangs/kept_room.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "framework/json/field.h"
#include "framework/json/json_text.h"
#include "framework/model/cache_key.h"
#include "framework/support/input_error.h"

namespace berth::gangs {
namespace {

// A pod's annotations may take 256 KiB together.
constexpr std::size_t kMostEncodedBytes = 128U << 10U;

}  // namespace

std::string KeptRoom::encode() const {
  std::map<std::string, nlohmann::json> parts;  // Nodes with equal amounts share one.
  std::size_t bytes = 0;
  for (const auto& [node, amounts] : by_node) {
    nlohmann::json each;
    amounts.for_each(
        [&](std::string_view name, std::int64_t amount) { each[std::string(name)] = format_amount(name, amount); });
    const auto [part, is_new] = parts.try_emplace(json_text(each), nlohmann::json{{"each", each}});
    part->second["nodes"].push_back(node);
    bytes += node.size() + 3 + (is_new ? part->first.size() + 24 : 0);
    if (bytes > kMostEncodedBytes) break;
  }
  nlohmann::json record = {{"room", nlohmann::json::array()}};
  for (const auto& [key, part] : parts) record["room"].push_back(part);
  for (auto each = devices.begin(); each != devices.end() && bytes <= kMostEncodedBytes; ++each) {
    nlohmann::json& list = record["devices"][each->first];
    for (const devices::Use& use : each->second) list.push_back(use.text());
    bytes += each->first.size() + 4 + json_text(list).size();
  }
  if (lent_until != Time()) record["lentUntil"] = format_time(lent_until);
  return json_text(record);
}

std::optional<KeptRoom> KeptRoom::decode(const std::string& text) try {
  simdjson::dom::parser parser;
  const Field record(parse_json(parser, text));
  KeptRoom kept{.lent_until = record["lentUntil"].time({})};
  record["room"].for_each([&](const Field& part) {
    Resources amounts;
    part["each"].for_each_member(
        [&](std::string_view name, const Field& amount) { amounts.set(name, to_amount(name, amount.quantity())); });
    for (std::string& node : part["nodes"].texts()) kept.by_node[std::move(node)] = amounts;
  });
  record["devices"].for_each_member([&](std::string_view node, const Field& list) {
    for (const std::string& use : list.texts()) kept.devices[std::string(node)].push_back(devices::Use::parse(use));
  });
  return kept;
} catch (const InputError&) {
  return std::nullopt;
}

Resources KeptRoom::idle(const Cluster& cluster, const Room& room) const {
  Resources sum;
  for (const auto& [name, amounts] : by_node) {
    const NodeInfo* node = cluster.find_node(name);
    if (node == nullptr) continue;
    amounts.for_each([&](std::string_view resource, std::int64_t amount) {
      sum.set(resource, sum.get(resource) + std::min(amount, room.stock(*node, resource).free));
    });
  }
  return sum;
}

bool KeptRoom::is_usable_by_others(const Cluster& cluster, const Room& room) const {
  return std::ranges::any_of(by_node, [&](const auto& kept) {
    const NodeInfo* node = cluster.find_node(kept.first);
    bool has_all = node != nullptr;
    kept.second.for_each([&](std::string_view resource, std::int64_t /*amount*/) {
      has_all = has_all && room.stock(*node, resource).free > 0;
    });
    return has_all;
  });
}

RoomToLeave::RoomToLeave(Cluster& cluster, const Pod& pod, std::vector<std::shared_ptr<const KeptRoom>> kept)
    : needs_(cluster.index<Room>().taken_by(pod)),
      kept_(std::move(kept)),
      devices_(cluster.index<devices::GroupDevices>()) {
  if (std::ranges::any_of(kept_, [](const auto& each) { return !each->devices.empty(); }))
    claims_ = devices_.need_of(pod);
}

devices::Uses RoomToLeave::devices_on(const NodeInfo& node) const {
  devices::Uses uses;
  for (const auto& each : kept_) {
    if (const auto found = each->devices.find(node.name()); found != each->devices.end())
      std::ranges::copy(found->second, std::back_inserter(uses));
  }
  return uses;
}

std::int32_t RoomToLeave::first_in_the_way(const Room& room, const NodeInfo& node) const {
  std::int32_t first = 0;
  Resources kept;
  for (std::size_t i = kept_.size(); i-- > 0;) {
    const auto found = kept_[i]->by_node.find(node.name());
    if (found == kept_[i]->by_node.end()) continue;
    kept += found->second;
    first = static_cast<std::int32_t>(i + 1);
  }
  bool fits = true;
  kept.for_each([&](std::string_view resource, std::int64_t amount) {
    const std::int64_t need = needs_.get(resource);
    fits = fits && (need <= 0 || amount <= room.stock(node, resource).free - need);
  });
  if (first != 0 && fits && claims_) fits = !devices_.is_crowded_out(*claims_, node, devices_on(node));
  return fits ? 0 : first;
}

Status RoomToLeave::filter(const Room& room, const NodeInfo& node) const {
  const std::int32_t place = first_in_the_way(room, node);
  return place == 0 ? Status::success() : kept_[place - 1]->refusal;
}

void RoomToLeave::plan(const Cluster& cluster, const Room& room, Planner& planner) const {
  std::string key = CacheKey::of(needs_, reinterpret_cast<std::uintptr_t>(claims_.get()));
  for (const auto& each : kept_) key += CacheKey::of(each->serial);
  planner.reject_by(std::move(key), [&] {
    const auto self = std::make_shared<const RoomToLeave>(*this);
    Column column{[self, &room](const NodeInfo& node) { return self->first_in_the_way(room, node); },
                  &cluster.change_journal()};
    column.revision = [self, &room] {
      std::uint64_t sum = 0;
      self->needs_.for_each([&](std::string_view name, std::int64_t /*amount*/) { sum += room.stock_revision(name); });
      return sum;
    };
    column.support = [self, &cluster] {
      std::set<NodeId> nodes;
      for (const auto& each : self->kept_) {
        for (const auto& [name, amounts] : each->by_node) {
          if (const NodeInfo* node = cluster.find_node(name)) nodes.insert(node->id);
        }
      }
      return std::vector<NodeId>(nodes.begin(), nodes.end());
    };
    return column;
  });
  planner.tells_reasons();
}

}  // namespace berth::gangs
