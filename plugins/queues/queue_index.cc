#include "plugins/queues/queue_index.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "framework/profile/profile.h"

namespace berth::queues {

QueueIndex& QueueIndex::of(Handle& handle) {
  auto& index = handle.cluster().index<QueueIndex>();
  if (std::exchange(index.handle_, &handle) != nullptr) return index;
  handle.cluster().index<Lanes>().source = &index;
  index.room_.on_recount(
      [&index](const Pod& pod, const NodeInfo& node, const Resources& /*before*/) { index.taken_changed(pod, node); });
  return index;
}

const Membership& QueueIndex::membership() {
  if (membership_) return *membership_;
  std::vector<Ptr<QueueObject>> objects;
  const auto add = [&](Ptr<QueueObject> object) {
    if (!object->is_root()) objects.push_back(std::move(object));
  };
  cluster_.for_each<BerthQueue>(add);
  cluster_.for_each<VolcanoQueue>(add);
  cluster_.for_each<ElasticQuota>(add);
  std::set<std::string> resources = {std::string(kCpu), std::string(kMemory)};
  for (std::string& name : room_.resources()) resources.insert(std::move(name));
  cluster_.for_each_node([&](const NodeInfo& node) {
    for (const auto& [name, amount] : node.node->allocatable.scalars) resources.insert(name);
  });
  return membership_.emplace(cluster_, tree_.emplace(objects, std::move(resources)));
}

Books& QueueIndex::books() {
  if (!books_) {
    books_.emplace(*handle_, tree(), membership());
    loop_breaker_.emplace(*handle_);
    give_past_usage();
    books_->refresh();
    // Nobody needs waking: each pod has yet to be tried with this tree.
    held_quota.review(*books_, handle_->now());
    backlog.review(*handle_, *books_, held_quota);
  }
  books_->refresh();
  return *books_;
}

void QueueIndex::start_over() {
  loop_breaker_.reset();
  books_.reset();
  membership_.reset();
  tree_.reset();
  ++generation_;
  if (holds != nullptr) holds->recount();
}

void QueueIndex::set_past_usage(std::map<std::string, double> usage) {
  past_usage_ = std::move(usage);
  if (books_) give_past_usage();
}

// An inner queue's own pods have what its children leave of its usage.
void QueueIndex::give_past_usage() {
  if (past_usage_.empty()) return books_->set_past_usage({});
  const Tree& tree = *tree_;
  std::vector<double> by_queue(tree.size());
  for (const auto& [name, usage] : past_usage_) by_queue[tree.find(name)] = usage;
  for (QueueId id = kOutside + 1; id < tree.size(); ++id) {
    if (tree[id].children.empty()) continue;
    double own = by_queue[id];
    for (const QueueId child : tree[id].children) own -= by_queue[child];
    by_queue[tree[id].leaf] = std::max(own, 0.0);
  }
  books_->set_past_usage(by_queue);
}

void QueueIndex::follow(const Change& change) {
  const auto* pod = find_ptr<Pod>(&change.object);
  if (pod == nullptr) return;
  if (books_ && books_->follow_demand(*pod, change.deleted)) wake_nominees_below(**pod);
  if (!change.deleted && (*pod)->node_name.empty()) return;
  if (!claimants.empty()) claimants.erase((*pod)->uid);
  if (backlog.size() != 0) backlog.forget((*pod)->uid);
}

// The pod may have taken their room. If they kept their nominations, a pod of another queue, which cannot displace
// them, would preempt this pod and each of its replacements.
void QueueIndex::wake_nominees_below(const Pod& bound) {
  const Profile* profile = handle_->profile_for(bound);
  if (profile == nullptr) return;
  for (const Pod* nominee : cluster_.find_node(bound.node_name)->nominees) {
    if (books_->leaf_of_waiting(nominee->uid) != kOutside && profile->outranks(bound, *nominee))
      handle_->activate(nominee->uid);
  }
}

void QueueIndex::follow_eviction(const Pod& victim) {
  const Cluster::Placement* placed = books_ ? cluster_.find_placed(victim.uid) : nullptr;
  if (placed != nullptr && cluster_.node(placed->node).node) books_->place(*placed->pod, cluster_.node(placed->node));
}

bool QueueIndex::refile(const PodPtr& pod) {
  if (!books_) return cluster_.find_placed(pod->uid) != nullptr;
  books_->follow_demand(pod, false);
  const Books::Placed* placed = books_->find_placed(pod->uid);
  if (placed == nullptr || placed->leaf == membership_->home_of(*pod).leaf) return false;
  follow_eviction(*pod);
  return true;
}

void QueueIndex::taken_changed(const Pod& pod, const NodeInfo& node) {
  if (!membership_) return;
  if (books_) books_->place(pod, node);
  if (books_ && !pod.node_name.empty()) books_->follow_demand(cluster_.find_placed(pod.uid)->pod, false);
  // Any other pod is counted again when it is granted or seen bound.
  if (holds != nullptr && !pod.node_name.empty() && (*tree_)[membership_->home_of(pod).leaf].is_limited)
    holds->recount();
}

// Until there are books, all pods are in no lane. take_changes() then moves them.
Lane QueueIndex::lane_of(const Pod& pod) const {
  if (!books_ || pod.priority() >= kClusterCriticalPriority || !books_->governs(pod)) return kNoLane;
  const QueueId leaf = membership_->home_of(pod).leaf;
  return leaf == kOutside ? kNoLane : leaf;
}

LaneSource::Changes QueueIndex::take_changes() {
  Changes changes{.moves_pods = std::exchange(generation_of_lanes_, generation_) != generation_};
  if (is_idle()) return changes;
  for (const QueueId leaf : books().take_changed_leaves()) changes.ranks.emplace_back(leaf, books_->rank(leaf));
  return changes;
}

void QueueIndex::node_changed(const NodeInfo& info, const Node* before) {
  is_node_going_ = false;
  if (!tree_) return;
  const Node* after = info.node.get();
  const auto is_counted = [&](const auto& scalar) { return tree_->counts(scalar.first); };
  if (after != nullptr && !std::ranges::all_of(after->allocatable.scalars, is_counted)) return start_over();
  if (!books_) return;
  if (before == nullptr || after == nullptr || before->allocatable != after->allocatable ||
      before->labels != after->labels || before->taints != after->taints ||
      before->unschedulable != after->unschedulable) {
    books_->capacity_changed();
    loop_breaker_->note_outside_change();
  }
  if (before != nullptr && after != nullptr && before->labels == after->labels) return;
  for (const Pod* pod : info.pods) books_->follow_demand(cluster_.find_placed(pod->uid)->pod, false);
}

void QueueIndex::pod_added(const Pod& pod, const NodeInfo& node) {
  if (books_) books_->place(pod, node);
}

void QueueIndex::pod_removed(const Pod& pod, const NodeInfo& /*node*/) {
  if (books_) is_node_going_ ? books_->strand(pod.uid) : books_->unplace(pod.uid);
}

void QueueIndex::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& /*node*/) {
  if (books_) books_->replace(before, after);
}

void QueueIndex::nominee_added(const Pod& pod, const NodeInfo& node) {
  if (books_) books_->nominate(pod, node);
}

void QueueIndex::nominee_removed(const Pod& pod, const NodeInfo& /*node*/) {
  if (books_) books_->drop_nomination(pod.uid);
}

void QueueIndex::pod_left_unknown_node(const Pod& pod) {
  if (books_) books_->unplace(pod.uid);
}

void QueueIndex::object_changed(const Object* before, const Object* after) {
  const Object& either = after != nullptr ? *after : *before;
  if (const QueueObject* queue = as_queue(&either)) {
    if (queue->is_root() || (before != nullptr && after != nullptr && queue->is_alike(*as_queue(before)))) return;
    objects_ = objects_ + (after != nullptr ? 1 : 0) - (before != nullptr ? 1 : 0);
    return start_over();
  }
  if (!membership_) return;
  const AnyObject& object = std::get<AnyObject>(either);
  const KindInfo* kind = handle_->schema().find(object.type());
  const std::string_view name = kind != nullptr ? std::string_view(kind->name) : "";
  if (name == "Namespace" || name == "LocalQueue") {
    if (membership_->follow_namespace(object.meta().ns.empty() ? object.meta().name : object.meta().ns)) start_over();
  } else if (name == "DeviceClass") {
    start_over();
  } else if (name == "ResourceSlice" && books_) {
    books_->capacity_changed();
    loop_breaker_->note_outside_change();
  } else if (name == "ResourceClaim" && books_ && before == nullptr) {
    books_->claim_arrived(object.meta().ns);
  }
}

}  // namespace berth::queues
