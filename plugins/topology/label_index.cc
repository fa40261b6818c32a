#include "plugins/topology/label_index.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kMaxFollowedKeys = 16;
constexpr std::size_t kRecentShapes = 4096;

}  // namespace

void LabelIndex::Pods::apply_removals() {
  if (removed.empty()) return;
  std::ranges::sort(added);
  std::ranges::sort(removed);
  std::vector<Entry> left;
  left.reserve(added.size() - removed.size());
  std::ranges::set_difference(added, removed, std::back_inserter(left));
  *this = {std::move(left), {}};
}

LabelIndex::PodsByValue& LabelIndex::follow(const std::string& key) {
  if (const auto known = by_key_.find(key); known != by_key_.end()) return known->second;
  if (by_key_.size() == kMaxFollowedKeys) by_key_.clear();
  PodsByValue& by_value = by_key_[key];
  // Replicas share a shape, so remembering recent shapes spares most readings of labels.
  std::vector<std::pair<const PodShape*, Pods*>> recent(kRecentShapes);
  cluster_.for_each_pod([&](const Pod& pod, const NodeInfo& node) {
    auto& [shape, pods] = recent[absl::HashOf(pod.shape.get()) % kRecentShapes];
    if (std::exchange(shape, pod.shape.get()) != pod.shape.get()) {
      const std::string* value = pod.labels().find(key);
      pods = value != nullptr ? &by_value[*value] : nullptr;
    }
    if (pods != nullptr) pods->added.push_back({shape, node.id, pod.terminating});
  });
  return by_value;
}

std::span<const LabelIndex::Entry> LabelIndex::pods_with(const std::string& key, const std::string& value) {
  PodsByValue& by_value = follow(key);
  const auto found = by_value.find(value);
  if (found == by_value.end()) return {};
  found->second.apply_removals();
  return found->second.added;
}

void LabelIndex::add(const Pod& pod, NodeId node) {
  for (auto& [key, by_value] : by_key_) {
    if (const std::string* value = pod.labels().find(key))
      by_value[*value].added.push_back({pod.shape.get(), node, pod.terminating});
  }
}

void LabelIndex::remove(const Pod& pod, NodeId node) {
  for (auto& [key, by_value] : by_key_) {
    const std::string* value = pod.labels().find(key);
    if (value == nullptr) continue;
    Pods& pods = by_value.at(*value);
    pods.removed.push_back({pod.shape.get(), node, pod.terminating});
    if (2 * pods.removed.size() >= pods.added.size()) pods.apply_removals();
    if (pods.added.empty()) by_value.erase(*value);
  }
}

}  // namespace berth
