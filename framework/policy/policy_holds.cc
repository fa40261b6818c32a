#include "framework/policy/policy_holds.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string_view>

namespace berth {

const Holds& PolicyHolds::holds_in(const PolicyBook& book, UnitId unit, const ShapePtr& shape) {
  if (last_shape_ != shape) {
    last_shape_ = shape;
    last_holds_.clear();
  }
  Holds& holds = last_holds_[{book.serial(), unit}];
  if (!holds.empty()) return holds;
  const Resources& requests = shape->demand.requests;
  std::map<std::string, std::int64_t> limits;  // By resource.
  requests.for_each([&](std::string_view name, std::int64_t /*amount*/) { limits.emplace(name, kNoLimit); });
  std::int64_t& max_pods = limits.try_emplace(std::string(kPods), kNoLimit).first->second;
  if (unit == book.outside()) {
    if (book.spec().required) max_pods = 0;
  } else {
    for (const auto& [name, cap] : book.spec().units[unit].max_resources) limits[name] = cap;
    if (const auto count = book.spec().units[unit].max_count) max_pods = std::min<std::int64_t>(max_pods, *count);
  }
  const std::string prefix = book.policy()->key() + ' ' + book.group_of(*shape) + ' ';
  const std::string suffix = ' ' + std::string(book.name_of(unit));
  for (const auto& [name, limit] : limits)
    holds.push_back({absl::StrCat(prefix, name, suffix), name == kPods ? 1 : requests.get(name), limit});
  return holds;
}

std::span<const Hold> PolicyHolds::holds_of(const Pod& pod, const NodeInfo& node) {
  const PolicyIndex::Books books = index_.books_selecting(*pod.shape);
  joined_.clear();
  for (const PolicyBook* book : books) {
    if (!book->counts(pod)) continue;
    const Holds& holds = holds_in(*book, book->unit_of(node.id), pod.shape);
    if (books.size() == 1) return holds;
    joined_.insert(joined_.end(), holds.begin(), holds.end());
  }
  return joined_;
}

std::string PolicyHolds::contends_for(const Pod& pod) const {
  const PolicyIndex::Books books = index_.books_selecting(*pod.shape);
  return books.empty() ? "" : books.front()->policy()->key();
}

void PolicyHolds::books_changed(bool rebuilt) {
  if (!rebuilt) return;
  last_holds_.clear();
  recount();
}

}  // namespace berth
