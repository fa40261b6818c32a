#include "plugins/topology/owned_terms.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "framework/model/cache_key.h"

namespace berth {
namespace {

constexpr std::size_t kMostTermsAlone = 4;
constexpr std::size_t kMostKeptEffects = 4096;

OwnedTerms::Effect match_terms(const Cluster& cluster, const OwnedTerms::Terms& terms, const PodShape& shape) {
  using enum OwnedTerms::Role;
  OwnedTerms::Effect effect;
  for (const auto& [role, term] : terms) {
    if (!term_selects(cluster, term, shape)) continue;
    effect.repels |= role == kRequiredAntiAffinity;
    effect.required_affinities += role == kRequiredAffinity ? 1 : 0;
    effect.preference += role == kPreferredAffinity ? term.weight : role == kPreferredAntiAffinity ? -term.weight : 0;
  }
  return effect;
}

}  // namespace

bool term_selects(const Cluster& cluster, const PodAffinityTerm& term, const PodShape& shape) {
  if (!term.selector.matches(shape.labels)) return false;
  if (std::ranges::find(term.namespaces, shape.ns) != term.namespaces.end()) return true;
  if (term.namespace_selector.absent) return false;
  if (term.namespace_selector.matches_everything()) return true;
  const Ptr<Namespace> home = cluster.get<Namespace>("", shape.ns);
  return home ? term.namespace_selector.matches(home->labels) : term.namespace_selector.matches(Labels());
}

std::vector<OwnedTerms::Terms> OwnedTerms::divide(const PodShape& shape) {
  std::map<std::string_view, Terms> by_key;
  const auto add = [&](Role role, const std::vector<PodAffinityTerm>& terms) {
    for (const PodAffinityTerm& term : terms) by_key[term.topology_key].emplace_back(role, term);
  };
  add(Role::kRequiredAffinity, shape.affinity.required);
  add(Role::kRequiredAntiAffinity, shape.anti_affinity.required);
  add(Role::kPreferredAffinity, shape.affinity.preferred);
  add(Role::kPreferredAntiAffinity, shape.anti_affinity.preferred);
  std::vector<Terms> parts;
  for (auto& [key, terms] : by_key) {
    // A term that a pod repeats would count as two owners if each stood alone.
    const auto is_repeated = [&all = terms](const auto& term) { return std::ranges::count(all, term) > 1; };
    if (terms.size() > kMostTermsAlone || std::ranges::any_of(terms, is_repeated)) {
      parts.push_back(std::move(terms));
    } else {
      for (auto& term : terms) parts.push_back({std::move(term)});
    }
  }
  return parts;
}

OwnedTerms::OwnedTerms(Terms terms)
    : terms_(std::move(terms)), has_usual_key_(key() == kHostnameLabel || key() == kZoneLabel) {
  if (terms_.size() == 1) return;
  for (const auto& [role, term] : terms_) {
    for (const Requirement& requirement : term.selector.requirements) labels_read_.insert(requirement.key);
  }
}

OwnedTerms::Effect OwnedTerms::effect_on(const Cluster& cluster, const PodShape& shape,
                                         std::uint64_t namespaces) const {
  if (terms_.size() == 1) return match_terms(cluster, terms_, shape);
  std::string seen = CacheKey::of(namespaces, shape.ns);
  for (const Labels::Entry& label : shape.labels) {
    if (labels_read_.contains(label.first)) seen += CacheKey::of(label);
  }
  if (effects_.size() == kMostKeptEffects) effects_.clear();
  const auto [known, is_new] = effects_.try_emplace(std::move(seen));
  if (is_new) known->second = match_terms(cluster, terms_, shape);
  return known->second;
}

}  // namespace berth
