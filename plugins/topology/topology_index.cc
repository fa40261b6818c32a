#include "plugins/topology/topology_index.h"

#include <algorithm>
#include <cstddef>
#include <set>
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
    selected_by_label_.insert(made->filter.terms.front().selector, made);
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

TopologyIndex::Selection TopologyIndex::select(const PodFilter& filter) {
  Selection selection{filter};
  const LabelSelector& selector = filter.terms.front().selector;
  if (selector.absent) return selection;
  const PodShape* last_shape = nullptr;
  bool is_selected = false;
  const auto consider = [&](const LabelIndex::Entry& pod) {
    if (std::exchange(last_shape, pod.shape) != pod.shape) {
      is_selected = matches(filter, *pod.shape);
      if (is_selected) selection.lowest_priority = std::min(selection.lowest_priority, pod.shape->priority);
    }
    if (is_selected && !(pod.terminating && filter.skips_terminating)) selection.nodes.push_back(pod.node);
  };
  if (const Requirement* requirement = narrowing_requirement(selector)) {
    for (const std::string& value : std::set(requirement->values.begin(), requirement->values.end())) {
      const std::span<const LabelIndex::Entry> pods = labels_.pods_with(requirement->key, value);
      selection.nodes.reserve(selection.nodes.size() + pods.size());
      for (const LabelIndex::Entry& pod : pods) consider(pod);
    }
  } else {
    cluster_.for_each_pod([&](const Pod& pod, const NodeInfo& node) {
      consider({pod.shape.get(), node.id, pod.terminating});
    });
  }
  return selection;
}

void TopologyIndex::fill(Selected& selected) {
  if (!last_selection_ || last_selection_->filter != selected.filter) last_selection_ = select(selected.filter);
  selected.counts->note_priority(last_selection_->lowest_priority);
  selected.counts->start_with(last_selection_->nodes);
}

std::vector<TopologyIndex::Selecting> TopologyIndex::terms_selecting(const PodShape& shape) const {
  std::vector<Selecting> terms;
  held_by_label_.for_each_candidate(shape.labels, [&](const std::shared_ptr<HeldTerms>& held) {
    if (!held->has_usual_key() && held->counts->total() == 0) return;
    if (const HeldTerms::Effect effect = effect_on(*held, shape); effect != HeldTerms::Effect())
      terms.push_back({held, effect});
  });
  const auto id = [](const Selecting& each) { return each.held->counts->id(); };
  std::ranges::sort(terms, {}, id);
  terms.erase(std::ranges::unique(terms, {}, id).begin(), terms.end());
  return terms;
}

const std::vector<std::shared_ptr<HeldTerms>>& TopologyIndex::terms_of(const ShapePtr& shape) {
  TermsOfShape& known = terms_by_shape_[shape.get()];
  if (known.shape) return known.terms;
  known.shape = shape;
  for (HeldTerms::Terms& terms : HeldTerms::divide(*shape)) {
    const std::string key = CacheKey::of(terms);
    known.terms.push_back(held_.get(key, [&] { return std::make_shared<HeldTerms>(std::move(terms)); }));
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
  last_selection_.reset();
  selected_by_label_.for_each_candidate(
      pod.labels(), [&](const std::shared_ptr<Selected>& selected) { tally_selected(*selected, pod, node, pods); });
  pods > 0 ? labels_.add(pod, node) : labels_.remove(pod, node);
  if (pod.shape->affinity.empty() && pod.shape->anti_affinity.empty()) return;
  for (const std::shared_ptr<HeldTerms>& held : terms_of(pod.shape)) tally_terms(held, pod, node, pods);
}

void TopologyIndex::tally_terms(const std::shared_ptr<HeldTerms>& held, const Pod& pod, NodeId node,
                                std::int32_t pods) {
  if (!held->counts) {
    if (!cluster_.node(node).labels().contains(held->key())) return;
    held->counts = std::make_shared<DomainCounts>(++last_id_, domains(held->key()), nullptr);
    for (const auto& [role, term] : held->terms()) held_by_label_.insert(term.selector, held);
    revise();
  }
  if (!held->counts->covers(node)) return;
  const bool was_lone = held->is_lone();
  held->counts->note_priority(pod.priority());
  held->counts->add(node, pods);
  held->version = ++last_id_;
  if (was_lone || held->is_lone()) revise();
  if (held->counts->total() == pods) in_use_.insert(held);
  if (held->counts->total() == 0) in_use_.erase(held);
}

}  // namespace berth
