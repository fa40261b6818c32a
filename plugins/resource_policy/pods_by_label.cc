#include "plugins/resource_policy/pods_by_label.h"

#include <absl/hash/hash.h>

#include <algorithm>

namespace berth {
namespace {

using BucketKeys = std::vector<std::size_t>;

// For each requirement that lists a label's values, the keys of those labels. What the selector matches has one key of
// every list.
std::vector<BucketKeys> anchors_of(const LabelSelector& selector) {
  std::vector<BucketKeys> anchors;
  for (const Requirement& requirement : selector.requirements) {
    if (requirement.op != Operator::kIn) continue;
    BucketKeys& keys = anchors.emplace_back();
    for (const std::string& value : requirement.values) keys.push_back(absl::HashOf(requirement.key, value));
  }
  return anchors;
}

template <class Buckets>
BucketKeys least_used(const std::vector<BucketKeys>& anchors, const Buckets& buckets) {
  return std::ranges::min(anchors, {}, [&](const BucketKeys& keys) {
    std::size_t size = 0;
    for (const std::size_t key : keys) size += buckets.contains(key) ? buckets.at(key).size() : 0;
    return size;
  });
}

BucketKeys bucket_keys_of(const PodShape& shape) {
  BucketKeys keys = {absl::HashOf(shape.ns), absl::HashOf(shape.ns + '/' + shape.controller.name)};
  for (const auto& [key, value] : shape.labels) keys.push_back(absl::HashOf(key, value));
  return keys;
}

}  // namespace

std::pair<PodsByLabel::Entry*, bool> PodsByLabel::enter(const ShapePtr& shape) {
  const auto [found, is_new] = entries_.try_emplace(shape.get());
  Entry& entry = found->second;
  if (is_new) {
    entry.shape = shape;
    for (const std::size_t key : bucket_keys_of(*shape)) buckets_[key].insert(&entry);
  }
  return {&entry, is_new};
}

void PodsByLabel::drop_if_empty(Entry& entry) {
  if (!entry.pods.empty() || !entry.guests.empty()) return;
  for (const std::size_t key : bucket_keys_of(*entry.shape)) {
    buckets_[key].erase(&entry);
    if (buckets_[key].empty()) buckets_.erase(key);
  }
  entries_.erase(entry.shape.get());
}

const PodsByLabel::Entry* PodsByLabel::find(const PodShape& shape) const {
  const auto found = entries_.find(&shape);
  return found != entries_.end() ? &found->second : nullptr;
}

std::vector<PodsByLabel::Entry*> PodsByLabel::in_buckets(const BucketKeys& keys) const {
  std::vector<Entry*> entries;
  for (const std::size_t key : keys) {
    if (const auto bucket = buckets_.find(key); bucket != buckets_.end())
      entries.insert(entries.end(), bucket->second.begin(), bucket->second.end());
  }
  return entries;
}

std::vector<PodsByLabel::Entry*> PodsByLabel::candidates(const std::string& ns, const LabelSelector& selector) {
  std::vector<BucketKeys> anchors = anchors_of(selector);
  if (!ns.empty()) anchors.push_back({absl::HashOf(ns)});
  if (!anchors.empty()) return in_buckets(least_used(anchors, buckets_));
  std::vector<Entry*> all;
  for (auto& [shape, entry] : entries_) all.push_back(&entry);
  return all;
}

std::vector<PodsByLabel::Entry*> PodsByLabel::of_controller(const std::string& ns, const std::string& name) const {
  return in_buckets({absl::HashOf(ns + '/' + name)});
}

}  // namespace berth
