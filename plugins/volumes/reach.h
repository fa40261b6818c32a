#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "plugins/volumes/storage.h"

namespace berth {

inline constexpr std::string_view kRegionLabel = "topology.kubernetes.io/region";
inline constexpr std::string_view kBetaZoneLabel = "failure-domain.beta.kubernetes.io/zone";
inline constexpr std::string_view kBetaRegionLabel = "failure-domain.beta.kubernetes.io/region";

// The nodes from which some storage can be used: those whose labels match any one of these selectors.
using Reach = std::vector<LabelSelector>;

inline bool reaches(const Reach& reach, const Labels& node_labels) {
  return std::ranges::any_of(reach, [&](const LabelSelector& selector) { return selector.matches(node_labels); });
}

// As in kube-scheduler, only labels count in a volume's node affinity, and requirements on fields are ignored.
inline Reach reach_of(const PersistentVolume& volume) {
  if (!volume.node_affinity) return {LabelSelector()};
  Reach reach;
  for (const NodeSelectorTerm& term : volume.node_affinity->terms) {
    if (!term.expressions.empty() || !term.fields.empty()) reach.push_back({term.expressions});
  }
  return reach;
}

}  // namespace berth
