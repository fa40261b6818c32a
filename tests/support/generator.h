#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "framework/model/objects.h"

namespace berth {

struct ResourcePolicy;

// Seeded random objects, from a vocabulary small enough that they keep meeting.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) {}

  std::int32_t below(std::size_t bound) { return static_cast<std::int32_t>(random_() % bound); }
  bool chance(int percent) { return below(100) < percent; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <class Map>
  auto pick_value(const Map& map) {
    return std::next(map.begin(), below(map.size()))->second;
  }

  NodePtr node(const std::string& name);
  PodShape shape();
  PodShape shape_with_many_terms();
  Ptr<ResourcePolicy> policy();

 private:
  std::string app() { return pick({"web", "api", "db"}); }
  std::string_view topology_key() { return pick<std::string_view>({kHostnameLabel, kZoneLabel, "rack"}); }
  PodAffinityTerm term(std::int32_t weight);
  void add_node_rules(PodShape& shape);
  void add_pod_rules(PodShape& shape);

  std::mt19937_64 random_;
};

}  // namespace berth
