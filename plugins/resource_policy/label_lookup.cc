#include "plugins/resource_policy/label_lookup.h"

#include <absl/hash/hash.h>

#include <algorithm>

namespace berth {
namespace {

using BucketKeys = std::vector<std::size_t>;

// For each requirement that lists a label's values, the keys of those labels. What the selector matches has one key of
// every list.
std::vector<BucketKeys> anchors_of(const std::string& scope, const LabelSelector& selector) {
  std::vector<BucketKeys> anchors;
  for (const Requirement& requirement : selector.requirements) {
    if (requirement.op != Operator::kIn) continue;
    BucketKeys& keys = anchors.emplace_back();
    for (const std::string& value : requirement.values) keys.push_back(absl::HashOf(scope, requirement.key, value));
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
  BucketKeys keys = {absl::HashOf(shape.ns), absl::HashOf(shape.ns, shape.controller.name)};
  for (const auto& [key, value] : shape.labels) keys.push_back(absl::HashOf(std::string(), key, value));
  return keys;
}

template <class List>
void drop_repeats(List& list) {
  std::sort(list.begin(), list.end());
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

}  // namespace

void PoliciesByLabel::add(PolicyUsage& usage) {
  const std::string& ns = usage.policy()->ns;
  const std::vector<BucketKeys> anchors = anchors_of(ns, usage.spec().pod_selector);
  BucketKeys& keys = keys_[&usage] = anchors.empty() ? BucketKeys{absl::HashOf(ns)} : least_used(anchors, buckets_);
  drop_repeats(keys);
  for (const std::size_t key : keys) buckets_[key].push_back(&usage);
}

void PoliciesByLabel::remove(PolicyUsage& usage) {
  for (const std::size_t key : keys_.at(&usage)) {
    std::erase(buckets_.at(key), &usage);
    if (buckets_.at(key).empty()) buckets_.erase(key);
  }
  keys_.erase(&usage);
}

PolicyUsages PoliciesByLabel::candidates(const std::string& ns, const Labels& labels) const {
  PolicyUsages usages;
  const auto take = [&](std::size_t key) {
    if (const auto bucket = buckets_.find(key); bucket != buckets_.end())
      usages.insert(usages.end(), bucket->second.begin(), bucket->second.end());
  };
  take(absl::HashOf(ns));
  for (const auto& [key, value] : labels) take(absl::HashOf(ns, key, value));
  drop_repeats(usages);
  return usages;
}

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
  std::vector<BucketKeys> anchors = anchors_of("", selector);
  if (!ns.empty()) anchors.push_back({absl::HashOf(ns)});
  if (!anchors.empty()) return in_buckets(least_used(anchors, buckets_));
  std::vector<Entry*> all;
  for (auto& [shape, entry] : entries_) all.push_back(&entry);
  return all;
}

std::vector<PodsByLabel::Entry*> PodsByLabel::of_controller(const std::string& ns, const std::string& name) const {
  return in_buckets({absl::HashOf(ns, name)});
}

}  // namespace berth
