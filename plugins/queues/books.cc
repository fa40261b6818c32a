#include "plugins/queues/books.h"

#include <algorithm>
#include <map>
#include <utility>

#include "framework/profile/profile.h"
#include "plugins/moves/replacement.h"

namespace berth::queues {
namespace {

// More than any node has, and small enough that the sum over all pods cannot overflow.
constexpr std::int64_t kMostCharged = std::int64_t{1} << 45U;
constexpr std::int64_t kMostCapacity = std::int64_t{1} << 61U;
// Measuring visits every node, so a large cluster lets several pods with claims come and go first.
constexpr std::size_t kNodesMeasuredPerClaim = 64;

// Free room on other nodes would be a share that no pod can get.
bool takes_work(const Node& node) {
  return !node.unschedulable && std::ranges::none_of(node.taints, [](const Taint& taint) {
    return taint.effect != TaintEffect::kPreferNoSchedule &&
           (taint.key.starts_with("node.kubernetes.io/") || taint.key == "node-role.kubernetes.io/control-plane");
  });
}

bool may_go_to(const PodShape& shape, const Labels& pool) {
  const auto allows_pool = [&](const NodeSelectorTerm& term) {
    return std::ranges::all_of(term.expressions, [&](const Requirement& each) {
      const std::string* value = pool.find(each.key);
      return value == nullptr || each.accepts(value);
    });
  };
  const auto agrees = [&](const Labels::Entry& label) {
    const std::string* value = shape.node_selector.find(label.first);
    return value == nullptr || *value == label.second;
  };
  return std::ranges::all_of(pool, agrees) &&
         (!shape.node_affinity.required || std::ranges::any_of(shape.node_affinity.required->terms, allows_pool));
}

bool must_go_to(const PodShape& shape, const Labels& pool) {
  return std::ranges::all_of(pool, [&](const Labels::Entry& label) {
    const auto demands_it = [&](const NodeSelectorTerm& term) {
      return std::ranges::any_of(term.expressions, [&](const Requirement& each) {
        return each.key == label.first && each.op == Operator::kIn && each.values == std::vector{label.second};
      });
    };
    const std::string* value = shape.node_selector.find(label.first);
    const auto& required = shape.node_affinity.required;
    return value != nullptr ? *value == label.second : required && std::ranges::all_of(required->terms, demands_it);
  });
}

}  // namespace

bool Books::ByEvictionOrder::operator()(const Pod* a, const Pod* b) const {
  if (a->priority() != b->priority()) return a->priority() < b->priority();
  return a->started != b->started ? a->started > b->started : a->uid > b->uid;
}

Books::Books(Handle& handle, const Tree& tree, const Membership& membership)
    : handle_(handle),
      cluster_(handle.cluster()),
      room_(handle.cluster().index<Room>()),
      tree_(tree),
      membership_(membership),
      weights_(weights_after(tree, {})),
      shares_(tree),
      usage_(tree, shares_),
      demand_(tree),
      waiting_amounts_(tree),
      waiting_(tree.size()),
      pods_(tree.size()),
      is_changed_(tree.size()) {
  for (const auto& [uid, placement] : cluster_.placed()) {
    place(*placement.pod, cluster_.node(placement.node));
    follow_demand(placement.pod, false);
  }
  for (const auto& [uid, nominee] : cluster_.nominees()) {
    if (cluster_.node(nominee.node).node) nominate(*nominee.pod, cluster_.node(nominee.node));
  }
  for (const PodPtr& pod : handle.pending_pods()) follow_demand(pod, false);
  for (QueueId id = 0; id < tree.size(); ++id) mark_changed(id);
}

template <class Counts>
Charge Books::charge_where(const Resources& taken, Counts&& counts) const {
  Charge charge;
  const std::vector<Dimension>& dimensions = tree_.dimensions();
  for (DimensionId id = 0; id < dimensions.size(); ++id) {
    const std::int64_t amount = taken.get(dimensions[id].resource);
    if (amount != 0 && (dimensions[id].nodes.empty() || counts(dimensions[id])))
      charge.emplace_back(id, amount < 0 ? kMostCharged : std::min(amount, kMostCharged));
  }
  return charge;
}

Charge Books::charge_of(const Pod& pod, const NodeInfo* node) const {
  return charge_where(room_.taken_by(pod, node != nullptr && node->node ? node : nullptr), [&](const Dimension& each) {
    return node == nullptr ? may_go_to(*pod.shape, each.nodes) : node->node && each.includes(node->labels());
  });
}

Charge Books::charge_on(const Labels& node_labels, const Resources& taken) const {
  return charge_where(taken, [&](const Dimension& each) { return each.includes(node_labels); });
}

Charge Books::least_charge(const PodShape& shape, const Resources& taken) const {
  return charge_where(taken, [&](const Dimension& each) { return must_go_to(shape, each.nodes); });
}

bool Books::governs(const Pod& pod) const {
  const Profile* profile = handle_.profile_for(pod);
  const auto [known, is_new] = governed_.try_emplace(profile);
  if (is_new) known->second = profile != nullptr && profile->has_plugin(kPluginName);
  return known->second;
}

void Books::mark_changed(QueueId leaf) {
  if (leaf <= kOutside || is_changed_[leaf] || !tree_[leaf].children.empty()) return;
  is_changed_[leaf] = true;
  changed_leaves_.push_back(leaf);
}

std::vector<QueueId> Books::take_changed_leaves() {
  for (const QueueId leaf : changed_leaves_) is_changed_[leaf] = false;
  return std::exchange(changed_leaves_, {});
}

void Books::add_usage(QueueId leaf, const Charge& charge, Usage::Times times) {
  usage_.add(leaf, charge, times);
  mark_changed(leaf);
  ++revision_;
}

Books::Pods& Books::list_of(const Placed& placed) {
  return placed.is_leaving ? pods_[placed.leaf].leaving : pods_[placed.leaf].staying;
}

void Books::place(const Pod& pod, const NodeInfo& node) {
  unplace(pod.uid);
  const Placed& placed =
      placed_[pod.uid] = {node.node ? &pod : nullptr, node.id, membership_.home_of(pod).leaf, charge_of(pod, &node),
                          !node.node || pod.terminating || handle_.is_being_evicted(pod.uid)};
  add_usage(placed.leaf, placed.charge, {1, placed.is_leaving ? 0 : 1});
  if (placed.pod != nullptr) list_of(placed).insert(&pod);
  if (own_versions_.size() <= node.id) own_versions_.resize(cluster_.slots().size());
  ++own_versions_[node.id];
  recount_copy_of(pod.uid);
}

void Books::replace(const Pod& before, const Pod& after) {
  Placed& placed = placed_.at(after.uid);
  Pods& pods = list_of(placed);
  const auto old = pods.find(&before);
  const auto next = std::next(old);
  Pods::node_type entry = pods.extract(old);
  entry.value() = placed.pod = &after;
  pods.insert(next, std::move(entry));
}

void Books::unplace(const std::string& uid) {
  const auto found = placed_.find(uid);
  if (found == placed_.end()) return;
  const Placed& placed = found->second;
  add_usage(placed.leaf, placed.charge, {-1, placed.is_leaving ? 0 : -1});
  if (placed.pod != nullptr) list_of(placed).erase(placed.pod);
  placed_.erase(found);
  recount_copy_of(uid);
}

void Books::strand(const std::string& uid) {
  Placed& placed = placed_.at(uid);
  list_of(placed).erase(std::exchange(placed.pod, nullptr));
  if (!std::exchange(placed.is_leaving, true)) add_usage(placed.leaf, placed.charge, {0, -1});
}

// From a moved pod's eviction until its replacement comes, its copy keeps its place under the queue's limit.
bool Books::stands_for_moved_pod(const Pod& nominee) const {
  const std::string uid(replaced_uid(nominee));
  if (uid.empty() || nominee.shape->controller.kind.empty() || handle_.find_pending(uid)) return false;
  const Placed* moved = find_placed(uid);
  return moved == nullptr || moved->is_leaving;
}

void Books::recount_copy_of(const std::string& uid) {
  if (cluster_.nominees().empty()) return;
  const Cluster::Placement* copy = cluster_.find_nominee(std::string(kReplacementPrefix) + uid);
  if (copy != nullptr && cluster_.node(copy->node).node) nominate(*copy->pod, cluster_.node(copy->node));
}

// Any other nominee that a plugin has made up stands for a pod that is counted already.
void Books::nominate(const Pod& pod, const NodeInfo& node) {
  drop_nomination(pod.uid);
  if (!pod.scheduling_gates.empty() || (!handle_.find_pending(pod.uid) && !stands_for_moved_pod(pod))) return;
  const Nominee& nominee = nominees_[pod.uid] = {membership_.home_of(pod).leaf, charge_of(pod, &node)};
  add_usage(nominee.leaf, nominee.charge, {0, 1});
  ++pods_[nominee.leaf].nominees;
}

void Books::drop_nomination(const std::string& uid) {
  const auto nominee = nominees_.extract(uid);
  if (!nominee) return;
  add_usage(nominee.mapped().leaf, nominee.mapped().charge, {0, -1});
  --pods_[nominee.mapped().leaf].nominees;
}

Usage Books::usage_beside(const Pod& pod) const {
  Usage usage = usage_.supposing();
  if (const auto own = nominees_.empty() ? nominees_.end() : nominees_.find(pod.uid); own != nominees_.end())
    usage.add(own->second.leaf, own->second.charge, {0, -1});
  return usage;
}

void Books::add_demand(const Demand& demand, int times) {
  const int waiting = demand.pending ? times : 0;
  for (QueueId queue = demand.leaf; queue != kRoot; queue = tree_[queue].parent) {
    waiting_[queue] += waiting;
    for (const auto& [dimension, amount] : demand.charge) {
      std::int64_t& sum = demand_.at(queue, dimension);
      const std::int64_t limit = tree_[queue].limit[dimension];
      limits_asked_beyond_ -= sum > limit ? 1 : 0;
      sum += times * amount;
      limits_asked_beyond_ += sum > limit ? 1 : 0;
      waiting_amounts_.at(queue, dimension) += waiting * amount;
    }
  }
  if (!demand.pending || !demand.pending->shape->has_resource_claims) return;
  absl::flat_hash_set<std::string>& uids = pending_with_claims_[demand.pending->ns()];
  times > 0 ? void(uids.insert(demand.pending->uid)) : void(uids.erase(demand.pending->uid));
  if (uids.empty()) pending_with_claims_.erase(demand.pending->ns());
}

bool Books::follow_demand(const PodPtr& pod, bool deleted) {
  const NodeInfo* node = pod->node_name.empty() ? nullptr : cluster_.find_node(pod->node_name);
  Demand demand;
  if (!deleted && !pod->finished && !pod->terminating && (node != nullptr || pod->node_name.empty())) {
    const Membership::Home home = membership_.home_of(*pod);
    demand.leaf = home.leaf;
    const bool waits = node == nullptr && home.leaf != kOutside && pod->scheduling_gates.empty() && governs(*pod);
    if (waits) demand.pending = pod;
    if (node != nullptr || (waits && tree_[home.leaf].obstacle.empty())) demand.charge = charge_of(*pod, node);
  }
  Demand before;
  if (auto known = demands_.extract(pod->uid)) before = std::move(known.mapped());
  add_demand(before, -1);
  add_demand(demand, 1);
  const bool differs = demand.leaf != before.leaf || demand.charge != before.charge;
  const bool has_landed = node != nullptr && (differs || before.pending);
  shares_are_stale_ |= differs;
  revision_ += differs || !demand.pending != !before.pending ? 1 : 0;
  if (node != nullptr && (has_landed || deleted || pod->finished)) {
    capacity_is_stale_ |= !takes_work(*node->node);
    if (pod->shape->has_resource_claims)
      capacity_is_stale_ |= ++unmeasured_claims_ * kNodesMeasuredPerClaim >= cluster_.slots().size();
  }
  openings_ += has_landed ? 1 : 0;
  if (demand.pending || !demand.charge.empty()) demands_.emplace(pod->uid, std::move(demand));
  return has_landed && !deleted && !pod->finished && !pod->terminating;
}

void Books::set_past_usage(std::span<const double> by_queue) {
  weights_ = weights_after(tree_, by_queue);
  shares_are_stale_ = true;
}

void Books::measure_capacity() {
  const std::vector<Dimension>& dimensions = tree_.dimensions();
  std::map<std::vector<DimensionId>, std::uint32_t> area_numbers;
  std::vector<std::vector<NodeId>> at_work(dimensions.size());
  std::vector<std::vector<NodeId>> at_rest(dimensions.size());
  std::vector<DimensionId> here;
  areas_.clear();
  area_by_node_.assign(cluster_.slots().size(), 0);
  cluster_.for_each_node([&](const NodeInfo& node) {
    here.clear();
    for (DimensionId id = 0; id < dimensions.size(); ++id) {
      if (dimensions[id].includes(node.labels())) here.push_back(id);
    }
    auto& nodes = takes_work(*node.node) ? at_work : at_rest;
    for (const DimensionId id : here) nodes[id].push_back(node.id);
    const auto [area, is_new] = area_numbers.try_emplace(here, areas_.size());
    if (is_new) areas_.push_back(node.labels());
    area_by_node_[node.id] = area->second;
  });
  capacity_.clear();
  for (DimensionId id = 0; id < dimensions.size(); ++id) {
    const auto bounded = [](std::int64_t amount) { return std::clamp<std::int64_t>(amount, 0, kMostCapacity); };
    const Stock working = room_.stock(at_work[id], dimensions[id].resource);
    const std::int64_t resting = bounded(room_.stock(at_rest[id], dimensions[id].resource).used);
    std::int64_t capacity = bounded(working.capacity) + resting;
    // A device that several pods share is charged to each, which must not come out of the others' shares.
    if (const Usage::Cell& charged = usage_.at(kRoot, id); room_.counts(dimensions[id].resource))
      capacity += bounded(std::min(charged.used, charged.staying) - bounded(working.used) - resting);
    capacity_.push_back(capacity);
  }
  unmeasured_claims_ = 0;
}

void Books::refresh() {
  while (!namespaces_with_new_claims_.empty()) {
    const auto found =
        pending_with_claims_.find(namespaces_with_new_claims_.extract(namespaces_with_new_claims_.begin()).value());
    if (found == pending_with_claims_.end()) continue;
    for (const std::string& uid : std::vector(found->second.begin(), found->second.end()))
      follow_demand(PodPtr(demands_.at(uid).pending), false);
  }
  if (std::exchange(capacity_is_stale_, false)) {
    measure_capacity();
    shares_are_stale_ = true;
  }
  if (!std::exchange(shares_are_stale_, false)) return;
  Table<Share> shares = divide(tree_, capacity_, demand_, weights_);
  for (QueueId queue = 0; queue < tree_.size(); ++queue) {
    for (DimensionId dimension = 0; dimension < capacity_.size(); ++dimension) {
      if (shares.at(queue, dimension) == shares_.at(queue, dimension)) continue;
      mark_changed(queue);
      ++openings_;
      ++revision_;
    }
  }
  shares_ = std::move(shares);
  usage_.follow_shares();
}

// Resources that nobody is guaranteed count only for a leaf that asks for no others, as they do for a claim.
double Books::rank(QueueId leaf) const {
  double guaranteed = -1;
  double others = 0;
  for (DimensionId dimension = 0; dimension < capacity_.size(); ++dimension) {
    if (demand_.at(leaf, dimension) == 0 || capacity_[dimension] == 0) continue;
    const double share = shares_.at(leaf, dimension).fair;
    const auto used = static_cast<double>(usage_.at(leaf, dimension).staying);
    double& rank = tree_.dimensions()[dimension].is_guaranteed ? guaranteed : others;
    rank = std::max(rank, share >= 1 ? used / share : 1 + used);
  }
  return guaranteed >= 0 ? guaranteed : others;
}

bool Books::asks_beyond_limit(QueueId queue) const {
  for (; some_ask_beyond_limit() && tree_[queue].is_limited; queue = tree_[queue].parent) {
    for (DimensionId dimension = 0; dimension < capacity_.size(); ++dimension) {
      if (demand_.at(queue, dimension) > tree_[queue].limit[dimension]) return true;
    }
  }
  return false;
}

QueueId Books::leaf_of_waiting(const std::string& uid) const {
  const auto found = demands_.find(uid);
  return found != demands_.end() && found->second.pending ? found->second.leaf : kOutside;
}

const Books::Placed* Books::find_placed(const std::string& uid) const {
  const auto found = placed_.find(uid);
  return found != placed_.end() ? &found->second : nullptr;
}

}  // namespace berth::queues
