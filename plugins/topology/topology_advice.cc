#include "plugins/topology/topology_advice.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "plugins/advice.h"
#include "plugins/topology/topology_index.h"

namespace berth {

AffinityAdvice::AffinityAdvice(const Cluster& cluster, const Pod& pod)
    : uid_(pod.uid),
      load_version_(cluster.load_version()),
      epoch_(cluster.epoch()),
      attractions_(pod.shape->affinity.required) {
  const auto attracts = [&](const Pod& other) {
    return std::ranges::all_of(attractions_,
                               [&](const PodAffinityTerm& term) { return term_selects(cluster, term, *other.shape); });
  };
  attracts_itself_ = attracts(pod);
  cluster.for_each_node([&](const NodeInfo& node) {
    const auto note = [&](PodByDomain& pods, const PodAffinityTerm& term, const Pod& other) {
      const std::string* value = node.labels().find(term.topology_key);
      if (value == nullptr) return;
      std::string& first = pods[{term.topology_key, *value}];
      if (first.empty() || other.key() < first) first = other.key();
    };
    for (const Pod* other : node.pods) {
      if (other->uid == pod.uid) continue;
      if (attracts(*other)) {
        for (const PodAffinityTerm& term : attractions_) note(attracting_, term, *other);
      }
      for (const PodAffinityTerm& term : pod.shape->anti_affinity.required) {
        if (term_selects(cluster, term, *other->shape)) note(shunned_, term, *other);
      }
      for (const PodAffinityTerm& term : other->shape->anti_affinity.required) {
        if (term_selects(cluster, term, *pod.shape)) note(repelling_, term, *other);
      }
    }
  });
}

std::vector<Obstacle> AffinityAdvice::obstacles(const Node& node) const {
  std::vector<Obstacle> found;
  for (const PodAffinityTerm& term : attractions_) {
    const std::string wanted = selector_text(term.selector);
    const std::string* value = node.labels.find(term.topology_key);
    if (value == nullptr) {
      found.push_back({"has no label " + term.topology_key + ", which the pod's affinity needs",
                       "give the node the label " + term.topology_key});
    } else if (!attracting_.contains(Labels::Entry(term.topology_key, *value)) &&
               !(attracting_.empty() && attracts_itself_)) {
      found.push_back({fmt::format("no pod with {} is in {}={}", wanted, term.topology_key, *value),
                       "make the affinity to " + wanted + " a preference"});
    }
  }
  for (const Labels::Entry& label : node.labels) {
    if (const auto other = shunned_.find(label); other != shunned_.end()) {
      found.push_back(
          {fmt::format("the pod's anti-affinity shuns {} in {}={}", other->second, label.first, label.second),
           "make the anti-affinity by " + label.first + " a preference"});
    } else if (const auto owner = repelling_.find(label); owner != repelling_.end()) {
      found.push_back(
          {fmt::format("{} in {}={} has anti-affinity to the pod", owner->second, label.first, label.second),
           "move " + owner->second});
    }
  }
  return found;
}

void AffinityAdvice::add_remarks(Remarks& remarks) const {
  if (attractions_.empty() || !attracting_.empty() || attracts_itself_) return;
  const auto describe = [](std::string* out, const PodAffinityTerm& term) {
    *out += selector_text(term.selector);
    if (term.namespace_selector.absent) *out += " in namespace " + first_few(term.namespaces);
  };
  remarks.advice.push_back("no placed pod matches the pod's affinity: " +
                           absl::StrJoin(attractions_, " and ", describe));
}

std::optional<Obstacle> SpreadAdvice::obstacle(const NodeInfo& node) const {
  const std::string& key = spec.topology_key;
  const DomainId domain = counts.domains().of(node.id);
  if (domain == kNoDomain)
    return Obstacle{"has no label " + key + ", by which the pod is spread", "give the node the label " + key};
  const std::int32_t least = lacks_domains() ? 0 : counts.minimum(deltas);
  const std::int32_t skew = counts.in(domain, deltas) + self - least;
  if (skew <= spec.max_skew) return std::nullopt;
  return Obstacle{
      fmt::format("{} would have a skew of {}, above maxSkew {}", label_text(*node.node, key), skew, spec.max_skew),
      fmt::format("raise maxSkew for {} to {}", key, skew), 1 - static_cast<double>(spec.max_skew) / skew};
}

std::string SpreadAdvice::summary(const Cluster& cluster) const {
  std::set<std::pair<std::int32_t, std::string>> domains;
  cluster.for_each_node([&](const NodeInfo& node) {
    if (counts.covers(node.id))
      domains.emplace(counts.in(counts.domains().of(node.id), deltas), *node.labels().find(spec.topology_key));
  });
  if (domains.empty()) return "no eligible node has the label " + spec.topology_key + ", by which the pod is spread";
  std::vector<std::string> items;
  items.reserve(domains.size());
  for (const auto& [pods, value] : domains) items.push_back(fmt::format("{} has {}", value, pods));
  return fmt::format(
      "pods with {} by {} (maxSkew {}): {}{}", selector_text(spec.selector), spec.topology_key, spec.max_skew,
      first_few(items),
      lacks_domains() ? fmt::format("; with fewer domains than minDomains {}, the skew counts from 0", spec.min_domains)
                      : "");
}

}  // namespace berth
