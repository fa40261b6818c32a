#include "plugins/gangs/shortfall.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <vector>

namespace berth::gangs {
namespace {

// These taints say that a node is down, short of memory or the like.
bool is_in_service(const Node& node) {
  return !node.unschedulable && std::ranges::none_of(node.taints, [](const Taint& taint) {
    return taint.key.starts_with("node.kubernetes.io/") && taint.effect != TaintEffect::kPreferNoSchedule;
  });
}

// `wanted` less what is free or, with `promised`, free and not promised.
Resources beyond_free_room(const Context& context, const Layout& layout, const Resources& wanted,
                           const Resources& promised = {}) {
  const std::vector<GangDemand::Kind>& kinds = context.demand.kinds;
  std::set<const OpenNodes*> open;
  std::vector<const Pod*> samples;
  for (const GangDemand::Kind& kind : kinds) {
    open.insert(kind.open.get());
    samples.push_back(kind.sample);
  }
  std::vector<NodeId> for_members;
  std::vector<NodeId> in_service;
  const auto note = [&](const NodeInfo& node) {
    if (std::ranges::any_of(open, [&](const OpenNodes* nodes) { return (*nodes)[node.id]; }))
      for_members.push_back(node.id);
    if (is_in_service(*node.node)) in_service.push_back(node.id);
  };
  if (layout.domain()) {
    for (const NodeId id : *layout.domain()) note(context.cluster.node(id));
  } else {
    context.cluster.for_each_node(note);
  }
  Resources lacking;
  wanted.for_each([&](std::string_view name, std::int64_t amount) {
    // What no member needs is for later pods of another kind, such as executors that tolerate the taint of GPU nodes.
    const bool is_members = std::ranges::any_of(kinds, [&](const auto& kind) { return kind.needs.get(name) > 0; });
    const __int128 missing =
        __int128{amount} + promised.get(name) -
        context.cluster.index<devices::GroupDevices>().free_for(samples, is_members ? for_members : in_service, name);
    if (missing > 0) lacking.set(name, static_cast<std::int64_t>(std::min<__int128>(missing, amount)));
  });
  return lacking;
}

}  // namespace

std::string describe_amounts(const Resources& amounts) {
  std::vector<std::string> parts;
  amounts.for_each([&](std::string_view name, std::int64_t amount) {
    const std::string unit = !name.ends_with("/gpu") ? std::string(name) : amount == 1 ? "GPU" : "GPUs";
    parts.push_back(format_amount(name, amount) + ' ' + unit);
  });
  return absl::StrJoin(parts, " and ");
}

Resources lacking_for_members(const Context& context, const Layout& layout) {
  Resources wanted;
  std::size_t needed = layout.still_needed();
  for (std::size_t i = context.demand.members.size(); i-- > 0 && needed > 0;) {
    if (layout.node_of(i) != kNoNode) continue;
    wanted += context.room.needed_by(*context.demand.members[i]);
    --needed;
  }
  return beyond_free_room(context, layout, wanted);
}

Resources unused_min_resources(const Context& context, const Gang& gang) {
  Resources unused;
  if (!gang.group || gang.group->spec.min_resources == unused) return unused;
  Resources used;
  for (const Gang::Members* members : {&gang.bound, &gang.pending}) {
    for (const auto& [uid, pod] : *members) {
      if (context.cluster.find_placed(uid) != nullptr) used += context.room.taken_by(*pod);
    }
  }
  gang.group->spec.min_resources.for_each([&](std::string_view name, std::int64_t amount) {
    if (used.get(name) >= 0 && amount > used.get(name)) unused.set(name, amount - used.get(name));
  });
  return unused;
}

Resources lacking_for_min_resources(const Context& context, const Layout& layout) {
  Resources unused = unused_min_resources(context, context.gang);
  if (unused == Resources()) return unused;
  Resources promised;
  for (const Gang* other : context.index.promising) {
    const bool has_pods = !other->bound.empty() || !other->pending.empty();
    if (other != &context.gang && other->promised_until > context.handle.now() && has_pods)
      promised += unused_min_resources(context, *other);
  }
  return beyond_free_room(context, layout, unused, promised);
}

CapacityRequests::Request placeholders_for(const Context& context, const Layout& layout, const std::string& label) {
  const Pod& member = *context.demand.members.front();
  if (!layout.is_enough() && label.empty()) return {};
  CapacityRequests::Request request{*member.shape, std::int64_t(context.demand.needed)};
  if (layout.is_enough()) {
    // The part of a resource that the member does not request is spread over the placeholders.
    const Resources unused = unused_min_resources(context, context.gang);
    Resources& each = request.like.demand.requests;
    request.count = 1;
    unused.for_each([&](std::string_view name, std::int64_t amount) {
      if (each.get(name) > 0) request.count = std::max(request.count, (amount - 1) / each.get(name) + 1);
    });
    unused.for_each([&](std::string_view name, std::int64_t amount) {
      if (each.get(name) <= 0) each.set(name, (amount - 1) / request.count + 1);
    });
  }
  std::vector<Requirement> wanted = LabelSelector::equal_to(member.shape->node_selector).requirements;
  if (!label.empty())
    wanted.push_back({label, Operator::kIn, {*context.cluster.node(layout.domain()->front()).labels().find(label)}});
  NodeSelector nodes = member.shape->node_affinity.required.value_or(NodeSelector{{{}}});
  for (NodeSelectorTerm& term : nodes.terms)
    term.expressions.insert(term.expressions.end(), wanted.begin(), wanted.end());
  // A new node has a new name, and an invalid term matches none.
  std::erase_if(nodes.terms, [](const NodeSelectorTerm& term) {
    return !term.fields.empty() || std::ranges::count(term.expressions, Operator::kInvalid, &Requirement::op) != 0;
  });
  if (nodes.terms.empty()) return {};
  if (!nodes.terms.front().expressions.empty()) request.like.node_affinity.required = std::move(nodes);
  return request;
}

}  // namespace berth::gangs
