#pragma once

#include <memory>
#include <span>
#include <string>

#include "framework/model/pod.h"
#include "framework/model/selector_index.h"

namespace berth {

// The namespaces to which a term is confined. None if a namespace selector may admit others.
inline std::span<const std::string> namespaces_of(const PodAffinityTerm& term) {
  return term.namespace_selector.absent ? term.namespaces : std::span<const std::string>();
}

// Finds the items whose terms may select a shape. It holds weak pointers, so an item drops out when its owner lets it
// go.
template <class T>
class TermIndex {
 public:
  void insert(const PodAffinityTerm& term, const std::shared_ptr<T>& item) {
    if (term.namespace_selector.absent && term.namespaces.empty()) return;
    if (inserts_until_sweep_-- == 0)
      inserts_until_sweep_ = 64 + items_.erase_if([](const std::weak_ptr<T>& each) { return each.expired(); });
    items_.insert(namespaces_of(term), term.selector, item);
  }

  // An item that was inserted with several terms may be visited more than once.
  template <class Visit>
  void for_each_candidate(const PodShape& shape, Visit&& visit) const {
    items_.for_each_candidate(shape.ns, shape.labels, [&](const std::weak_ptr<T>& item) {
      if (const std::shared_ptr<T> alive = item.lock()) visit(alive);
    });
  }

 private:
  SelectorIndex<std::weak_ptr<T>, std::owner_less<std::weak_ptr<T>>> items_;
  std::size_t inserts_until_sweep_ = 64;
};

}  // namespace berth
