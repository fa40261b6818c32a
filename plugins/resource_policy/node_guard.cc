#include "plugins/resource_policy/node_guard.h"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>
#include <vector>

#include "plugins/moves/node_marks.h"
#include "plugins/resource_policy/spare_nodes.h"

namespace berth {
namespace {

// A node that stays spare for this long is one that no autoscaler wants, so others get their turn.
constexpr Duration kLongestSpare = std::chrono::hours(1);

// Whether the policy could refuse a pod some node that the stock filters allow.
bool may_refuse_nodes(const PolicyUsage& usage) {
  const PolicySpec& spec = usage.spec();
  const auto is_capped = [&](UnitId unit) { return spec.units[unit].has_caps() && usage.nodes_in(unit) != 0; };
  return (spec.required && usage.nodes_in(usage.outside()) != 0) || std::ranges::any_of(usage.order(), is_capped) ||
         (spec.force_max_num && usage.has_caps());
}

}  // namespace

void NodeGuard::pod_changed(const Pod& pod, bool deleted) {
  const bool is_marked = !deleted && pod.annotations.contains(kGuardAnnotation);
  if (is_marked) marked_.insert(pod.uid);
  is_stale_ |= is_marked || marked_.erase(pod.uid) != 0;
}

void NodeGuard::advance() {
  const Cluster& cluster = handle_.cluster();
  if (index_.is_simulated || (index_.empty() && marked_.empty()) || handle_.now() < next_review_) return;
  if (!is_stale_ && load_version_ == cluster.load_version()) return;
  is_stale_ = false;
  load_version_ = cluster.load_version();
  next_review_ = handle_.now() + std::chrono::seconds(1) + std::chrono::microseconds(100) * cluster.placed().size();
  Guards guards = choose_guards();
  release_spare_nodes(guards);
  write_marks(guards);
}

// A node keeps the guard that it has. A new one is the pod that a scale-down would take last.
NodeGuard::Guards NodeGuard::choose_guards() const {
  const auto merit = [&](const PolicyUsage::Member& member) {
    return std::tuple(marked_.contains(member.pod->uid), member.cost, member.uid_hash);
  };
  Guards guards;
  index_.for_each([&](const PolicyUsage& usage) {
    if (!usage.spec().guards_nodes || !may_refuse_nodes(usage)) return;
    for (const PolicyUsage::Member& member : usage.members()) {
      if (member.pod->terminating || member.pod->node_name.empty()) continue;
      const PolicyUsage::Member*& guard = guards[member.node];
      if (guard == nullptr || merit(member) > merit(*guard)) guard = &member;
    }
  });
  // Karpenter would wait for a marked pod on a node that it must give up, as when a spot instance is taken back.
  std::erase_if(guards, [&](const auto& each) { return is_being_removed(*index_.cluster().node(each.first).node); });
  return guards;
}

// The emptiest nodes are tried first, as autoscalers do. Where there are too many to try, they take turns.
void NodeGuard::release_spare_nodes(Guards& guards) {
  const Cluster& cluster = index_.cluster();
  const Time now = handle_.now();
  std::erase_if(histories_, [&](const auto& each) { return cluster.find_node(each.first) == nullptr; });
  const Profile* profile = nullptr;
  std::vector<std::tuple<Time, double, std::string_view, NodeId>> order;
  for (const auto& [id, guard] : guards) {
    if (profile == nullptr) profile = handle_.profile_for(*guard->pod);
    const NodeInfo& node = cluster.node(id);
    History& history = histories_[node.name()];
    if (history.spare_since <= now - kLongestSpare) history = {now};
    order.emplace_back(history.passed_over, load_of(node), node.name(), id);
  }
  // No policy binds another scheduler.
  if (profile == nullptr) return guards.clear();
  std::ranges::sort(order);
  SpareNodes search(handle_, index_, *profile);
  std::vector<History*> failed;
  for (const auto& [passed_over, load, name, id] : order) {
    History& history = histories_.at(std::string(name));
    const bool is_tried = !search.is_exhausted() && !search.is_needed(id);
    const bool is_spare = is_tried && search.try_to_spare(cluster.node(id));
    history.spare_since = is_spare ? std::min(history.spare_since, now) : kNever;
    if (is_spare) guards.erase(id);
    if (is_tried && !is_spare) failed.push_back(&history);
  }
  if (!search.is_exhausted()) return;
  for (History* history : failed) history->passed_over = now;
  is_stale_ |= !failed.empty();
}

void NodeGuard::write_marks(const Guards& guards) {
  const Cluster& cluster = index_.cluster();
  const auto send = [&](std::optional<AnnotatePod> write) {
    if (write && !annotator_.annotate(std::move(*write))) is_stale_ = true;
  };
  for (const auto& [node, guard] : guards) send(mark_as_guard(cluster.find_placed(guard->pod->uid)->pod));
  for (const std::string& uid : marked_) {
    const Cluster::Placement* placed = cluster.find_placed(uid);
    if (placed == nullptr) continue;
    const auto guard = guards.find(placed->node);
    if (guard == guards.end() || guard->second->pod->uid != uid) send(unmark_guard(placed->pod));
  }
}

}  // namespace berth
