#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/hash/hash.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/labels.h"

namespace berth {

// What a selector demands of an object, as hashes. The object must offer one of the alternatives of each step. The
// first step is the namespace, and the others are labels in order of key.
struct SelectorSteps {
  using Step = absl::InlinedVector<std::size_t, 1>;

  static constexpr std::size_t kAnyNamespace = 0;
  static std::size_t of(std::string_view namespace_or_key) { return absl::HashOf(namespace_or_key); }
  static std::size_t of(std::string_view key, std::string_view value) { return absl::HashOf(key, value); }
  // No namespaces stand for all.
  static std::vector<Step> of(std::span<const std::string> namespaces, const LabelSelector& selector);
};

// Finds the items whose selectors may match an object. The cost does not grow with the items that are for another
// namespace, or that require a label which the object lacks. It is a tree with a level for each required label.
template <class T, class Less = std::less<>>
class SelectorIndex {
 public:
  // No namespaces stand for all.
  void insert(std::span<const std::string> namespaces, const LabelSelector& selector, const T& item) {
    if (!selector.absent) root_.insert(SelectorSteps::of(namespaces, selector), item);
  }
  void insert(const std::string& ns, const LabelSelector& selector, const T& item) { insert({&ns, 1}, selector, item); }
  // Each undoes one insert() with equal arguments.
  void erase(std::span<const std::string> namespaces, const LabelSelector& selector, const T& item) {
    if (!selector.absent) root_.erase(SelectorSteps::of(namespaces, selector), item);
  }
  void erase(const std::string& ns, const LabelSelector& selector, const T& item) { erase({&ns, 1}, selector, item); }
  // Goes over all items, and returns how many entries are left.
  template <class Test>
  std::size_t erase_if(const Test& test) {
    return root_.erase_if(test);
  }

  [[nodiscard]] bool empty() const { return root_.empty(); }
  // Visits an item once for each of its selectors that matches, and perhaps for others, such as those that only rule
  // labels out. The caller still tests them. `visit` must not change the index.
  template <class Visit>
  void for_each_candidate(std::string_view ns, const Labels& labels, Visit&& visit) const {
    if (empty()) return;
    Offers offers;
    for (const std::size_t scope : {SelectorSteps::of(ns), SelectorSteps::kAnyNamespace}) {
      const auto found = root_.next.find(scope);
      if (found == root_.next.end()) continue;
      if (offers.empty() && !found->second->next.empty()) {
        for (const auto& [key, value] : labels)
          offers.push_back({SelectorSteps::of(key, value), SelectorSteps::of(key)});
      }
      found->second->walk(offers, visit);
    }
  }

 private:
  using Steps = std::span<const SelectorSteps::Step>;
  struct Offer {
    std::size_t label = 0;
    std::size_t key = 0;
  };
  using Offers = absl::InlinedVector<Offer, 16>;

  struct Branch {
    [[nodiscard]] bool empty() const { return items.empty() && next.empty(); }

    void insert(Steps steps, const T& item) {
      if (steps.empty()) return void(items.insert(item));
      for (const std::size_t step : steps.front()) {
        std::unique_ptr<Branch>& below = next[step];
        if (!below) below = std::make_unique<Branch>();
        below->insert(steps.subspan(1), item);
      }
    }

    void erase(Steps steps, const T& item) {
      if (steps.empty()) {
        if (const auto found = items.find(item); found != items.end()) items.erase(found);
        return;
      }
      for (const std::size_t step : steps.front()) {
        const auto below = next.find(step);
        if (below == next.end()) continue;
        below->second->erase(steps.subspan(1), item);
        if (below->second->empty()) next.erase(below);
      }
    }

    template <class Test>
    std::size_t erase_if(const Test& test) {
      absl::erase_if(items, test);
      std::size_t left = items.size();
      for (const auto& [step, below] : next) left += below->erase_if(test);
      absl::erase_if(next, [](const auto& entry) { return entry.second->empty(); });
      return left;
    }

    template <class Visit>
    void walk(std::span<const Offer> offers, Visit& visit) const {
      for (const T& item : items) visit(item);
      for (std::size_t i = 0; i < offers.size() && !next.empty(); ++i) {
        for (const std::size_t step : {offers[i].label, offers[i].key}) {
          if (const auto below = next.find(step); below != next.end())
            below->second->walk(offers.subspan(i + 1), visit);
        }
      }
    }

    absl::btree_multiset<T, Less> items;
    absl::flat_hash_map<std::size_t, std::unique_ptr<Branch>> next;
  };

  Branch root_;
};

}  // namespace berth
