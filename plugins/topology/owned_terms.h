#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/topology/domain_counts.h"

namespace berth {

// Whether an affinity term selects pods of this shape.
bool term_selects(const Cluster& cluster, const PodAffinityTerm& term, const PodShape& shape);

// Affinity terms that placed pods have, all with one topology key, and where those pods are.
//
// A term usually stands alone, so that all pods that have it share one count. If a pod has many terms with one key,
// they stand together, because each would otherwise cost every pod that it selects a column of its own.
class OwnedTerms {
 public:
  enum class Role : std::uint8_t {
    kRequiredAffinity,
    kRequiredAntiAffinity,
    kPreferredAffinity,
    kPreferredAntiAffinity
  };
  using Terms = std::vector<std::pair<Role, PodAffinityTerm>>;
  // What each owner means to a pod that comes to its domain.
  struct Effect {
    bool repels = false;
    std::int64_t required_affinities = 0;
    std::int64_t preference = 0;  // The sum of the weights, negative for anti-affinity.

    bool operator==(const Effect&) const = default;
  };

  // Divides a shape's terms into those that stand together.
  static std::vector<Terms> divide(const PodShape& shape);

  explicit OwnedTerms(Terms terms);

  [[nodiscard]] const Terms& terms() const { return terms_; }
  [[nodiscard]] const std::string& key() const { return terms_.front().second.topology_key; }
  // `namespaces` is a number that changes when a namespace's labels do.
  [[nodiscard]] Effect effect_on(const Cluster& cluster, const PodShape& shape, std::uint64_t namespaces) const;
  // True for a key other than hostname and zone, and only one owner. Such a key may have any number of domains, and
  // one pod must not make the others tell them all apart.
  [[nodiscard]] bool is_lone() const { return !has_usual_key_ && counts && counts->total() == 1; }
  [[nodiscard]] bool has_usual_key() const { return has_usual_key_; }

  // Null until a owner is placed on a node that has the key. Owners on other nodes have no effect.
  std::shared_ptr<DomainCounts> counts;
  std::uint64_t version = 0;  // Changes with the counts, and is unique among all instances.

 private:
  Terms terms_;
  bool has_usual_key_;
  // Many terms are matched once for all pods that agree in their namespace and in the labels that the terms read.
  absl::flat_hash_set<std::string> labels_read_;
  mutable absl::flat_hash_map<std::string, Effect> effects_;
};

}  // namespace berth
