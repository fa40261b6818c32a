#include "plugins/topology/label_index.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <iterator>
#include <limits>
#include <string_view>
#include <utility>

#include "plugins/topology/term_index.h"

namespace berth {
namespace {

// An empty namespace stands for all, and an empty key for any labels.
std::size_t filing_of(std::string_view ns, std::string_view key = {}, std::string_view value = {}) {
  return absl::HashOf(ns, key, value);
}

}  // namespace

void LabelIndex::Pods::apply_removals() {
  if (removed.empty()) return;
  std::ranges::sort(added);
  std::ranges::sort(removed);
  Pods left;
  left.added.reserve(added.size() - removed.size());
  std::ranges::set_difference(added, removed, std::back_inserter(left.added));
  *this = std::move(left);
}

template <class Use>
void LabelIndex::for_each_filing(const PodShape& shape, Use&& use) const {
  const auto file_in = [&](std::string_view ns) {
    use(filing_of(ns));
    for (const auto& [key, value] : shape.labels) use(filing_of(ns, key, value));
  };
  file_in(shape.ns);
  if (spans_namespaces_) file_in({});
}

void LabelIndex::follow(bool across_namespaces) {
  if (is_following_ && (spans_namespaces_ || !across_namespaces)) return;
  is_following_ = true;
  spans_namespaces_ = across_namespaces;
  pods_.clear();
  shapes_.clear();
  cluster_.for_each_pod([&](const Pod& pod, const NodeInfo& node) { add(pod, node.id); });
}

// Without a `label`, all shapes of the term's namespaces.
std::vector<const LabelIndex::Shapes*> LabelIndex::shapes_with(const PodAffinityTerm& term,
                                                               const Requirement* label) const {
  std::vector<const Shapes*> found;
  const auto take = [&](std::size_t filing) {
    if (const auto shapes = shapes_.find(filing); shapes != shapes_.end()) found.push_back(&shapes->second);
  };
  const auto look_in = [&](std::string_view ns) {
    if (label == nullptr) return take(filing_of(ns));
    for (const std::string& value : label->values) take(filing_of(ns, label->key, value));
  };
  if (!term.namespace_selector.absent) look_in({});
  for (const std::string& ns : namespaces_of(term)) look_in(ns);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

void LabelIndex::for_each_candidate(std::span<const PodAffinityTerm> terms, Visit visit) {
  if (std::ranges::any_of(terms, [](const PodAffinityTerm& term) { return term.selector.absent; })) return;
  follow(std::ranges::any_of(terms, [](const PodAffinityTerm& term) { return !term.namespace_selector.absent; }));
  std::vector<const Shapes*> rarest;
  std::size_t fewest = std::numeric_limits<std::size_t>::max();
  const auto consider = [&](std::vector<const Shapes*> sets) {
    std::size_t count = 0;
    for (const Shapes* shapes : sets) count += shapes->size();
    if (count < fewest) rarest = std::move(sets);
    fewest = std::min(fewest, count);
  };
  for (const PodAffinityTerm& term : terms) {
    consider(shapes_with(term, nullptr));
    for (const Requirement& each : term.selector.requirements) {
      if (each.op == Operator::kIn) consider(shapes_with(term, &each));
    }
  }
  for (const Shapes* shapes : rarest) {
    for (const PodShape* shape : *shapes) {
      Pods& pods = pods_.at(shape);
      pods.apply_removals();
      visit(*shape, pods.added);
    }
  }
}

void LabelIndex::add(const Pod& pod, NodeId node) {
  if (!is_following_) return;
  const auto [pods, is_new] = pods_.try_emplace(pod.shape.get());
  pods->second.added.push_back({node, pod.terminating});
  if (is_new) for_each_filing(*pod.shape, [&](std::size_t filing) { shapes_[filing].insert(pod.shape.get()); });
}

void LabelIndex::remove(const Pod& pod, NodeId node) {
  if (!is_following_) return;
  Pods& pods = pods_.at(pod.shape.get());
  pods.removed.push_back({node, pod.terminating});
  if (2 * pods.removed.size() >= pods.added.size()) pods.apply_removals();
  if (!pods.added.empty()) return;
  pods_.erase(pod.shape.get());
  for_each_filing(*pod.shape, [&](std::size_t filing) {
    Shapes& shapes = shapes_[filing];
    shapes.erase(pod.shape.get());
    if (shapes.empty()) shapes_.erase(filing);
  });
}

}  // namespace berth
