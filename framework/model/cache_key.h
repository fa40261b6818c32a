#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "framework/model/pod.h"

namespace berth {

// Writes values into a string so that two sequences of the same types give equal strings only if they are equal.
class CacheKey {
 public:
  template <class... Parts>
  static std::string of(const Parts&... parts) {
    CacheKey key;
    key.add_all(parts...);
    return std::move(key.text_);
  }

 private:
  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }
  template <class T>
  requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T value) { text_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  template <class T>
  void add(const std::vector<T>& items) {
    add(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) add(item);
  }
  template <class T>
  void add(const std::optional<T>& item) {
    add(item.has_value());
    if (item) add(*item);
  }
  template <class A, class B>
  void add(const std::pair<A, B>& pair) {
    add_all(pair.first, pair.second);
  }
  void add(std::string_view text);
  void add(const Labels& labels);
  void add(const Requirement& requirement);
  void add(const LabelSelector& selector);
  void add(const NodeSelectorTerm& term);
  void add(const NodeSelector& selector);
  void add(const PreferredNodeTerm& term);
  void add(const Toleration& toleration);
  void add(const PodAffinityTerm& term);
  void add(const SpreadConstraint& constraint);
  void add(const HostPort& port);
  void add(const PodVolume& volume);
  void add(const Resources& resources);
  void add(const PodShape& shape);

  std::string text_;
};

}  // namespace berth
