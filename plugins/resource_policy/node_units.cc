#include "plugins/resource_policy/node_units.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace berth {
namespace {

bool has_any_taint(const Node& node, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(node.taints, [&](const Taint& taint) { return std::ranges::count(keys, taint.key) != 0; });
}

}  // namespace

bool is_dead(const Node& node) {
  return has_any_taint(
      node, {"node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready", "node.kubernetes.io/out-of-service"});
}

bool is_being_removed(const Node& node) {
  return has_any_taint(node, {"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"});
}

bool is_closed(const Node& node) {
  return is_being_removed(node) || has_any_taint(node, {"node.kubernetes.io/unschedulable"});
}

bool has_free_resources(const NodeInfo& node, const Pod& pod) {
  bool fits = !node.node->unschedulable;
  pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
    const std::int64_t allocatable = node.node->allocatable.get(name);
    // Devices may serve an extended resource that the node does not list.
    const bool is_unlisted = allocatable == 0 && name.find('/') != std::string_view::npos;
    fits &= is_unlisted || amount <= allocatable - node.requested.get(name);
  });
  return fits;
}

}  // namespace berth
