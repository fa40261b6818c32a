#include "plugins/topology/topology_index.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "framework/model/cache_key.h"

namespace berth {

std::shared_ptr<const Domains> TopologyIndex::domains(const std::string& key) {
  return domains_.get(key, [&] {
    auto made = std::make_shared<Domains>(key);
    cluster_.for_each_node([&](const NodeInfo& node) { made->update(node); });
    return made;
  });
}

void TopologyIndex::resolve_namespaces(PodAffinityTerm& term) const {
  term.topology_key.clear();
  term.weight = 0;
  if (term.namespace_selector.absent || term.namespace_selector.matches_everything()) return;
  cluster_.for_each<Namespace>([&](const Ptr<Namespace>& each) {
    if (term.namespace_selector.matches(each->labels)) term.namespaces.push_back(each->name);
  });
  term.namespace_selector = LabelSelector::nothing();
}

std::shared_ptr<const TopologyIndex::Selected> TopologyIndex::count(const std::string& key, PodFilter filter,
                                                                    const std::optional<NodeEligibility>& eligibility) {
  for (PodAffinityTerm& term : filter.terms) resolve_namespaces(term);
  const std::shared_ptr<const Domains> by_key = domains(key);
  std::shared_ptr<Scope> scope;
  if (eligibility) {
    const auto& [keys, selector, affinity, tolerations] = *eligibility;
    scope = scopes_.get(CacheKey::of(key, keys, selector, affinity, tolerations), [&] {
      std::vector<std::shared_ptr<const Domains>> required;
      for (const std::string& each : eligibility->required_keys) required.push_back(domains(each));
      auto made = std::make_shared<Scope>(by_key, *eligibility, std::move(required));
      cluster_.for_each_node([&](const NodeInfo& node) { made->update(node); });
      return made;
    });
  }
  const auto scope_id = reinterpret_cast<std::uintptr_t>(scope.get());
  return selected_.get(CacheKey::of(key, scope_id, filter.terms, filter.skips_terminating), [&] {
    auto made = std::make_shared<Selected>(
        Selected{std::move(filter), std::make_shared<DomainCounts>(++last_id_, by_key, scope)});
    selected_by_label_.insert(made->filter.terms.front(), made);
    fill(*made);
    return made;
  });
}

bool TopologyIndex::matches(const PodFilter& filter, const PodShape& shape) const {
  return std::ranges::all_of(filter.terms,
                             [&](const PodAffinityTerm& term) { return term_selects(cluster_, term, shape); });
}

void TopologyIndex::tally_selected(const Selected& selected, const Pod& pod, NodeId node, std::int32_t pods) const {
  if (!matches(selected.filter, *pod.shape)) return;
  selected.counts->note_priority(pod.priority());
  if (!(selected.filter.skips_terminating && pod.terminating)) selected.counts->add(node, pods);
}

void TopologyIndex::fill(Selected& selected) {
  const PodFilter& filter = selected.filter;
  std::vector<NodeId> nodes;  // One for each pod.
  labels_.for_each_candidate(filter.terms, [&](const PodShape& shape, std::span<const LabelIndex::Entry> pods) {
    if (!matches(filter, shape)) return;
    selected.counts->note_priority(shape.priority);
    for (const auto& [node, terminating] : pods) {
      if (!(terminating && filter.skips_terminating)) nodes.push_back(node);
    }
  });
  selected.counts->start_with(nodes);
}

std::vector<TopologyIndex::Selecting> TopologyIndex::terms_selecting(const PodShape& shape) const {
  std::vector<Selecting> terms;
  owned_by_label_.for_each_candidate(shape, [&](const std::shared_ptr<OwnedTerms>& owned) {
    if (!owned->has_usual_key() && owned->counts->total() == 0) return;
    if (const OwnedTerms::Effect effect = effect_on(*owned, shape); effect != OwnedTerms::Effect())
      terms.push_back({owned, effect});
  });
  const auto id = [](const Selecting& each) { return each.owned->counts->id(); };
  std::ranges::sort(terms, {}, id);
  terms.erase(std::ranges::unique(terms, {}, id).begin(), terms.end());
  return terms;
}

const std::vector<std::shared_ptr<OwnedTerms>>& TopologyIndex::terms_of(const ShapePtr& shape) {
  TermsOfShape& known = terms_by_shape_[shape.get()];
  if (known.shape) return known.terms;
  known.shape = shape;
  for (OwnedTerms::Terms& terms : OwnedTerms::divide(*shape)) {
    const std::string key = CacheKey::of(terms);
    known.terms.push_back(owned_.get(key, [&] { return std::make_shared<OwnedTerms>(std::move(terms)); }));
  }
  return known.terms;
}

void TopologyIndex::revise() {
  ++revision_;
  cluster_.advance_epoch();
}

void TopologyIndex::object_changed(const Object* before, const Object* after) {
  const auto* old_value = object_as<Namespace>(before);
  const auto* new_value = object_as<Namespace>(after);
  if (old_value != nullptr && new_value != nullptr ? old_value->labels == new_value->labels : old_value == new_value)
    return;
  ++namespaces_revision_;
  revise();
}

void TopologyIndex::node_changed(const NodeInfo& info, const Node* /*before*/) {
  domains_.for_each([&](Domains& each) {
    const bool had_sole_nodes = each.has_sole_nodes();
    each.update(info);
    if (!had_sole_nodes && each.has_sole_nodes()) revise();
  });
  scopes_.for_each([&](Scope& each) { each.update(info); });
}

void TopologyIndex::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) {
  if (before.shape == after.shape) return;
  labels_.add(after, node.id);
  labels_.remove(before, node.id);
}

void TopologyIndex::tally(const Pod& pod, NodeId node, std::int32_t pods) {
  selected_by_label_.for_each_candidate(
      *pod.shape, [&](const std::shared_ptr<Selected>& selected) { tally_selected(*selected, pod, node, pods); });
  pods > 0 ? labels_.add(pod, node) : labels_.remove(pod, node);
  if (pod.shape->affinity.empty() && pod.shape->anti_affinity.empty()) return;
  for (const std::shared_ptr<OwnedTerms>& owned : terms_of(pod.shape)) tally_terms(owned, pod, node, pods);
}

void TopologyIndex::tally_terms(const std::shared_ptr<OwnedTerms>& owned, const Pod& pod, NodeId node,
                                std::int32_t pods) {
  if (!owned->counts) {
    if (!cluster_.node(node).labels().contains(owned->key())) return;
    owned->counts = std::make_shared<DomainCounts>(++last_id_, domains(owned->key()), nullptr);
    for (const auto& [role, term] : owned->terms()) owned_by_label_.insert(term, owned);
    revise();
  }
  if (!owned->counts->covers(node)) return;
  const bool was_lone = owned->is_lone();
  owned->counts->note_priority(pod.priority());
  owned->counts->add(node, pods);
  owned->version = ++last_id_;
  if (was_lone || owned->is_lone()) revise();
  if (owned->counts->total() == pods) in_use_.insert(owned);
  if (owned->counts->total() == 0) in_use_.erase(owned);
}

}  // namespace berth
