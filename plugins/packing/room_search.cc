#include "plugins/packing/room_search.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "framework/cluster/room.h"
#include "plugins/gangs/gang_index.h"
#include "plugins/moves/node_marks.h"

namespace berth::packing {
namespace {

constexpr std::size_t kMostMembersSeated = 128;
constexpr std::size_t kMostDomainsTried = 8;

const gangs::Gang* gang_placed_as_one(Handle& handle, const Pod& pod) {
  if (!handle.profile_for(pod)->has_plugin(gangs::kPluginName)) return nullptr;
  const gangs::Gang* gang = handle.cluster().index<gangs::GangIndex>().find(pod);
  return gang != nullptr && gang->group && !gang->is_lone_pod && gang->is_placed_together() ? gang : nullptr;
}

// The smallest members that will do, the largest of them first. None if room for them may not be all that is needed.
std::vector<PodPtr> members_to_seat(const Cluster& cluster, const gangs::Gang& gang) {
  const gangs::PodGroup::Spec& spec = gang.group->spec;
  std::vector<PodPtr> members;
  Resources sum;
  for (const auto& [uid, pod] : gang.pending) {
    if (pod->scheduling_gates.empty() && cluster.find_placed(uid) == nullptr)
      sum += members.emplace_back(pod)->requests();
  }
  std::ranges::sort(members, std::greater(), [](const PodPtr& pod) {
    return std::tie(pod->requests().scalars, pod->requests().cpu_millis, pod->requests().memory_bytes, pod->uid);
  });
  const std::size_t needed = std::max(gang.minimum(), gang.staying() + 1) - gang.staying();
  bool will_do = members.size() >= needed && std::ranges::none_of(spec.sub_groups, &gangs::Locality::requires_topology);
  spec.min_resources.for_each(
      [&](std::string_view name, std::int64_t least) { will_do &= gang.staying() != 0 || sum.get(name) >= least; });
  if (!will_do) return {};
  if (spec.min_task_member.empty() && spec.sub_groups.empty() && spec.min_resources == Resources())
    members.erase(members.begin(), members.end() - static_cast<std::ptrdiff_t>(needed));
  return members.size() <= kMostMembersSeated ? members : std::vector<PodPtr>();
}

}  // namespace

std::string waiter_of(Handle& handle, const Pod& pod) {
  const gangs::Gang* gang = gang_placed_as_one(handle, pod);
  return gang != nullptr ? gang->title : "pod " + pod.key();
}

RoomSearch::RoomSearch(Handle& handle, const PodPtr& pod) : handle_(handle), pods_{pod}, domains_(1) {
  const gangs::Gang* gang = gang_placed_as_one(handle, *pod);
  if (gang == nullptr) return;
  pods_ = members_to_seat(handle.cluster(), *gang);
  if (pods_.empty()) {
    obstacle_ = "the gang is too large, or asks for more than room for its members";
    domains_.clear();
  } else if (gang->group->spec.requires_topology()) {
    label_ = gang->group->spec.topology.back();
    const NodeInfo* mates =
        gang->bound.empty() ? nullptr : handle.cluster().find_node(gang->bound.begin()->second->node_name);
    const std::string* domain = mates != nullptr ? mates->labels().find(label_) : nullptr;
    domain != nullptr ? void(domains_ = {*domain}) : rank_domains();
  }
}

// Those that are large enough, by how many like the first member their free room adds up to.
void RoomSearch::rank_domains() {
  const Room& room = handle_.cluster().index<Room>();
  std::map<std::string, std::vector<NodeId>> nodes;
  handle_.cluster().for_each_node([&](const NodeInfo& node) {
    if (const std::string* value = node.labels().find(label_)) nodes[*value].push_back(node.id);
  });
  Resources needs;
  for (const PodPtr& pod : pods_) needs += room.needed_by(*pod);
  std::vector<std::pair<double, std::string>> ranked;
  for (const auto& domain : nodes) {
    double least_free = std::numeric_limits<double>::infinity();
    bool is_large_enough = true;
    needs.for_each([&](std::string_view name, std::int64_t amount) {
      const Stock stock = room.stock(domain.second, name);
      is_large_enough &= stock.capacity >= amount;
      least_free = std::min(least_free, static_cast<double>(stock.free) / static_cast<double>(amount));
    });
    if (is_large_enough) ranked.emplace_back(least_free, domain.first);
  }
  std::ranges::sort(ranked);
  domains_.clear();
  for (std::size_t i = ranked.size() - std::min(ranked.size(), kMostDomainsTried); i < ranked.size(); ++i)
    domains_.push_back(ranked[i].second);
}

bool RoomSearch::go_on(Destinations& destinations, const MovePlanner::Rules& rules, std::size_t most_moves,
                       std::int64_t& steps) {
  if (domains_.empty()) return true;
  MovePlanner::NodeTest is_in_domain;
  if (!label_.empty())
    is_in_domain = [this](const NodeInfo& node) { return carries(node.labels(), label_, domains_.back()); };
  MovePlanner planner(handle_, destinations, rules);
  bool fits = plan_.waiting.empty() || planner.resume(plan_);
  const auto is_complete = [&] { return planner.plan().waiting.size() == pods_.size(); };
  while (fits && !is_complete() && planner.steps() < steps)
    fits = planner.seat(*pods_[planner.plan().waiting.size()], is_in_domain, most_moves);
  fits = fits && (!is_complete() || planner.holds());
  steps -= planner.steps();
  if (obstacle_.empty()) obstacle_ = planner.obstacle();
  nodes_open_at_ = std::max(nodes_open_at_, planner.nodes_open_at());
  plan_ = fits ? planner.plan() : MovePlan();
  if (!fits) domains_.pop_back();
  return fits ? is_complete() : domains_.empty();
}

}  // namespace berth::packing
