#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace berth {

// The Kubernetes release whose kube-scheduler Berth decides like: the API server's, or the one that a flag names.
// It is fixed before the plugins are made.
struct KubernetesRelease {
  // Minor versions of Kubernetes 1. Older releases than the reference are served with the reference's behaviour.
  static constexpr int kOldest = 30;
  static constexpr int kReference = 34;
  static constexpr int kNewest = 37;

  int minor = kReference;
  std::vector<std::pair<std::string, bool>> feature_gates;  // From --feature-gates, each name once.

  [[nodiscard]] bool at_least(int wanted_minor) const { return minor >= wanted_minor; }
  // For a feature gate that is on by default from 1.`on_since`.
  [[nodiscard]] bool has_feature(std::string_view gate, int on_since) const {
    const auto given = std::ranges::find(feature_gates, gate, &std::pair<std::string, bool>::first);
    return given != feature_gates.end() ? given->second : at_least(on_since);
  }
};

}  // namespace berth
