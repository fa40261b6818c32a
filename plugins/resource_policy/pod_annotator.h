#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <set>
#include <span>
#include <string>

#include "framework/plugin/handle.h"
#include "plugins/resource_policy/policy_index.h"
#include "plugins/resource_policy/scale_down.h"

namespace berth {

// Annotates bound pods, with one write under way for each. It corrects the deletion costs that have changed since pods
// were bound, and removes those that no policy calls for.
class PodAnnotator {
 public:
  // `on_failure` runs after a write that is worth repeating.
  PodAnnotator(Handle& handle, const PolicyIndex& index, std::function<void()> on_failure)
      : handle_(handle), index_(index), on_failure_(std::move(on_failure)) {}

  // Each is false if a write was put off, because too many are under way.
  bool annotate(AnnotatePod write);
  bool correct_costs(std::span<const PodRank> ranks);

  // A stray is a pod that has a cost of Berth's and no policy.
  void note_stray(const std::string& uid) { strays_.insert(uid); }
  void forget(const std::string& uid) { strays_.erase(uid); }
  [[nodiscard]] bool has_strays() const { return !strays_.empty(); }
  void clean_strays();

 private:
  Handle& handle_;
  const PolicyIndex& index_;
  std::function<void()> on_failure_;
  std::set<std::string> strays_;  // UIDs, here and below.
  absl::flat_hash_set<std::string> being_annotated_;
};

}  // namespace berth
