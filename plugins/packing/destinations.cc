#include "plugins/packing/destinations.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "plugins/moves/node_marks.h"

namespace berth::packing {

bool keeps_node_in_use(const Pod* pod) { return !pod->terminating && !belongs_to_its_node(*pod); }

bool is_in_use(const NodeInfo& node) { return std::ranges::any_of(node.pods, keeps_node_in_use); }

double fullness_of(const Node& node, const Resources& requested) {
  double most = 0;
  node.allocatable.for_each([&](std::string_view name, std::int64_t room) {
    most = std::max(most, static_cast<double>(requested.get(name)) / static_cast<double>(room));
  });
  return most;
}

bool is_on_its_way_out(const Node& node) {
  return node.unschedulable || std::ranges::any_of(node.taints, [](const Taint& taint) {
           return taint.key == "ToBeDeletedByClusterAutoscaler" ||
                  taint.key == "DeletionCandidateOfClusterAutoscaler" || taint.key == "karpenter.sh/disrupted" ||
                  taint.key == "node.kubernetes.io/not-ready" || taint.key == "node.kubernetes.io/unreachable";
         });
}

bool is_marked(const Node& node, std::string_view annotation) {
  const std::string* value = node.annotations.find(annotation);
  return value != nullptr && *value != "false";
}

std::string mark_to_keep(const Node& node) {
  if (node.labels.contains("node-role.kubernetes.io/control-plane") ||
      node.labels.contains("node-role.kubernetes.io/master"))
    return "it is part of the control plane";
  for (const std::string_view key : {kScaleDownDisabledAnnotation, kDoNotDisruptAnnotation}) {
    if (is_marked(node, key)) return "it has the annotation " + std::string(key);
  }
  return "";
}

std::span<const Destinations::Entry> Destinations::in_order() {
  if (const auto changed = seen_ ? cluster_.change_journal().since(*seen_) : std::nullopt) {
    stale_.insert(stale_.end(), changed->begin(), changed->end());
  } else {
    stale_.resize(cluster_.slots().size());
    std::iota(stale_.begin(), stale_.end(), 0);
  }
  seen_ = cluster_.change_journal().end();
  if (stale_.empty()) return entries_;
  std::vector<bool> is_stale(cluster_.slots().size());
  for (const NodeId id : stale_) is_stale[id] = true;
  std::erase_if(entries_, [&](const Entry& each) { return is_stale[each.id]; });
  const std::ptrdiff_t unchanged = std::ssize(entries_);
  for (const NodeId id : stale_) {
    if (is_stale[id] && cluster_.node(id).node) add(cluster_.node(id));
    is_stale[id] = false;
  }
  stale_.clear();
  const auto goes_before = [&](const Entry& a, const Entry& b) {
    const auto worth = [](const Entry& each) { return std::pair(each.worth(), each.fullness); };
    return worth(a) != worth(b) ? worth(a) > worth(b) : cluster_.node(a.id).name() > cluster_.node(b.id).name();
  };
  std::sort(entries_.begin() + unchanged, entries_.end(), goes_before);
  std::inplace_merge(entries_.begin(), entries_.begin() + unchanged, entries_.end(), goes_before);
  return entries_;
}

void Destinations::add(const NodeInfo& node) {
  const Terms terms = terms_of_(node);
  if (terms.is_closed || is_on_its_way_out(*node.node) || is_promised_empty(node)) return;
  Resources taken = node.requested;
  for (const Pod* nominee : node.nominees) taken += nominee->requests();
  const Resources* promised = promised_on(node);
  if (promised != nullptr) taken += *promised;
  const Resources& room = node.node->allocatable;
  entries_.push_back({room.cpu_millis - taken.cpu_millis, room.memory_bytes - taken.memory_bytes,
                      room.pods - taken.pods, node.id, promised != nullptr || !node.nominees.empty() || is_in_use(node),
                      fullness_of(*node.node, taken), terms});
}

void Destinations::promise(const MovePlan& plan) {
  for (const Move& move : plan.moves) {
    promised_[move.to_node] += cluster_.find_placed(move.pod_uid)->pod->requests();
    stale_.push_back(cluster_.find_node(move.to_node)->id);
  }
  ++promises_;
  emptied_.insert(plan.closed_node);
  stale_.push_back(cluster_.find_node(plan.closed_node)->id);
}

void Destinations::forget_promises() {
  if (emptied_.empty()) return;
  ++promises_;
  promised_.clear();
  emptied_.clear();
  seen_.reset();
}

const Resources* Destinations::promised_on(const NodeInfo& node) const {
  const auto found = promised_.empty() ? promised_.end() : promised_.find(node.name());
  return found != promised_.end() ? &found->second : nullptr;
}

}  // namespace berth::packing
