#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "framework/model/labels.h"

namespace berth {

// The selector's first In requirement, which only pods with one of a few labels meet. Null if it has none.
inline const Requirement* narrowing_requirement(const LabelSelector& selector) {
  const auto found = std::ranges::find(selector.requirements, Operator::kIn, &Requirement::op);
  return found != selector.requirements.end() ? &*found : nullptr;
}

// Finds the items whose selectors may match a set of labels without trying them all. It holds weak pointers, so an
// item drops out when its owner lets it go.
template <class T>
class SelectorBuckets {
 public:
  void insert(const LabelSelector& selector, const std::shared_ptr<T>& item) {
    if (++inserted_ > sweep_at_) sweep();
    const Requirement* requirement = narrowing_requirement(selector);
    const auto add_to = [&](Bucket& bucket) {
      if (bucket.empty() || bucket.back().lock() != item) bucket.push_back(item);
    };
    if (requirement == nullptr) return add_to(others_);
    for (const std::string& value : requirement->values) add_to(by_label_[{requirement->key, value}]);
  }

  // An item that was inserted with several selectors may be visited more than once.
  template <class Visit>
  void for_each_candidate(const Labels& labels, Visit&& visit) const {
    const auto visit_all = [&](const Bucket& bucket) {
      for (const std::weak_ptr<T>& item : bucket) {
        if (const std::shared_ptr<T> held = item.lock()) visit(held);
      }
    };
    visit_all(others_);
    if (by_label_.empty()) return;
    for (const Labels::Entry& label : labels) {
      if (const auto found = by_label_.find(label); found != by_label_.end()) visit_all(found->second);
    }
  }

  template <class Test>
  [[nodiscard]] bool any_of(Test&& test) const {
    const auto has_one = [&](const Bucket& bucket) {
      return std::ranges::any_of(bucket, [&](const std::weak_ptr<T>& item) {
        const std::shared_ptr<T> held = item.lock();
        return held && test(held);
      });
    };
    return has_one(others_) || std::ranges::any_of(by_label_, [&](const auto& entry) { return has_one(entry.second); });
  }

 private:
  using Bucket = std::vector<std::weak_ptr<T>>;

  void sweep() {
    const auto prune = [&](Bucket& bucket) {
      std::erase_if(bucket, [](const auto& item) { return item.expired(); });
      inserted_ += bucket.size();
    };
    inserted_ = 0;
    prune(others_);
    for (auto& [label, bucket] : by_label_) prune(bucket);
    absl::erase_if(by_label_, [](const auto& entry) { return entry.second.empty(); });
    sweep_at_ = 2 * inserted_ + 64;
  }

  absl::flat_hash_map<Labels::Entry, Bucket> by_label_;
  Bucket others_;
  std::size_t inserted_ = 0;
  std::size_t sweep_at_ = 64;
};

}  // namespace berth
